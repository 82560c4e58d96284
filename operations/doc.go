// Package operations implements version 3 of Poppy's Operations extension: a
// Company answers a request with terms, and acts only when the same request
// comes back with an approval of them.
//
// Most programs never call it. A Session of package poppy does all of this
// beneath its HTTP client, keeps a ledger, and survives restarts; it uses the
// types here for terms, declines and outcomes. Used alone, the package stores
// nothing, and the steps are:
//
//  1. [Keep] the request, then send it with a client that signs.
//  2. [ReadReply] finds the [Operation] in the response.
//  3. Show its terms to the User, and make an [Approval].
//  4. [Settle] sends it, by [Request.Send], until the [Outcome] is known.
//
// Section numbers without a prefix are those of the extension's own page.
package operations
