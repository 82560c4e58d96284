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
//
// # Pages and forms
//
// A page may have 512 levels of nesting, and 1,024 attributes in a tag. Without
// Chromium, a linked style sheet is not fetched.
//
// A text field that is hidden or off the screen is not listed, and is sent as it
// stands. A value that a browser would not send fails with [ErrBadInput], but pattern
// is not checked. A 2xx or a redirect to another page ends a form as sent, a 4xx as not
// performed, and a 5xx or no answer as unknown.
//
// Sign-in pages are left to the User. They are the authorization endpoint, the issuer's
// hosts unless those are the website's, and the latest 256 pages that a Device Sign-In
// has named.
//
// # A page's own writes
//
// A script's write or WebSocket is sent if the User has the browser, the Session has
// NoOperations, or the site asks for approval itself. Otherwise it is held if the
// browser is signed in, or if the User has had it and so may have logged in. The latest
// eight are kept for [Visit.Review].
package web
