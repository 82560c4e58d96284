// Package discovery finds out what a Company offers to Personal Agents, and
// checks that it may be believed (§3).
//
// [Discover] takes a domain as a person would type it and returns a [Company].
// It fetches poppy.json, chooses the newest version that both sides speak, and
// checks both directions: the document names the host that served it, and the
// issuer that the host names lists that host. A [Client] changes the network,
// the limits and the domains allowed. A [Cache] in front of it honours HTTP
// caching, and shares one discovery among concurrent callers.
//
// Four outcomes are told apart with [errors.Is]: [ErrNotFound], [ErrInvalid],
// [ErrUnsupportedVersion] and [ErrUndetermined].
//
// The validator applies the same rules and more, and reports every [Finding] at
// once: [Client.Check] for a domain, [Client.CheckAgent] for an agent's client
// metadata and keys, and [Client.CheckFile] for any of those documents offline.
//
// # What is tolerated
//
// Discovery fails on a broken rule about the location, domain, version or issuer, a
// required member, a wrong type, a name that appears twice, or an endpoint that is not
// HTTPS. It goes on past lesser faults, which the validator still reports: a bad logo
// is left out, bad hints mean irreversible and personal, null is taken as absent, and
// [] as an empty object. Text is UTF-8, or UTF-16 with its byte-order mark.
//
// The validator fetches no OpenAPI description, and calls no endpoint.
//
// Versions 1.0 and 0.4 are built in, and a newer 1.x is read as 1.0. Package
// poppy/drafts has a [Dialect] for each of 0.1 to 0.3.
package discovery
