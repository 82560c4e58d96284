// Package web uses a Company's website: it reads pages, sends forms, and joins a
// browser to the Session (§5.2, §6).
//
// A [Client] fetches pages with no browser. Its requests name the Session, and
// are always signed out. A [Page] is safe to give a model as the Company's text:
// it holds no hidden value, password or join code.
//
// [Browse] starts a [Browser] and joins it to the Session, so that it shares the
// Session's cart and, if the User allows it, their sign-in. The resulting [Visit]
// also takes a website's operations from their terms to their outcome, and can
// lend the browser to the User for a step that is theirs. The default Browser is
// plain HTTP with cookies; package chromium has one that runs scripts.
//
// No form is sent before the User has seen exactly what it sends. That is a
// confirmation in their ledger, asked for like any other approval: through
// [poppy.SessionOptions.OnApproval], or as a [*poppy.ApprovalRequiredError]. For
// [poppy.User.Approve] to send it later, give [Plugin] to the Agent.
package web
