// Package tools offers a Company to a language model as tools, in no vendor's
// form: each is a name, a description, a JSON Schema and a call.
//
//	set := tools.New(session, nil)
//	defer set.Close()
//	offered, err := set.Tools(ctx)      // give these, and Instructions(), to the model
//	result := set.Call(ctx, name, args) // for each call that it makes
//	reply(result.Text, result.Err != nil)
//
// There is a tool for each OpenAPI operation and MCP tool, and tools whose names
// start with "poppy_" to converse, to read excluded tasks, skills and pages, to
// send feedback, and to shop by UCP. A large catalog is offered as three tools
// that search, describe and call. [Companies] are those three with a domain as an
// argument, and one that calls only reads. Put [Plugin] in the Agent's Config.
//
// # Schemas and arguments
//
// One schema that a vendor refuses fails the whole request, so a model is shown a
// looser one than the call is checked by. It has no pattern that only some engines
// read, no Boolean schema but additionalProperties, and no invisible character. A call
// takes a name or a value in either spelling.
//
// The search gives up to eight tools, each with its arguments in brief. It leaves out
// an MCP tool that duplicates an operation. The first 16 of a Company's MCP servers are
// used, and one that is down holds up no other channel's call.
//
// # Conversations and shopping
//
// A call that converses ends within about 45 seconds. Each
// [poppy.SessionOptions.Origin] reads from a place of its own, and gets what was said
// elsewhere as read_elsewhere.
//
// A product search gives ten products in 6 KB, and shortens no warning. A model can
// withdraw the User's consent to a use of their data, and cannot grant one.
//
// # What a model cannot do
//
// No tool approves, signs in, takes a credential or completes a checkout. When a
// call needs the User, the Session's callbacks ask them. Without callbacks the
// model is told that the call is waiting, and the application finds what for in
// the [Result]. After [poppy.User.Approve], [Outcome] words the end for the model.
//
// At a Company without Operations, a signed-in write waits for the User, as from
// any client. A [Policy] runs before each call, and can only add to that. By
// default it adds a signed-out write there that cannot be undone, the upload of a
// file that the User did not pick, and a repeat.
//
// # The Company's words
//
// They reach a model capped, without invisible characters or an echo of the
// Session's secrets, and inside an element that they cannot close (§10.1, §10.2).
// That marks them, and cannot stop a model from believing them: the policy and
// the approvals are what limit the harm.
//
// # For programs
//
// [Set.Catalog] lists every tool in plain form, with those that are skipped and
// why, and [Result.Value] and [Result.Err] are the plain result.
package tools
