// Package poppytest runs a Company for testing Personal Agents: a small shop
// with discovery documents, an OAuth issuer and every channel (an OpenAPI API,
// MCP, conversations, tasks, a website and UCP), served over real TLS on
// loopback or in memory.
//
//	co := poppytest.Start(t, nil)
//	co.AddAgent(clientID, agent.Handler())
//
// Give the agent [Company.RootCAs] and [Company.DialContext], and it finds the
// Company at shop.example. [Company.Consent] stands in for the person who
// signs in.
//
// The Company verifies all that a Company may, with code that shares nothing
// with this module's client. What no correct agent would send is recorded as a
// [Violation], and a test that ends with one fails. What a correct agent cannot
// avoid, such as an expired token, is only refused.
//
// Once the options have changed, acting on outdated documents is no violation. A 429 is
// held back for 20 ms, to tell requests already under way from those that ignore it.
// Reusing a replaced refresh token revokes the grant, and is counted in
// [Company.Stats].
//
// [Company.Inject] makes things go wrong, and [Company.Misbehave] makes the
// Company hostile. [Company.Performed], [Company.Approvals], [Company.Requests]
// and [Company.Stats] tell what really happened. [Company.HandleAPI],
// [Company.HandleMCP] and [Company.Handle] add your own routes and tools.
// Several Companies can share a [Network].
//
// Every method is safe for concurrent use.
package poppytest
