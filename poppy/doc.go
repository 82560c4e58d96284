// Package poppy lets a program act as a Personal Agent at any Company that
// speaks the Personal Agent Protocol.
//
// An [Agent] is the program's identity. A [User] is a person whom it acts for. A
// [Session] is that User at one Company, and is used as an [net/http.Client]:
//
//	agent, err := local.Open(ctx, "state", poppy.Config{ClientID: "https://agent.example/agent.json", Name: "Errand"})
//	s, err := agent.User("alice").Open(ctx, "shop.example", nil)
//	resp, err := s.Client().Get("https://api.shop.example/v1/products?q=kettle")
//
// Package local keeps the keys and a store in a folder; [New] takes your own.
//
// Beneath that client each attempt is signed, tokens are refreshed, and what is
// safe to repeat is retried. Typed clients are made from a Session by the
// packages openapi, mcpclient, conversation, tasks, web and ucp. Package tools
// offers them all to a language model. To approve later on any channel but an
// API, put its package's [Plugin] in [Config.Plugins].
//
// # When a person is needed
//
// A call that needs the User's account returns a [*SignInRequiredError], and one
// that needs their approval an [*ApprovalRequiredError]. Each names a stored
// record, which any instance can finish later with [User.SignIn] or
// [User.Approve]. With callbacks in [SessionOptions], the call asks, waits and
// carries on instead.
//
// A Company that lists Operations says what needs approval. At any other, a write
// that is sent signed in waits for the User, on every channel, unless the Company
// hints that all of its scopes can be undone. So does any request that the
// Company marks as consequential. [SessionOptions.NoOperations] turns both off.
//
// # What became of a write
//
// The error of a write matches [operations.ErrNotPerformed] when it is certain
// that the Company did nothing, and [operations.ErrOutcomeUnknown] when it may
// have acted. It never matches both. Every approval is in [User.Ledger].
//
// # State
//
// All that is remembered lives in [Config.Store]. Without one, an Agent serves only
// signed-out use. Instances that share a store act as one agent, and any of them
// can be killed at any moment. Every type here is safe for concurrent use.
//
// # Approvals in detail
//
//   - Where a description offers several ways to call an operation, the scopes of all
//     count. Scopes that change nothing excuse only a POST, which can be a search.
//   - An approval repeats the method, URL and body exactly. An Idempotency-Key is
//     replaced by a new one, which every resend shares. Terms issued signed out are
//     approved signed out.
//   - The ledger's ID goes to the Company as the approval's reference.
//   - Malformed terms, and terms over 4 MiB, are never shown. After 2,000 unanswered
//     terms from one Company in a week comes [ErrTooMany].
//   - A confirmed write that an API answers with 307 or 308 was refused. Any redirect
//     but those, 302 and 303 leaves a doubt.
//   - When one of two alike approvals goes through, the other gets a revision with a
//     warning, unless they differ in a header of substance.
//
// # Recovery in detail
//
// In one call, invalid_token is met by a refresh twice, use_dpop_nonce three times, and
// session_ended and version_unsupported once each. A 401 with no challenge starts one
// refresh, at most every five minutes for a service. A read is then sent again, and a
// write gets the 401.
//
// An open Session rechecks its sign-in every three seconds, and its Company every hour.
// A Company that changes its issuer is a new one, with a new User ID and no sign-in.
//
// # Stored documents
//
// Discovery documents, API descriptions and UCP profiles are stored for seven days,
// sealed, in at most 512 MiB. A copy is used only while it is fresh, and passes the
// reading Agent's own checks. Answers marked no-store or private, or over 16 MiB, are
// not stored.
//
// Section numbers (§) are those of Poppy 1.0.
package poppy
