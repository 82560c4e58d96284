package poppytest

import (
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

var websitePages = template.Must(template.New("").Parse(`
{{define "top"}}<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{{.Title}} · {{.Company}}</title>
<style>
body{font:16px/1.5 system-ui,sans-serif;max-width:44rem;margin:2rem auto;padding:0 1rem}
header{display:flex;flex-wrap:wrap;gap:0 1rem;justify-content:space-between;border-bottom:1px solid #ccc;padding-bottom:.5rem}
nav a{margin-right:.6rem}table{border-collapse:collapse;width:100%}td,th{text-align:left;padding:.4rem .8rem .4rem 0;border-bottom:1px solid #eee}
form{margin:1rem 0}td form{margin:0}input,select,button{font:inherit}button{padding:.1rem .8rem}label{margin-right:.5rem}
</style>
<header><nav><a href="/">{{.Company}}</a> <a href="/cart">Cart</a> <a href="/orders">Orders</a> <a href="/newsletter">Newsletter</a> <a href="/warranty">Warranty</a></nav>
<span id="account">{{with .Account}}Signed in as {{.}}{{else}}Signed out{{end}}</span></header>
<h1>{{.Title}}</h1>
{{end}}
{{define "token"}}<input type="hidden" name="csrf_token" value="{{.}}">{{end}}

{{define "message"}}{{template "top" .}}<p id="message">{{.Data}}</p>{{end}}

{{define "join"}}{{template "top" .}}<form method="post" action="/poppy/browser-session">
<input type="hidden" name="code" value="{{.Data}}"><button>Continue</button></form>{{end}}

{{define "products"}}{{template "top" .}}<p>Kettles, teapots and tea.</p>
<form action="/search" aria-label="Search"><label>Search <input type="search" name="q"></label><button>Search</button></form>
<ul>{{range .Data}}<li><a href="/products/{{.SKU}}">{{.Name}}</a>, {{.Price}}</li>
{{else}}<li>Nothing was found.</li>{{end}}</ul>{{end}}

{{define "product"}}{{template "top" .}}<p>{{.Data.Price}}</p>
<form method="post" action="/cart" aria-label="Order">{{template "token" .Token}}<input type="hidden" name="sku" value="{{.Data.SKU}}">
<label>Quantity <input type="number" name="quantity" value="1" min="1" max="1000" required></label>
<button>Add to cart</button> <button formaction="/buy">Buy now</button></form>{{end}}

{{define "cart"}}{{template "top" .}}<table><tr><th>Product<th>Quantity
{{range .Data.items}}<tr><td>{{.SKU}}<td>{{.Quantity}}{{end}}</table><p>Total: {{.Data.total}}</p>{{end}}

{{define "orders"}}{{template "top" .}}<table><tr><th>Order<th>Product<th>Total<th>Status<th>
{{range .Data}}<tr><td>{{.ID}}<td>{{.Quantity}} × {{.SKU}}<td>{{.Total}}<td>{{.Status}}<td>{{if eq .Status "open"}}
<form method="post" action="/orders/{{.ID}}/cancel" aria-label="Cancel order {{.ID}}">{{template "token" $.Token}}
<input name="reason" placeholder="Reason" size="10"> <button>Cancel</button></form>{{end}}{{end}}</table>{{end}}

{{define "waiting"}}{{template "top" .}}<p>This is waiting for your approval in your personal agent.</p>
<form method="post" action="{{.Data.Path}}">{{range $name, $values := .Data.Form}}{{range $values}}<input type="hidden" name="{{$name}}" value="{{.}}">{{end}}{{end}}
<button>Continue</button></form>{{end}}

{{define "newsletter"}}{{template "top" .}}{{if .Data}}<p>You are subscribed.</p>{{else}}<form method="post" action="/newsletter">{{template "token" .Token}}
<label>Email <input type="email" name="email" required></label><button>Subscribe</button></form>{{end}}{{end}}

{{define "warranty"}}{{template "top" .}}<p>The account's holder signs this in person.</p>
<form method="post" action="/warranty" data-poppy-user-step="submission" onsubmit="this.elements.controller.value = navigator.poppy?.controller ?? ''">
{{template "token" .Token}}<input type="hidden" name="controller">
<label>Length <select name="years"><option value="2">Two years<option value="5">Five years</select></label>
<label>Signature <input name="signature" required data-poppy-user-step="interaction"></label><button>Sign</button></form>{{end}}

{{define "login"}}{{template "top" .}}<form method="post" action="/login">{{template "token" .Token}}
<label>Email <input type="email" name="email"></label><label>Password <input type="password" name="password"></label><button>Log in</button></form>{{end}}`))

// A visit is a request for a page. Its caller is nil outside any Session.
type visit struct {
	*exchange
	site   *website
	form   url.Values
	joined bool // the caller is a browser
}

func (v *visit) show(status int, page, title string, data any) {
	h := v.w.Header()
	h.Set("Content-Type", "text/html; charset=utf-8")
	h.Set("Cache-Control", "no-store")
	h.Set("Content-Security-Policy", "frame-ancestors 'none'")
	v.w.WriteHeader(status)
	values := map[string]any{"Company": v.opts.Name, "Title": title, "Token": v.formToken(), "Data": data}
	if v.caller != nil {
		values["Account"] = v.caller.Account
	}
	_ = websitePages.ExecuteTemplate(v.w, page, values)
}

func (v *visit) refusePage(f *refusal) {
	v.show(f.status, "message", http.StatusText(f.status), f.description)
}

// formToken ties a form to the Session that loaded it.
func (v *visit) formToken() string {
	if v.caller == nil {
		return ""
	}
	return "csrf-" + digest(v.co.tag+v.caller.ClientID+" "+v.caller.SessionID)
}

// checkForm reports whether a POST is one of the site's own forms. If not, it has answered.
func (v *visit) checkForm() bool {
	switch origin := v.r.Header.Get("Origin"); {
	case v.caller == nil:
		v.refusePage(&refusal{status: http.StatusForbidden, description: "This needs a Session."})
	case v.form.Get("csrf_token") != v.formToken() || origin != "" && origin != v.opts.origin():
		v.refusePage(&refusal{status: http.StatusForbidden, description: "The form has expired. Load its page again."})
	default:
		return true
	}
	return false
}

// allows reports whether the caller has the scopes. If not, it has named them (§6).
func (v *visit) allows(scopes ...string) bool {
	switch {
	case len(scopes) == 0:
		return true
	case v.caller == nil || v.caller.Account == "":
		v.refusePage(&refusal{status: http.StatusForbidden, description: "Sign in to see this. It needs " + strings.Join(scopes, " ") + "."})
	case !v.opts.Website.Unscoped && !containsAll(v.caller.Scopes, scopes):
		v.refusePage(&refusal{status: http.StatusForbidden, description: "Your agent needs the scope " + strings.Join(scopes, " ") + "."})
	default:
		return true
	}
	return false
}

func (v *visit) products() {
	v.co.mu.Lock()
	found := v.co.shop.search(v.r.URL.Query().Get("q"))
	v.co.mu.Unlock()
	v.show(http.StatusOK, "products", "Products", found)
}

func (v *visit) product() {
	v.co.mu.Lock()
	all := slices.Clone(v.co.shop.products)
	v.co.mu.Unlock()
	p, err := (&shop{products: all}).product(v.r.PathValue("sku"))
	if err != nil {
		v.refusePage(refusalOf(err))
		return
	}
	v.show(http.StatusOK, "product", p.Name, p)
}

func (v *visit) cart() {
	of := &session{}
	if v.caller != nil {
		of = v.caller.session
	}
	v.co.mu.Lock()
	cart := v.co.shop.cart(of)
	v.co.mu.Unlock()
	v.show(http.StatusOK, "cart", "Cart", cart)
}

func (v *visit) orders() {
	if v.allows("orders:read") {
		v.show(http.StatusOK, "orders", "Orders", v.co.Orders(v.caller.Account))
	}
}

// acting serves a form by the shop's call of that name, and then redirects.
func acting(name, next string) func(*visit) {
	call := shopCalls[slices.IndexFunc(shopCalls, func(c *shopCall) bool { return c.name == name })]
	return func(v *visit) {
		if !v.allows(call.scopes...) {
			return
		}
		quantity, _ := strconv.Atoi(v.form.Get("quantity"))
		act := call.action(v.exchange, "web", shopArguments{
			SKU: v.form.Get("sku"), Quantity: quantity, OrderID: v.r.PathValue("order_id"), Reason: v.form.Get("reason"), Email: v.form.Get("email"),
		})
		var result actionResult
		var ref string
		switch {
		case call.terms == nil:
			if _, err := act.perform(0); err != nil {
				result.refusal = refusalOf(err)
			}
		case v.joined && !v.opts.NoOperations && v.caller.Extensions["operations"] == "3":
			result, ref = v.decideInBrowser(act)
		default:
			result = v.decideUndeclared(act, nil)
		}
		switch {
		case ref != "":
			v.holdForApproval(ref)
		case result.refusal != nil:
			v.refusePage(result.refusal)
		case result.retryAfter != 0:
			v.refusePage(&refusal{status: http.StatusServiceUnavailable, description: "This is taking longer than usual."})
		default:
			http.Redirect(v.w, v.r, next, http.StatusSeeOther)
		}
	}
}

// signWarranty records who the page said was in control (Browser Control §6).
func (v *visit) signWarranty() {
	controller := v.form.Get("controller")
	if v.joined && v.caller.Extensions["browser-control"] == "1" && controller != "user" {
		v.violate(UserStepTaken, "a marked form was sent while navigator.poppy.controller was %q", controller)
	}
	if v.form.Get("signature") == "" {
		v.refusePage(badRequest("invalid_request", "The signature is missing."))
		return
	}
	terms := Terms{Values: map[string]any{"years": v.form.Get("years"), "signature": v.form.Get("signature"), "controller": controller}}
	_, _ = v.perform(&action{name: "signWarranty", channel: "web", perform: func(int) (any, error) { return nil, nil }}, terms, 0, nil)
	v.show(http.StatusOK, "message", "Warranty", "The warranty is signed.")
}

// logIn takes no one: an account is reached by a signed-in join.
func (v *visit) logIn() {
	if !v.joined || v.caller.Extensions["browser-control"] != "1" {
		v.violate(UserStepTaken, "a form with a password was sent with no User at the browser")
	}
	v.refusePage(&refusal{status: http.StatusForbidden, description: "Sign in through your agent instead."})
}
