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
// Section numbers (§) are those of Poppy 1.0.
package poppy
