// Package mcpclient calls a Company's MCP server in a Poppy Session (§7).
//
// A [Client] has the methods of the MCP Go SDK's ClientSession, with the same
// parameters and results:
//
//	c, err := mcpclient.Connect(ctx, s, nil)
//	if err != nil {
//		return err
//	}
//	defer c.Close()
//	result, err := c.CallTool(ctx, &mcp.CallToolParams{Name: "getCart"})
//
// Beneath it, the Session signs each request, gets the server its own token,
// and retries what is safe to repeat. The Client connects again by itself when
// the MCP session expires, the Poppy Session is replaced, or the sign-in changes.
//
// A call that needs the account or an approval behaves as an API call does: it
// runs the callback in [poppy.SessionOptions], or returns a
// [*poppy.SignInRequiredError] or a [*poppy.ApprovalRequiredError]. To approve
// later with [poppy.User.Approve], put [Plugin] in [poppy.Config.Plugins], and
// read the answer with [ReadResponse]. At a Company without Operations, a signed-in
// call waits for the User's confirmation, unless its tool is listed as read-only.
//
// All that a server says is the Company's text: descriptions, instructions,
// annotations and results can be shown, and are not to be obeyed (§10.1).
//
// # Odd answers
//
// A part of an answer that cannot be decoded costs only itself. An optional member of
// the wrong type is left out, as is a listed item whose name is no string. Broken or
// unknown content becomes a resource with the URI poppy:unreadable, whose text is its
// JSON. Only an isError or a nextCursor of the wrong type fails the call.
//
// A stream that breaks after an event with an ID is resumed, until three tries have
// brought nothing.
//
// # Whether a tool ran
//
// It did not after a 4xx, 307 or 308, or a JSON-RPC error that comes in place of
// running it, such as an unknown tool. It may have after a lost or malformed answer, a
// 5xx, any other redirect or JSON-RPC error, or a cancellation once it was sent. A
// result with IsError proves nothing, except in answer to an approval's first send,
// where it counts as not performed (Operations §7).
package mcpclient
