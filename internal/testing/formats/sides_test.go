package formats

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/drafts"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// sides are the records that Alice's errands do not leave. Each has a User and a
// Company of its own. write returns what check has to know.
var sides = map[string]struct {
	write func(fixture) (fact string)
	check func(w fixture, fact string)
}{
	"wait": {func(w fixture) string {
		co, s := w.open(poppytest.Options{})
		co.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Duration: time.Hour})
		w.wantWait(co, s)
		return ""
	}, func(w fixture, _ string) {
		w.wantWait(w.open(poppytest.Options{}))
	}},

	"device": {func(w fixture) string {
		_, s := w.open(poppytest.Options{})
		must(s.RequestSignIn(w.Context(), signin.Request{Scopes: []string{"orders:read"}}))
		return w.shownCode()
	}, func(w fixture, code string) {
		w.start(poppytest.Options{})
		if now := w.shownCode(); now != code || code == "" {
			w.Errorf("the code was %q, and is %q", code, now)
		}
	}},

	"draft": {func(w fixture) string {
		return w.firstCredentials(w.open(poppytest.Options{Version: "0.2"}))
	}, func(w fixture, sent string) {
		if now := w.firstCredentials(w.open(poppytest.Options{Version: "0.2"})); now != sent {
			w.Errorf("the draft's token and key were %s, and are %s", sent, now)
		}
	}},

	"version": {func(w fixture) string {
		w.open(poppytest.Options{})
		return ""
	}, func(w fixture, _ string) {
		_, err := w.user.Open(w.Context(), w.start(poppytest.Options{Version: "0.1"}).Domain(), nil)
		if downgrade, ok := errors.AsType[*drafts.DowngradeError](err); !ok || downgrade.Seen != "1.0" {
			w.Errorf("the Company's version is forgotten: %v", err)
		}
	}},

	"checkout": {func(w fixture) string {
		_, s := w.open(restStore)
		shop := must(ucp.Connect(w.Context(), s, nil))
		checkout := must(shop.CreateCheckout(w.Context(), ucp.CheckoutRequest{
			LineItems: []ucp.LineItem{ucp.Line("gid://shop/ProductVariant/kettle-copper", 1)}, Buyer: &ucp.Buyer{Email: "alice@mail.example"},
			Fulfillment: ucp.ShipTo(ucp.Destination{StreetAddress: "1 Mill Lane", Locality: "Leiden", PostalCode: "2311", Country: "NL"}),
		}))
		_, err := shop.Complete(w.Context(), checkout, ucp.Instrument{
			HandlerID: "kettle_pay", Type: "card", Credential: ucp.Credential{Type: "token", Token: session.NewSecret(cardToken)},
		})
		w.waiting(err)
		return string(must(json.Marshal(checkout)))
	}, func(w fixture, checkout string) {
		co := w.start(restStore)
		co.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "/ucp/v1/*", Handler: http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(rw, checkout)
		})})
		w.approveAndFind(co, cardToken)
	}},

	"website": {func(w fixture) string {
		co, s := w.open(poppytest.Options{})
		agenttest.SignIn(w, s, "orders:read", "orders:write", web.ScopeSignIn)
		visit := must(web.Browse(w.Context(), agenttest.Open(w, w.user, co, &poppy.SessionOptions{OnApproval: confirmOnly}), nil))
		defer func() { check(w, visit.Close()) }()
		_, err := visit.Submit(w.Context(), must(visit.Open(w.Context(), "/products/kettle-steel")).Forms[0], web.Input{Button: 1})
		w.waiting(err)
		return string(co.RequestsTo(http.MethodPost, "/poppy/operations")[0].Body)
	}, func(w fixture, reference string) {
		w.approveAndFind(w.start(poppytest.Options{}), reference)
	}},

	"tool": {func(w fixture) string {
		_, s := w.open(poppytest.Options{})
		set := tools.New(s, &tools.Options{Confirm: func(context.Context, *tools.Action) (bool, error) { return true, nil }})
		defer func() { check(w, set.Close()) }()
		w.waiting(set.Call(w.Context(), "poppy_read_page", json.RawMessage(`{"url":"/help/returns"}`)).Err)
		return "/help/returns"
	}, func(w fixture, path string) {
		w.approveAndFind(w.start(poppytest.Options{}), path)
	}},
}

const cardToken = "tok_4f9a1c77e2b04d6f"

var restStore = poppytest.Options{UCP: poppytest.UCPOptions{On: true, NoMCP: true}}

func confirmOnly(_ context.Context, a *poppy.Approval) (poppy.Answer, error) {
	if a.OperationID == "" {
		return poppy.Yes("tap"), nil
	}
	return poppy.Answer{}, nil
}

func (w fixture) as(user string) fixture {
	w.user = w.agent.User(user)
	return w
}

// start starts the User's own Company. When a fixture is read, that has not
// issued what is stored, and objects to it.
func (w fixture) start(opts poppytest.Options) *poppytest.Company {
	opts.Domain, opts.Network = w.user.Name()+".example", w.company.Network()
	co := poppytest.Start(w, &opts)
	co.AddAgent(agenttest.ClientID, w.agent.Handler())
	if *write == "" {
		w.Cleanup(func() { co.TakeViolations() })
	}
	return co
}

func (w fixture) open(opts poppytest.Options) (*poppytest.Company, *poppy.Session) {
	co := w.start(opts)
	return co, agenttest.Open(w, w.user, co, nil)
}

func (w fixture) wantWait(co *poppytest.Company, s *poppy.Session) {
	_, _, err := agenttest.Do(w.Context(), s, http.MethodGet, co.APIURL("/products"), "")
	if _, waits := errors.AsType[*session.RateLimitError](err); !waits {
		w.Errorf("there is no wait: %v", err)
	}
}

// shownCode takes the User's one pending sign-in as far as its device code.
func (w fixture) shownCode() (code string) {
	_ = w.user.SignIn(w.Context(), agenttest.All(w, w.user.SignIns(w.Context()))[0].ID, signin.Device{Show: func(_ context.Context, p signin.DevicePrompt) error {
		code = p.UserCode
		return errors.New("later")
	}})
	return code
}

// firstCredentials returns the token and the DPoP key with which s first calls the API.
func (w fixture) firstCredentials(co *poppytest.Company, s *poppy.Session) string {
	_, _, _ = agenttest.Do(w.Context(), s, http.MethodGet, co.APIURL("/products"), "") // What matters is what it sends.
	first := co.RequestsTo(http.MethodGet, "/v1/products")[0]
	return first.Header.Get("Authorization") + " " + signers(first)[1]
}

// approveAndFind sends the User's one open approval, and looks for text at the Company.
func (w fixture) approveAndFind(co *poppytest.Company, text string) {
	_, err := w.user.Approve(w.Context(), agenttest.All(w, w.user.Approvals(w.Context()))[0].ID, nil)
	if !slices.ContainsFunc(co.Requests(), func(r poppytest.Request) bool { return strings.Contains(r.URL.Path+string(r.Body), text) }) {
		w.Errorf("%s did not reach %s: %v", text, co.Domain(), err)
	}
}
