package poppy_test

import (
	"crypto"
	"crypto/ed25519"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

const defaultUserAgent = "poppy-go (+" + agenttest.ClientID + ")"

func withOperator(c *poppy.Config) {
	c.Operator = &session.OperatorConfig{Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), DirectoryURL: "https://agent.example"}
}

// agentsRequests leaves out those of the person's own browser.
func (x *sessionFixture) agentsRequests() []poppytest.Request {
	return slices.DeleteFunc(x.Company.Requests(), func(r poppytest.Request) bool {
		return slices.Contains([]string{"/authorize", "/device", "/consent"}, r.URL.Path)
	})
}

func (x *sessionFixture) allIdentify(userAgent string, signed bool) {
	x.Helper()
	for _, r := range x.agentsRequests() {
		if got := r.Header.Values("User-Agent"); len(got) != 1 || got[0] != userAgent || r.Header.Get("Signature") != "" != signed {
			x.Errorf("%s %s has the User-Agent %q and the signature %q", r.Method, r.URL, got, r.Header.Get("Signature-Input"))
		}
	}
}

func TestIdentify_DocumentsAndIssuerRequests(t *testing.T) {
	for _, version := range []string{"1.0", "0.4"} {
		opts := poppytest.Options{Version: version, APIResource: true, Issuer: poppytest.IssuerOptions{DPoP: poppytest.DPoPNonces}}
		withSessionFixture(t, opts, func(x *sessionFixture) {
			x.Company.Handle("www.shop.example/.well-known/poppy.json", http.RedirectHandler("https://shop.example/.well-known/poppy.json", http.StatusFound))
			a := x.start(withOperator, hostedByHeader)
			s, err := a.alice.Open(x.ctx, "www.shop.example", nil)
			x.Must(err)
			x.Must(s.SignIn(x.ctx, x.device(poppytest.Person{}), x.scopes("orders:read")))
			x.get(s, "/orders")
			x.Must(s.SignOut(x.ctx))
			a.visit(a.consent(x.link(s), poppytest.Person{}), "alice", http.StatusOK)

			x.allIdentify(defaultUserAgent, true)
			signatures := map[string]bool{}
			for _, path := range []string{"/par", "/token", "/device_authorization", "/revoke"} {
				x.last(path)
				for _, r := range x.Company.RequestsTo("", path) {
					if !strings.Contains(r.Header.Get("Signature-Input"), `"content-digest"`) || signatures[r.Header.Get("Signature")] {
						x.Errorf("the signature at %s is repeated, or does not cover the body: %s", path, r.Header.Get("Signature-Input"))
					}
					signatures[r.Header.Get("Signature")] = true
				}
			}
		})
	}
}

func TestIdentify_EveryChannel(t *testing.T) {
	for _, name := range slices.Sorted(maps.Keys(routes)) {
		if slices.Contains(routes[name].scopes, web.ScopeSignIn) {
			continue // A browser's requests are not signed.
		}
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				co := startShop(t, poppytest.Options{})
				x := &sessionFixture{ctx: t.Context(), Fixture: agenttest.Fixture{T: t, Company: co.Company, Store: co.records}, key: poppy.NewSealingKey()}
				s := x.start(withOperator, func(c *poppy.Config) {
					c.UserAgent, c.Plugins = "Errand/2", []poppy.Plugin{tools.Plugin(nil)}
				}).open(nil)
				agenttest.SignIn(x, s)
				before := len(x.Company.Requests())
				err := routes[name].write(x.ctx, s)
				if _, waits := errors.AsType[*poppy.ApprovalRequiredError](err); !waits {
					x.Must(err)
				}
				if len(x.Company.Requests()) == before {
					x.Error("nothing was sent")
				}
				x.allIdentify("Errand/2", true)
			})
		})
	}
}

func TestUserAgent_CallersOwnWins(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		req, err := http.NewRequestWithContext(x.ctx, http.MethodGet, x.Company.APIURL("/products"), nil)
		x.Must(err)
		req.Header["user-agent"] = []string{"Mine/1"}
		resp, err := x.start().open(nil).Client().Do(req)
		x.Must(err)
		x.Must(resp.Body.Close())
		if got := x.last("/v1/products").Header.Values("User-Agent"); !slices.Equal(got, []string{"Mine/1"}) {
			x.Errorf("the User-Agent is %q", got)
		}
	})
}

func TestUserAgent_MustFitAHeader(t *testing.T) {
	for _, bad := range []string{"a\r\nCookie: b", "a\x00", "a\n"} {
		_, err := poppy.New(poppy.Config{ClientID: agenttest.ClientID, Keys: []crypto.Signer{agenttest.Key()}, UserAgent: bad})
		if err == nil || !strings.Contains(err.Error(), "UserAgent") {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}

func TestUserAgent_ProtocolPackagesAlone(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		x.start()
		_, err := (&discovery.Client{HTTPClient: x.Company.Client()}).Discover(x.ctx, "shop.example")
		x.Must(err)
		x.allIdentify("poppy-go", false)
	})
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		x.start()
		identity, err := session.NewIdentity(session.IdentityConfig{ClientID: agenttest.ClientID, Keys: []crypto.Signer{agenttest.Key()}})
		x.Must(err)
		company, err := (&discovery.Client{HTTPClient: x.Company.Client(), UserAgent: identity.UserAgent()}).Discover(x.ctx, "shop.example")
		x.Must(err)
		client := signin.Client{Identity: identity, Company: company, HTTPClient: x.Company.Client()}
		_, err = client.SignIn(x.ctx, agenttest.Flow(poppytest.Alice), x.scopes("orders:read"))
		x.Must(err)

		delegation, err := identity.Delegate(x.ctx, session.NewID(), nil)
		x.Must(err)
		signer, err := delegation.Signer(session.Claims{Audience: company.Identifier, SID: session.NewID(), Version: company.Version})
		x.Must(err)
		req, err := http.NewRequestWithContext(x.ctx, http.MethodGet, x.Company.APIURL("/products"), nil)
		x.Must(err)
		x.Must(signer.Sign(req, nil))
		resp, err := x.Company.Client().Do(req)
		x.Must(err)
		x.Must(resp.Body.Close())
		x.allIdentify(defaultUserAgent, false)
	})
}

func TestIdentify_NotBeforeFirstContact(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		// The tools look first, and are shown no redirect. The Agent then is.
		other := poppytest.Start(x.T, &poppytest.Options{Domain: "other.example", Network: x.Company.Network()})
		var looked atomic.Bool
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "/.well-known/poppy.json", Times: 2, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if looked.Swap(true) {
				http.Redirect(w, r, "https://other.example/.well-known/poppy.json", http.StatusFound)
				return
			}
			w.Header().Set("Cache-Control", "no-store")
			_, _ = w.Write([]byte(`{"protocol_version":"1.0","organization":{"name":"Shop","domain":"shop.example"},"web":{}}`))
		})})
		a := x.start(withOperator)
		x.Must(tools.AllowCompany(x.ctx, a.alice, "shop.example"))
		companies, err := tools.NewCompanies(a.alice, &tools.CompaniesOptions{Allow: []string{"*"}, AskFirst: true})
		x.Must(err)
		defer func() { x.Must(companies.Close()) }()
		search := func() error {
			return companies.Call(x.ctx, "poppy_search_tools", []byte(`{"domain":"shop.example","query":"kettle"}`)).Err
		}
		_ = errorOfType[*tools.FirstContactError](x, search())
		x.allIdentify(defaultUserAgent, true)
		before := other.Requests()
		if len(before) == 0 {
			x.Fatal("the redirect was not followed")
		}
		for _, r := range before {
			if r.Header.Get("User-Agent") != "poppy-go" || r.Header.Get("Signature-Agent") != "" {
				x.Errorf("before the yes, %s got %v", r.URL, r.Header)
			}
		}

		x.Must(tools.AllowCompany(x.ctx, a.alice, "other.example"))
		x.Must(search())
		for _, r := range other.Requests()[len(before):] {
			if r.Header.Get("User-Agent") != defaultUserAgent || r.Header.Get("Signature") == "" {
				x.Errorf("after the yes, %s got %v", r.URL, r.Header)
			}
		}
	})
}

func TestPage_InvalidSessionIsFetchedAgainWithoutIt(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		x.Company.Handle("shop.example/picky", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Poppy-Session") != "" {
				w.WriteHeader(http.StatusBadRequest)
				_, _ = io.WriteString(w, `{"error":"invalid_session"}`)
				return
			}
			_, _ = io.WriteString(w, "Welcome")
		}))
		s := x.start().open(&poppy.SessionOptions{NoOperations: true})
		set := tools.New(s, nil)
		defer func() { x.Must(set.Close()) }()
		result := set.Call(x.ctx, "poppy_read_page", []byte(`{"url":"/picky"}`))
		x.Must(result.Err)
		if body := agenttest.Get(x, s, "https://shop.example/picky"); body != "Welcome" || !strings.Contains(result.Text, "Welcome") {
			x.Errorf("the client read %q, and the tool %q", body, result.Text)
		}
		x.allIdentify(defaultUserAgent, false)

		// Neither a write nor an API's request ever goes without the Session.
		_, _, err := agenttest.Do(x.ctx, s, http.MethodPost, "https://shop.example/picky", "{}")
		_ = errorOfType[*session.RefusalError](x, err)
		x.sent("/picky", 5)
		x.answer("/v1/products", 1, http.StatusBadRequest, `{"error":"invalid_session"}`)
		_ = errorOfType[*session.RefusalError](x, x.try(s, "/products"))
	})
}
