package poppytest

import (
	"slices"
	"time"
)

const (
	oneTimeCodeLifetime = 5 * time.Minute
	maxWrongCodes       = 3
)

// mediate takes either step of Mediated Sign-In.
func (q *oauthRequest) mediate() (*signIn, *refusal) {
	if q.form.Has("sign_in_id") {
		return q.checkOneTimeCode()
	}
	in, f := q.newSignIn(q.agent, grantMediated, q.form, oneTimeCodeLifetime)
	if f != nil {
		return nil, f
	}
	if !q.form.Has("email") || !q.form.Has("password") {
		return nil, q.badOAuth("invalid_request", "the first step has every listed field (Mediated Sign-In §3)")
	}
	i := slices.IndexFunc(q.opts.Accounts, func(a Account) bool {
		return a.Password != "" && a.Email == q.form.Get("email") && a.Password == q.form.Get("password")
	})
	if i < 0 {
		return nil, badRequest("invalid_grant", "The email or password is wrong.")
	}
	account := q.opts.Accounts[i]
	in.account, in.granted = account.Name, accountScopes(in.scopes)
	if account.OneTimeCode == "" {
		return in, nil
	}
	id := q.co.newID("si")
	q.co.fileSignIn("mediated "+id, in)
	return nil, q.codeRequired(id, in)
}

func (q *oauthRequest) codeRequired(id string, in *signIn) *refusal {
	f := badRequest("code_required", "Enter the code that was sent.")
	f.extra = map[string]any{"sign_in_id": id, "sent_to": "Text message to the number ending in 42", "expires_in": int(in.expires.Sub(q.arrived).Seconds())}
	return f
}

func (q *oauthRequest) checkOneTimeCode() (*signIn, *refusal) {
	if q.form.Has("email") || q.form.Has("password") || q.form.Has("scope") || !q.form.Has("one_time_code") {
		return nil, q.badOAuth("invalid_request", "the second step has the ID and the code, without credentials or scope (Mediated Sign-In §4)")
	}
	c, id := q.co, q.form.Get("sign_in_id")
	c.mu.Lock()
	defer c.mu.Unlock()
	in := c.issuer.signIns["mediated "+id]
	switch {
	case in == nil || in.agent.ClientID != q.agent.ClientID:
		return nil, badRequest("invalid_grant", "The sign-in is unknown.")
	case q.arrived.After(in.expires):
		return nil, badRequest("expired_token", "The code has expired.")
	}
	account, _ := q.opts.account(in.account)
	right := q.form.Get("one_time_code") == account.OneTimeCode
	if !right {
		in.wrongCodes++
		if in.wrongCodes < maxWrongCodes {
			return nil, q.codeRequired(id, in)
		}
	}
	delete(c.issuer.signIns, "mediated "+id)
	if !right {
		return nil, badRequest("invalid_grant", "Too many codes were wrong.")
	}
	return in, nil
}
