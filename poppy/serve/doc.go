// Package serve is a Personal Agent as a service, for assistants in any language: the
// tools over MCP, the pages, the events and the worker, for any number of Users. It keeps
// nothing but caches outside the store, so any instance serves any request.
//
// It has two kinds of caller. An assistant has an access token from [Options.Issuer], with
// which it calls tools and reads events, and can answer nothing. A person has a login in
// their browser, with which they answer on the pages, and can call no tool.
//
//	/mcp           MCP over streamable HTTP, for a token with the scope poppy:user
//	/events        that User's events, as JSON or as a stream
//	/events/all    all Users', for one of [Options.Operators] with the scope poppy:operator
//	/operator/     for the same callers: list, export and forget Users, and block Companies
//	/poppy/        the pages of package pages
//	/questions/    first contacts, invitations and hand-offs, and the allowed Companies
//	/login         the login, unless the application has its own
//	/healthz       200 while the store answers
//
// Any other path is the Agent's, as in [poppy.Agent.Handler].
//
// A tool call names its chat thread by "poppy/origin" in its _meta, or by the header
// Poppy-Origin. If it waits, its result's _meta has "poppy/pending", "poppy/url" and
// "poppy/waitsFor": "approval", "sign_in", "outcome", "first_contact", "invitation",
// "payment" or "page".
//
// An event is a [poppy.Event], with the "url" of its page and a "ticket" where it has those.
// The kind "question_waiting" tells of a first contact, an invitation or a hand-off.
// The tool poppy_get_outcome takes that ticket or a pending value, as [tools.Companies.ReadEvent]
// would. Its _meta can also have "poppy/replayed" and "poppy/news", as in [tools.Result],
// or "poppy/empty" if there is nothing to tell the model.
package serve
