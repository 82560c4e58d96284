// Package drafts speaks the versions of Poppy from before 0.4: drafts 0.1, 0.2
// and 0.3. One line turns them on, and the rest of an application stays as it is:
//
//	agent, err := poppy.New(poppy.Config{
//		// …
//		Plugins: []poppy.Plugin{drafts.Plugin(nil)},
//	})
//
// Requests, errors, conversations and approvals are translated, so every other
// package goes on speaking 1.0. [Dialects] serves package discovery used alone.
//
// Drafts 0.1 and 0.2 need a client ID of their own, since an agent declares one
// version of Operations for each. [poppy.Agent.Handler] and
// [poppy.Agent.Documents] publish it beside the agent's. Sign-ins and
// conversations belong to a client ID, so they do not outlast a Company's move
// from those drafts. A Company that has been seen on a newer version is not
// followed back to them: see [DowngradeError].
//
// What a draft lacks, such as cancelling a handoff, fails with an error that
// matches [errors.ErrUnsupported]. docs/versions.md lists those.
//
// # What differs
//
// The drafts use Operations whatever the Session's options say. In 0.1 and 0.2,
// poppy:write does not include poppy:read, an approval goes to the Company's confirm
// endpoint and the request is not repeated, and an approval in a conversation ends as
// performed. A signed-in Session there cannot send one request signed out, so a
// conversation with unconfirmed messages is not read until the User has said yes.
//
// Two earlier texts had the number 0.3, and neither is supported. One gives
// [ErrUnfinished], and the other shows only by refusing every Session.
//
// # Unconfirmed readings
//
// The text of 0.3 that this package follows is from the day before that draft was
// frozen, and that of 0.2 is from a fork.
//
//   - 0.1 states no audience for a client assertion. It is the endpoint that is called,
//     and after invalid_client the token endpoint, if that has the same origin.
//   - An operation in progress has no stated HTTP status. Any 2xx is taken, by its
//     state.
//   - Links, Disclosures and UCP are taken to be the same in 0.3 as in 1.0.
//   - 0.3 found through supported_versions is sent Poppy-Version, which it does not
//     define.
package drafts
