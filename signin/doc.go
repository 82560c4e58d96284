// Package signin gets, refreshes and revokes the tokens that give an agent
// access to a User's account at a Company (§4).
//
// It speaks the protocol call by call and stores nothing. Most programs use it
// through the poppy package, which keeps the tokens and refreshes them in time,
// and need only a [Flow] and a [Request] from here.
//
// # Flows
//
//   - [Direct] opens the Company's page in the User's browser and receives the
//     result on loopback. Prefer it.
//   - [Device] shows a link and a short code, for a User who signs in on
//     another device. Whoever started it gets the tokens, so it is open to
//     phishing: weigh that first, as RFC 10027 §2 requires.
//   - [Mediated] sends the User's own credentials to the Company. It is the
//     last resort.
//
// [BestOf] offers several, and the best that the Company supports is used.
//
// # Blocking, or in steps
//
// [Client.SignIn] blocks until the User has answered, and returns a [Grant].
// A sign-in that ends later, or on another machine, uses a flow's Start and
// Finish methods instead, with a [Pending] stored in between.
//
// # Keeping a Grant
//
// [Client.Refresh] returns a new Grant each time. Store it before using its
// token, and never refresh one Grant twice at once: an issuer that sees a
// replaced refresh token again may revoke the whole grant.
//
// # Issuers' habits
//
// Scopes that an issuer joins with commas or the like are split, and none counts that
// was not asked for. A refusal such as access_denied counts even with the status 429,
// unless it has a Retry-After. After a lost answer only Device Sign-In asks again: a
// code must not be sent twice, and credentials that are sent again can lock an account.
//
// With no resource named, Better Auth gives a token that its own verifier refuses. Name
// the Company's services in [Request.Resources] there.
//
// # Errors
//
// A failure at the Company is an [*Error], and [errors.Is] tells its kind, such
// as [ErrDenied]. A rate limit is a [*session.RateLimitError]. No error holds a token,
// code or credential, even when the issuer repeats one back.
package signin
