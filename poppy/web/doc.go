// Package web uses a Company's website: it reads pages, sends forms, and joins a
// browser to the Session (§5.2, §6).
//
// A [Client] fetches pages with no browser. Its requests name the Session, and
// are always signed out. A [Page] is safe to give a model as the Company's text:
// it holds no hidden value, password or join code.
//
// No form is sent before the User has seen exactly what it sends. That is a
// confirmation in their ledger, asked for like any other approval: through
// [poppy.SessionOptions.OnApproval], or as a [*poppy.ApprovalRequiredError]. For
// [poppy.User.Approve] to send it later, give [Plugin] to the Agent.
package web
