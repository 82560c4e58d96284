// Package session holds an agent's identity and signs its requests (§4.1, §4.5,
// §5). It does no I/O and stores nothing. Package poppy is built on it, and
// most programs need only that.
//
// Four kinds of key are at work:
//
//   - The keys of an [Identity] are the agent's own, published at its jwks_uri.
//     They sign client assertions and delegations, and can live in a KMS: see
//     [ExternalKey].
//   - A [Delegation] is a short-lived key for one User at one Company. Its
//     [Signer] puts a new Session JWT on each request.
//   - A [DPoPKey] binds one sign-in's tokens to their holder (RFC 9449).
//   - The key of an [Operator] adds a Web Bot Auth signature, for bot defences.
//
// Sign each attempt anew, in that order: Signer, DPoPKey, Operator.
//
// No value in this package shows a private key or a token when it is printed,
// logged or marshaled. What must be stored is exported as a [Secret].
package session
