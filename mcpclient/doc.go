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
package mcpclient
