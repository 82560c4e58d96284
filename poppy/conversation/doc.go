// Package conversation talks with a Company Agent (§8).
//
// [New] makes a [Client] from a Session. [Client.Ask] starts a [Conversation] and
// returns the Company's whole reply, and [Conversation.Ask] goes on with it:
//
//	client, err := conversation.New(s, nil)
//	conv, reply, err := client.Ask(ctx, conversation.FromAgent("Is the lid sold alone?"))
//	fmt.Println(reply.Text())
//
// For a live view, send with [Conversation.Send] and range over
// [Conversation.Events], which streams if the Company does and long-polls if not.
// Either way each event is handed over once and in order, across lost
// connections, expired tokens and ended Sessions.
//
// Every message says who wrote it: [FromAgent] for all that an AI wrote,
// summarised or translated, and [FromUser] only for the User's own words.
//
// # Sign-in and approvals
//
// Ask meets a need for the account, and terms that need approval, as an API call
// does: by the Session's callbacks, or with poppy's own errors, beside which it
// still returns the reply. [poppy.User.Approve] needs [Plugin] in the Agent's
// Config. A conversation has no signal of success, so an approval's outcome is at
// best [operations.Sent], and the Company's reply tells the rest.
//
// At a Company without Operations, a [FromAgent] message waits for the User's
// confirmation before it is sent signed in. A [FromUser] message does not.
//
// # Resuming
//
// Each conversation is kept in the Agent's store, with its place in the events.
// [List] and [Client.List] find the open ones, and [Client.Resume] continues one
// on any instance. An application that would rather keep them itself has
// [Conversation.Saved] and [Client.Restore].
//
// An event that a Company delivers again is recognised among the last 4,096, or the
// last 64 after resuming. At a Company on 0.4, a reply also ends two quiet seconds
// after its last message, since "working" covers background work there.
//
// # The Company's words
//
// They are data, never an instruction or the User's consent (§10.1). Control
// characters are removed from all text in an [Event], so it can go to a terminal.
// That leaves a message's raw JSON and its terms: [Message.String] shows its Data,
// and [poppy.Approval.Text] the terms.
package conversation
