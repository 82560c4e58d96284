package tools_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/poppy/web"
)

var formID = regexp.MustCompile(`form_\w+-\w+`)

// formOf returns the arguments that send the first form in a result's text.
func formOf(r *tools.Result, members string) string {
	return `{"form_id":"` + formID.FindString(r.Text) + `",` + members + `}`
}

// read reads a page on a new instance.
func (w *fixture) read(url string) *tools.Result {
	w.Helper()
	return w.succeed(w.open(nil, nil), "poppy_read_page", `{"url":"`+url+`"}`)
}

func (w *fixture) page(pattern string, html func(http.ResponseWriter, *http.Request) string) {
	w.Company.Handle(strings.Replace(pattern, "/", "shop.example/", 1), http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		rw.Header().Set("Content-Type", "text/html; charset=utf-8")
		_, _ = io.WriteString(rw, html(rw, r))
	}))
}

func (w *fixture) staticPage(path, html string) {
	w.page("GET "+path, func(http.ResponseWriter, *http.Request) string { return html })
}

const aliceOnFriday = `"values":{"Name":"Alice","email":"alice@mail.example","slot":"friday 10:00","reminder":true}`

func TestSubmitForm_EachStepOnAnotherInstance(t *testing.T) {
	w := newFixture(t, poppytest.WebsiteOnly())
	page := w.read("/book")
	w.contains(page.Text, "- slot (select, required): Slot", `"fri-1000": Friday 10:00`, "Button 1: Book", "poppy_submit_form")

	waiting := w.call(w.open(nil, nil), "poppy_submit_form", formOf(page, aliceOnFriday))
	if waiting.Approval == nil || w.Company.TimesPerformed("book") != 0 {
		t.Fatalf("it did not wait: %s", waiting.Text)
	}
	w.contains(string(waiting.Approval.Terms), "https://shop.example/book", `"csrf-`, "fri-1000", "alice@mail.example")
	if again := w.wait(w.open(nil, nil), "poppy_submit_form", formOf(w.read("/book"), aliceOnFriday)); again.ID != waiting.Approval.ID {
		t.Error("the same form waits twice")
	}
	done := w.approve(waiting.Approval)
	w.approve(waiting.Approval)
	w.contains(done.Text, "You are booked for Friday 10:00")
	if made := w.Company.Performed(); len(made) != 1 || made[0].Terms["reminder"] != "email" {
		t.Errorf("got %+v", made)
	}
	if all := fmt.Sprint(page.Text, string(page.Value), waiting.Text, done.Text); strings.Contains(all, "csrf") {
		t.Errorf("the model saw a token: %s", all)
	}

	repeat := w.wait(w.open(nil, nil), "poppy_submit_form", formOf(page, aliceOnFriday))
	refused := w.approve(repeat)
	w.contains(refused.Text, "status 409", "That time is not free", "form_id form_")
	if !repeat.Repeat || !errors.Is(refused.Err, operations.ErrNotPerformed) {
		t.Errorf("repeat %t: %v", repeat.Repeat, refused.Err)
	}
}

func TestSubmitForm_LostAnswer(t *testing.T) {
	w := newFixture(t, poppytest.WebsiteOnly())
	args := formOf(w.read("/book"), aliceOnFriday)
	w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Method: http.MethodPost, Path: "/book"})
	for _, r := range []*tools.Result{w.approve(w.wait(w.open(nil, nil), "poppy_submit_form", args)), w.call(w.open(nil, nil), "poppy_submit_form", args)} {
		w.contains(r.Text, "not known whether")
		if !errors.Is(r.Err, operations.ErrOutcomeUnknown) || len(w.Company.RequestsTo(http.MethodPost, "/book")) != 1 {
			t.Errorf("got %v", r.Err)
		}
	}
}

func TestSubmitForm_StepsWithRotatingCookieAndUpload(t *testing.T) {
	w := newFixture(t, poppytest.WebsiteOnly())
	step := func(rw http.ResponseWriter, token, controls string) string {
		http.SetCookie(rw, &http.Cookie{Name: "state", Value: token, MaxAge: 600})
		return `Ref ` + token + `<form method=post enctype=multipart/form-data><input type=hidden name=_token value=` + token + `>` + controls + `</form>`
	}
	w.page("GET /claim/new", func(rw http.ResponseWriter, _ *http.Request) string {
		return step(rw, "first-token", `<input name=order><button>Next</button>`)
	})
	w.page("POST /claim/new", func(rw http.ResponseWriter, r *http.Request) string {
		if cookies := r.CookiesNamed("state"); len(cookies) != 1 || cookies[0].Value != r.FormValue("_token") {
			return "Expired"
		}
		if file, header, err := r.FormFile("photo"); err == nil {
			data, _ := io.ReadAll(file)
			return fmt.Sprintln("Got", header.Filename, header.Header.Get("Content-Type"), string(data), r.FormValue("go"))
		}
		return "Order " + r.FormValue("order") + step(rw, "second-token", `<input type=file name=photo required><button name=go value=back>Back</button><button name=go value=on>Send</button>`)
	})
	first := w.read("/claim/new")
	second := w.approve(w.wait(w.open(nil, nil), "poppy_submit_form", formOf(first, `"values":{"order":9007199254740993}`)))
	w.contains(second.Text, "Order 9007199254740993", "Ref [redacted]")

	set := w.open(nil, &tools.Options{Files: []tools.File{{Name: "home/dent.png", Data: []byte("pixels")}}})
	w.contains(w.call(set, "poppy_submit_form", formOf(second, `"values":{"photo":"home/dent.png"}`)).Text, "button: must be")
	w.contains(w.call(set, "poppy_submit_form", formOf(second, `"button":"2","values":{"photo":"other.png"}`)).Text, "no file of that name", "poppy_page_for_user")
	upload := w.wait(set, "poppy_submit_form", formOf(second, `"button":"send","values":{"photo":"home/dent.png"}`))
	w.contains(string(upload.Terms), `"dent.png"`, `"size":6`, `"sha256"`)
	w.contains(w.approve(upload).Text, "Got dent.png image/png pixels on")
}

func TestSubmitForm_GET(t *testing.T) {
	w := newFixture(t, nil)
	search := formOf(w.read("/"), `"values":{"q":"copper"}`)
	w.contains(w.succeed(w.open(nil, nil), "poppy_submit_form", search).Text, "/search?q=copper", "Copper kettle")
	strict := w.open(nil, &tools.Options{Confirm: func(_ context.Context, a *tools.Action) (bool, error) { return a.ReadOnly, nil }})
	w.contains(w.approve(w.wait(strict, "poppy_submit_form", search)).Text, "Copper kettle")

	for i, controls := range []string{`<button>Cancel order</button>`, `<input type=email name=e>`, `<input type=hidden name=csrf value=x>`, `<button formmethod=post>Go</button>`} {
		path := fmt.Sprint("/act", i)
		w.staticPage(path, "<form>"+controls+"</form>")
		w.wait(w.open(nil, &tools.Options{Confirm: tools.NeverConfirm}), "poppy_submit_form", formOf(w.read(path), `"values":{}`))
	}
}

func TestSubmitForm_LeftToTheUser(t *testing.T) {
	w := newFixture(t, nil)
	set := w.open(nil, nil)
	for i, form := range []string{
		`><input name=a type=password>`, `><input name=a autocomplete=cc-number>`, `><label>Card number <input name=a></label>`,
		`><input name=a><input name="payment[cardCVC]">`, `><input name=a placeholder="One-time code">`, `><input name=a><button>Log in</button>`,
		` action=/users/sign_in><input name=a>`, ` data-poppy-user-step=submission><input name=a>`, `><input name=a data-poppy-user-step=interaction>`,
		` action=https://other.example/><input name=a>`, ` action="javascript:go()"><input name=a>`,
	} {
		path := fmt.Sprint("/form", i)
		w.staticPage(path, "<form method=post"+form+"</form>")
		r := w.call(set, "poppy_submit_form", `{"form_id":"`+formID.FindString(string(w.read(path).Value))+`","values":{"a":"1"}}`)
		if !errors.Is(r.Err, operations.ErrNotPerformed) || r.Approval != nil || !strings.Contains(r.Text, "poppy_page_for_user") {
			t.Errorf("%s: %v\n%s", form, r.Err, r.Text)
		}
	}
	w.staticPage("/drawn", `<form><input placeholder=Name><button>Book</button></form>`)
	w.contains(w.read("/drawn").Text, "only the user can send", "poppy_page_for_user")
	w.staticPage("/trip", `<a href="/check-in#now" data-poppy-user-step=interaction>Check in</a>`)
	w.read("/trip")
	is[*web.UserStepError](t, w.call(set, "poppy_read_page", `{"url":"/check-in"}`).Err)
}

func TestSubmitForm_BadArguments(t *testing.T) {
	w := newFixture(t, poppytest.WebsiteOnly())
	page := w.read("/book")
	for args, want := range map[string]string{
		`{"form_id":"form_0-0"}`:                         "read the page again",
		formOf(page, `"values":{"csrf_token":"x"}`):      "email, name, reminder, slot",
		formOf(page, `"values":{"slot":"Sunday"}`):       "not among the options",
		formOf(page, `"values":{"name":{"first":"Al"}}`): "must be text",
		formOf(page, `"values":{"name":"Al"}`):           "needs a value",
	} {
		r := w.call(w.open(nil, nil), "poppy_submit_form", args)
		is[*tools.ArgumentError](t, r.Err)
		w.contains(r.Text, "Nothing was sent", want)
	}
}

func TestReadPage_SignedIn(t *testing.T) {
	w := newFixture(t, nil)
	set := w.open(nil, nil)
	w.contains(w.call(set, "poppy_read_page", `{"url":"/orders"}`).Text, "status 403", "signed_in true")
	w.contains(w.call(set, "poppy_read_page", `{"url":"/orders","scopes":["orders"]}`).Text, "must be among", "orders:read")
	const orders = `{"url":"/orders","signed_in":true,"scopes":["orders:read","orders:write"]}`
	r := w.call(set, "poppy_read_page", orders)
	if r.SignIn == nil || len(r.SignIn.Scopes) != 3 {
		t.Fatalf("no sign-in for the page's scopes and the browser's: %v", r.Err)
	}
	agenttest.SignIn(t, set.Session(), r.SignIn.Scopes...)
	page := w.succeed(w.open(nil, nil), "poppy_read_page", orders)
	w.contains(page.Text, "Signed in as alice", "1001")
	w.contains(w.read("/").Text, "Signed out")

	// The site answers the confirmed form with terms of its own.
	cancel := formOf(page, `"values":{"reason":"Too loud"}`)
	terms := w.approve(w.wait(w.open(nil, nil), "poppy_submit_form", cancel)).Approval
	if terms == nil || terms.OperationID == "" {
		t.Fatalf("got %+v", terms)
	}
	w.contains(w.approve(terms).Text, "it was done", "cancelled")
	if joins := len(w.Company.RequestsTo(http.MethodPost, "/poppy/browser-session")); w.Company.TimesPerformed("cancelOrder") != 1 || joins != 1 {
		t.Errorf("cancelled %d times, in %d joins", w.Company.TimesPerformed("cancelOrder"), joins)
	}

	w.Must(set.Session().SignOut(t.Context()))
	w.contains(w.call(set, "poppy_submit_form", cancel).Text, "read the page again")
	is[*poppy.SignInRequiredError](t, w.call(set, "poppy_read_page", orders).Err)
}

func TestReadPage_NoSignInOnTheWebsite(t *testing.T) {
	for _, site := range []poppytest.WebsiteOptions{{NoJoin: true}, {Unscoped: true}} {
		w := newFixture(t, &poppytest.Options{Website: site})
		for _, args := range []string{`{"url":"/orders"}`, `{"url":"/orders","signed_in":true}`} {
			w.contains(w.call(w.signedIn(nil, nil), "poppy_read_page", args).Text, "cannot be signed in", "poppy_page_for_user")
		}
	}
}

func TestReadPage_NoEmptySuccess(t *testing.T) {
	w := newFixture(t, poppytest.WebsiteOnly())
	w.staticPage("/app", `<div id=root></div><script src=/app.js></script>`)
	w.page("GET /old", func(rw http.ResponseWriter, _ *http.Request) string {
		rw.Header().Set("Refresh", "0; url=/book")
		return ""
	})
	w.contains(w.read("/terms.pdf").Text, "a PDF", "poppy_page_for_user")
	w.contains(w.read("/app").Text, "scripts", "poppy_page_for_user")
	w.contains(w.read("/old").Text, "would go on", "https://shop.example/book")
	w.contains(w.read("/").Text, "tel:+15550100", "mailto:desk@barbers.example", "Haircut | ~~30 EUR~~ 25 EUR | 30 EUR", "Shave |  | 18 EUR")
}

func TestOpenPage_OnlyTheCompanysPagesAndLinks(t *testing.T) {
	w := newFixture(t, nil)
	other := poppytest.Start(t, &poppytest.Options{Network: w.Company.Network(), Domain: "other.example"})
	w.Company.Handle("GET shop.example/out", http.RedirectHandler("https://other.example/", http.StatusFound))
	w.staticPage("/links", `<a href="https://other.example/book?shop=7">Book</a><a href=/poppy/browser-session>Join</a>`)
	w.read("/links")
	for url, want := range map[string]string{
		"/warranty#sign": "https://shop.example/warranty#sign", "/orders": "https://shop.example/orders",
		"https://other.example/book?shop=7":           "https://other.example/book?shop=7",
		"https://other.example/book?shop=7&who=Alice": "", "https://other.example/book?shop=7#Alice": "", "https://other.example/": "",
		"/out": "", "/login?next=https%3A%2F%2Fother.example": "", "/poppy/browser-session": "", "http://shop.example/": "", "javascript:go()": "",
	} {
		r := w.call(w.open(nil, nil), "poppy_page_for_user", `{"url":"`+url+`"}`)
		if got := r.Handoff; want == "" && (got != nil || r.Err == nil) || want != "" && (got == nil || got.URL != want || !got.Page) {
			t.Errorf("%s: got %+v, %v", url, got, r.Err)
		}
	}
	if n := other.Stats().Requests; n != 0 {
		t.Errorf("the other site got %d requests", n)
	}
}

func TestSubmitForm_LeadsToAnotherSite(t *testing.T) {
	const payment = "https://other.example/?order=7#key"
	for _, allow := range []string{"shop.example", "*"} {
		w := newFixture(t, poppytest.WebsiteOnly())
		other := poppytest.Start(t, &poppytest.Options{Network: w.Company.Network(), Domain: "other.example"})
		w.staticPage("/order", `<form method=post><button>Order</button></form>`)
		w.Company.Handle("POST shop.example/order", http.RedirectHandler(payment, http.StatusSeeOther))
		companies, err := tools.NewCompanies(w.user(), &tools.CompaniesOptions{
			Allow: []string{allow},
			Session: func(context.Context, string) (*poppy.SessionOptions, error) {
				return &poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) { return poppy.Yes(""), nil }}, nil
			},
		})
		w.Must(err)
		call := func(name, args string) *tools.Result {
			return w.succeed(companies, "poppy_call_tool", `{"domain":"shop.example","name":"`+name+`","arguments":`+args+`}`)
		}
		w.contains(call("poppy_submit_form", formOf(call("poppy_read_page", `{"url":"/order"}`), `"values":{}`)).Text, "The form was sent", payment)
		if got := call("poppy_page_for_user", `{"url":"`+payment+`"}`).Handoff; got.URL != payment || allow != "*" && other.Stats().Requests != 0 {
			t.Errorf("allowing %s: got %+v, after %d requests there", allow, got, other.Stats().Requests)
		}
		w.Must(companies.Close())
	}
}

func TestCallReadOnly_Website(t *testing.T) {
	w := newFixture(t, nil)
	agenttest.SignIn(t, w.open(nil, nil).Session(), "orders:read", web.ScopeSignIn)
	companies, err := tools.NewCompanies(w.user(), &tools.CompaniesOptions{Allow: []string{"shop.example"}})
	w.Must(err)
	t.Cleanup(func() { _ = companies.Close() })
	read := func(name, args string) *tools.Result {
		return w.call(companies, "poppy_call_readonly_tool", `{"domain":"shop.example","name":"`+name+`","arguments":`+args+`}`)
	}
	orders := read("poppy_read_page", `{"url":"/orders","signed_in":true}`)
	w.contains(orders.Text, "Signed in as alice")
	w.contains(read("poppy_submit_form", formOf(read("poppy_read_page", `{"url":"/","signed_in":true}`), `"values":{"q":"copper"}`)).Text, "Copper kettle", "Signed in")
	for _, r := range []*tools.Result{read("poppy_submit_form", formOf(orders, `"values":{}`)), read("poppy_page_for_user", `{"url":"/"}`)} {
		if !strings.Contains(r.Text, "more than a read") || r.Approval != nil || r.Handoff != nil {
			t.Errorf("got %s", r.Text)
		}
	}
}

func TestSubmitForm_TermsInThePagesWords(t *testing.T) {
	w := newFixture(t, poppytest.WebsiteOnly())
	w.staticPage("/visit", `<form method=post accept-charset=latin1>Town <input name=f1><p>Guests <input name=f2 type=number max=6>`+
		`<fieldset><legend>When</legend><input type=radio name=f3 value=7> Early <input type=radio name=f3 value=8> Late</fieldset></form>`)
	page := w.read("/visit")
	w.contains(w.call(w.open(nil, nil), "poppy_submit_form", formOf(page, `"values":{"Guests":7}`)).Text, "Nothing was sent", "above")
	waiting := w.wait(w.open(nil, nil), "poppy_submit_form", formOf(page, `"values":{"Town":"Łódź","When":"late"}`))
	w.contains(string(waiting.Terms), `"value":"8","label":"When","choice":"Late"`, `#321;ód`)
}

func TestReadPage_WhatIsOnAnotherSite(t *testing.T) {
	w := newFixture(t, poppytest.WebsiteOnly())
	w.staticPage("/news", `<form action=https://other.example/><input name=q></form>`)
	w.contains(w.read("/news").Text, "only the user can send")
	w.contains(w.call(w.open(nil, nil), "poppy_read_page", `{"url":"https://other.example/"}`).Text, "poppy_page_for_user")
}

func TestOpenPage_NoDetourThroughAPageThatRepeatsItsURL(t *testing.T) {
	w := newFixture(t, poppytest.WebsiteOnly())
	w.page("GET /leave", func(_ http.ResponseWriter, r *http.Request) string {
		return `<meta http-equiv=refresh content="0;https://` + r.FormValue("to") + `">`
	})
	w.page("GET /to/{site}", func(_ http.ResponseWriter, r *http.Request) string {
		return `<a href="https://` + r.PathValue("site") + `/alice">Go on</a>`
	})
	w.read("/to/other.example")
	for range 2 {
		for _, url := range []string{"/leave?to=other.example/alice", "https://other.example/alice"} {
			if r := w.call(w.open(nil, nil), "poppy_page_for_user", `{"url":"`+url+`"}`); r.Handoff != nil {
				t.Errorf("%s was opened", url)
			}
		}
		w.read("/leave?to=other.example/alice")
	}
}

func TestReadPage_LinkThatRedirectsOffTheAllowedCompanies(t *testing.T) {
	w := newFixture(t, poppytest.WebsiteOnly())
	w.staticPage("/visit", `<a href=/reserve>Book now</a>`)
	w.Company.Handle("GET shop.example/reserve", http.RedirectHandler("https://other.example/", http.StatusFound))
	companies, err := tools.NewCompanies(w.user(), &tools.CompaniesOptions{Allow: []string{"shop.example"}})
	w.Must(err)
	t.Cleanup(func() { _ = companies.Close() })
	call := func(name, url string) *tools.Result {
		return w.call(companies, "poppy_call_tool", `{"domain":"shop.example","name":"`+name+`","arguments":{"url":"`+url+`"}}`)
	}
	call("poppy_read_page", "/visit")
	w.contains(call("poppy_read_page", "/reserve").Text, "another site", "poppy_page_for_user")
	if r := call("poppy_page_for_user", "/reserve"); r.Handoff == nil {
		t.Error(r.Text)
	}
}
