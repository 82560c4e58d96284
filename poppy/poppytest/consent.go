package poppytest

import (
	"cmp"
	"html/template"
	"net/http"
	"net/url"
	"slices"
)

var pages = template.Must(template.New("").Parse(`
{{define "top"}}<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{{.Company}}</title>
<style>body{font:16px/1.5 system-ui,sans-serif;max-width:32rem;margin:3rem auto;padding:0 1rem}label{display:block}fieldset{margin:1rem 0}button{font:inherit;padding:.3rem 1rem}</style>
<h1>{{.Company}}</h1>
{{end}}

{{define "message"}}{{template "top" .}}<p id="message">{{.Data}}</p>{{end}}

{{define "payment"}}{{template "top" .}}<p id="message">Review your order, and pay.</p>{{with .Data}}
<ul>{{range .Lines}}<li>{{.Quantity}} × {{.Item.Title}}</li>{{end}}</ul>
<p><strong>Total: {{.Total}}</strong></p>
<form method="post"><button>Pay</button></form>{{end}}{{end}}

{{define "device"}}{{template "top" .}}<form method="get" action="device">
<label>The code that your agent shows <input name="user_code" autocomplete="off" autofocus required></label>
<button>Continue</button>
</form>{{end}}

{{define "consent"}}{{template "top" .}}{{with .Data}}<form method="post" action="consent">
<p><strong>{{.Agent}}</strong> ({{.ClientID}}) asks to use your account.</p>
{{with .UserCode}}<p>Go on only if you started this, and your agent shows the code <strong>{{.}}</strong>.</p>{{end}}
<input type="hidden" name="consent" value="{{.ID}}">
<fieldset><legend>Account</legend>
{{range $i, $a := .Accounts}}<label><input type="radio" name="account" value="{{$a.Name}}"{{if eq $i 0}} checked{{end}}> {{$a.Name}}</label>
{{end}}</fieldset>
<fieldset><legend>It may</legend>
{{range $name, $text := .Scopes}}<label><input type="checkbox" name="scope" value="{{$name}}" checked> {{$text}}</label>
{{end}}</fieldset>
<button name="decision" value="allow">Allow</button>
<button name="decision" value="deny">Deny</button>
</form>{{end}}{{end}}`))

func (x *exchange) page(status int, name string, data any) {
	h := x.w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Cache-Control", "no-store")
	h.Set("Content-Security-Policy", "frame-ancestors 'none'")
	x.w.WriteHeader(status)
	_ = pages.ExecuteTemplate(x.w, name, map[string]any{"Company": x.opts.Name, "Data": data})
}

func (x *exchange) errorPage(f *refusal) { x.page(f.status, "message", f.code+": "+f.description) }

// consentPage lists every scope that agreeing grants (§10.8).
func (x *exchange) consentPage(in *signIn) {
	id, known, scopes := x.co.newID("consent"), x.co.scopes(x.opts), map[string]string{}
	for _, name := range accountScopes(in.scopes) {
		scopes[name] = known[name].description
	}
	x.co.fileSignIn("consent "+id, in)
	x.page(http.StatusOK, "consent", map[string]any{
		"ID": id, "Agent": cmp.Or(in.agent.Name, "An agent"), "ClientID": in.agent.ClientID,
		"UserCode": in.userCode, "Accounts": x.opts.Accounts, "Scopes": scopes,
	})
}

// consent takes the person's answer. Approving no scope is a decline (§4.7).
func (x *exchange) consent() {
	c := x.co
	form, _ := url.ParseQuery(string(x.body))
	account, known := x.opts.account(form.Get("account"))
	if !known {
		x.errorPage(badRequest("invalid_request", "There is no account %q.", form.Get("account")))
		return
	}
	in := c.takeSignIn("consent " + form.Get("consent"))
	if in == nil {
		x.errorPage(badRequest("invalid_request", "This page has expired or was already used."))
		return
	}
	granted := slices.DeleteFunc(accountScopes(in.scopes), func(s string) bool { return !slices.Contains(form["scope"], s) })
	denied := form.Get("decision") != "allow" || len(granted) == 0

	result := url.Values{"error": {"access_denied"}}
	c.mu.Lock()
	if in.account == "" && !in.denied { // a device link can be open twice; the first answer stands
		in.account, in.granted, in.denied = account.Name, granted, denied
	}
	if in.grantType == grantDevice {
		delete(c.issuer.signIns, userCodeHandle(in.userCode))
	} else if !denied {
		code := c.newSecret("code")
		in.expires = x.arrived.Add(codeLifetime)
		c.issuer.signIns["code "+code] = in
		result = url.Values{"code": {code}}
	}
	c.mu.Unlock()

	if in.grantType == grantDevice {
		x.page(http.StatusOK, "message", "Thank you. You can return to your agent.")
		return
	}
	x.callBack(in.redirectURI, in.state, result)
}
