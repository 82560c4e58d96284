package poppytest

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// startMediated is the first step of Mediated Sign-In in 0.1 and 0.2 (§4.7).
func (x *exchange) startMediated() {
	var body struct {
		Scope       string            `json:"scope"`
		Credentials map[string]string `json:"credentials"`
	}
	if !x.readJSONBody(&body) || len(body.Credentials) != 2 || body.Credentials["email"] == "" || body.Credentials["password"] == "" {
		x.refuse(x.badOAuth("invalid_request", "the body is not JSON with a scope and exactly the listed credentials"))
		return
	}
	a, err := x.agent(x.caller.ClientID, "")
	in := &signIn{agent: a, scopes: strings.Fields(body.Scope), expires: x.arrived.Add(oneTimeCodeLifetime)}
	i := slices.IndexFunc(x.opts.Accounts, func(a Account) bool {
		return a.Email == body.Credentials["email"] && a.Password == body.Credentials["password"]
	})
	switch {
	case err != nil || !slices.Contains(x.opts.Issuer.grantTypes(), grantMediated):
		x.refuse(x.notInVersion("poppy.json lists no Mediated Sign-In"))
	case len(in.scopes) == 0 || !containsAll(x.co.issuerScopes(x.opts), in.scopes):
		x.refuse(badRequest("invalid_scope", "A scope is missing or unknown."))
	case i < 0:
		writeJSON(x.w, http.StatusOK, map[string]any{"status": "failed"})
	default:
		in.account, in.granted = x.opts.Accounts[i].Name, in.scopes
		if x.opts.Accounts[i].OneTimeCode == "" {
			x.completeMediated(in)
			return
		}
		id := x.co.newID("si")
		x.co.fileSignIn(x.mediatedHandle(id), in)
		x.askForCode(id, in)
	}
}

// mediatedHandle lets only the Session that began a sign-in find it.
func (x *exchange) mediatedHandle(id string) string {
	return "mediated " + x.caller.SessionID + " " + id
}

func (x *exchange) askForCode(id string, in *signIn) {
	writeJSON(x.w, http.StatusOK, map[string]any{
		"status": "code_required", "sign_in_id": id, "expires_at": in.expires.UTC().Format(time.RFC3339),
		"code": map[string]any{"sent_to": "Text message to the number ending in 42"},
	})
}

func (x *exchange) finishMediated() {
	var body map[string]string
	if !x.readJSONBody(&body) || len(body) != 1 || body["code"] == "" {
		x.refuse(x.badOAuth("invalid_request", "the second step is JSON with only a code"))
		return
	}
	c, id := x.co, x.r.PathValue("id")
	c.mu.Lock()
	in := c.issuer.signIns[x.mediatedHandle(id)]
	delete(c.issuer.signIns, x.mediatedHandle(id))
	c.mu.Unlock()
	if in == nil {
		x.refuse(&refusal{status: http.StatusNotFound, code: "sign_in_not_found"})
		return
	}
	account, _ := x.opts.account(in.account)
	in.wrongCodes++
	switch {
	case x.arrived.After(in.expires):
		writeJSON(x.w, http.StatusOK, map[string]any{"status": "expired"})
	case body["code"] == account.OneTimeCode:
		x.completeMediated(in)
	case in.wrongCodes < maxWrongCodes:
		c.fileSignIn(x.mediatedHandle(id), in)
		x.askForCode(id, in)
	default:
		writeJSON(x.w, http.StatusOK, map[string]any{"status": "failed"})
	}
}

// completeMediated answers with tokens that are bound to the key of the request's own.
func (x *exchange) completeMediated(in *signIn) {
	proof, _ := parseJWT(x.r.Header.Get("DPoP"), "dpop+jwt", "ES256") // It has been verified.
	q := &oauthRequest{exchange: x, form: url.Values{}, agent: in.agent, dpopKey: thumbprint(proof.header.JSONWebKey)}
	f := q.answerWith(func() (*tokenResponse, *refusal) {
		tokens, f := q.signSessionIn(x.caller.session, in, "")
		if f != nil {
			return nil, f
		}
		tokens.Status = "complete"
		return tokens, q.bind(x.caller.session, tokens, false)
	})
	if f != nil {
		x.refuse(f)
	}
}
