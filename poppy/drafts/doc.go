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
// matches [errors.ErrUnsupported]. docs/versions.md has the whole table.
package drafts
