package poppytest_test

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/go-jose/go-jose/v4"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestShopsOverLoopbackOnBothHTTPVersions(t *testing.T) {
	for major, opts := range map[int]*poppytest.Options{2: nil, 1: {HTTP1: true}} {
		co := poppytest.Start(t, opts)
		c := newClient(t, co)
		resp := must(co.Client().Get("https://shop.example/"))
		resp.Body.Close()
		equal(t, "the HTTP version", resp.ProtoMajor, major)

		contains(t, c.want(c.get("/products?q=copper"), 200, "").text, "kettle-copper")
		contains(t, c.want(c.get("/orders"), 401, "").header.Get("WWW-Authenticate"), `scope="orders:read"`)
		c.signIn()
		contains(t, c.want(c.get("/orders"), 200, "").text, `"1001"`)
		terms := c.want(c.post("/orders/1001/cancel", ""), 403, "approval_required")
		equal(t, "the refund", terms.get("operation", "terms", "refund", "amount"), "18.50")
		equal(t, "the order before approval", co.Orders("alice")[0].Status, "open")
		c.want(c.approve("/orders/1001/cancel", "", terms, byUser), 200, "")
		equal(t, "the order", co.Orders("alice")[0].Status, "cancelled")
	}
}

func TestDocumentsFollowTheOptions(t *testing.T) {
	const poppyJSON, resource = "https://shop.example/.well-known/poppy.json", "https://shop.example/.well-known/oauth-protected-resource"
	inBubble(t, poppytest.Options{Version: "1.2", SupportedVersions: []string{"0.4"}, Issuer: poppytest.IssuerOptions{URL: "https://login.example/t1/"}}, func(c *client) {
		doc := c.fetch(poppyJSON)
		equal(c.t, "the version", doc.get("protocol_version"), "1.2")
		old := c.fetch(doc.get("supported_versions", "0.4"))
		equal(c.t, "the older document", old.get("protocol_version")+old.get("supported_versions"), "0.4")
		equal(c.t, "the servers", c.fetch(resource).get("authorization_servers"), "[https://login.example/t1/]")
		equal(c.t, "the issuer", c.fetch("https://login.example/.well-known/oauth-authorization-server/t1").get("issuer"), "https://login.example/t1/")
		contains(c.t, c.fetch(c.co.DescriptionURL()).text, `{"$ref":"#/components/parameters/PoppyVersion"}`)
		c.signIn()
		c.want(c.get("/orders"), 200, "")
	})
	inBubble(t, poppytest.Options{NoIssuer: true, NoOperations: true}, func(c *client) {
		doc := c.fetch(poppyJSON)
		equal(c.t, "auth and operations", doc.get("auth")+doc.get("extensions", "operations"), "")
		c.want(c.fetch(resource), 404, "")
		equal(c.t, "the identifier", c.co.Identifier(), "https://shop.example")
		c.extensions = ""
		c.want(c.get("/products"), 200, "")
	})
	inBubble(t, poppytest.Options{EditDocument: func(d map[string]any) { d["future"] = 1 }}, func(c *client) {
		c.signIn()
		c.co.Reconfigure(func(o *poppytest.Options) { o.Issuer.Disabled = true })
		doc := c.fetch(poppyJSON)
		equal(c.t, "the document", doc.get("auth", "disabled")+doc.get("future")+doc.get("extensions", "mediated-sign-in"), "true1")
		c.want(c.mediate(poppytest.Alice, "orders:read"), 400, "unsupported_grant_type")
		c.want(c.refresh(), 200, "")
	})
}

func TestBadOptionsNameTheirCause(t *testing.T) {
	for cause, opts := range map[string]poppytest.Options{
		"Domain":     {Domain: "shop.example/path"},
		"APIURL":     {APIURL: "http://api.example"},
		"Issuer.URL": {Issuer: poppytest.IssuerOptions{URL: "https://id.example?x"}},
		"version":    {Version: "1"},
		"Name":       {Accounts: []poppytest.Account{{}}},
	} {
		_, err := poppytest.New(&opts)
		contains(t, fmt.Sprint(err), cause)
	}
}

func TestVersionCanChangeWhileRunning(t *testing.T) {
	inBubble(t, poppytest.Options{Version: "0.4"}, func(c *client) {
		c.version = "0.4"
		c.want(c.get("/products"), 200, "")
		c.co.SetVersion("1.0")
		c.want(c.get("/products"), 400, "version_unsupported")
		c.version, c.sid = "1.0", rand.Text()
		c.want(c.get("/products"), 200, "")
	})
}

func TestCartBelongsToItsSession(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		c.want(c.post("/cart/items", `{"sku":"tea-green","quantity":2}`), 200, "")
		c.want(c.post("/cart/items", `{"sku":"nothing"}`), 404, "product_not_found")
		c.want(c.post("/cart/items", `{"sku":1}`), 400, "invalid_request")
		equal(c.t, "the total", c.get("/cart").get("total", "amount"), "13.00")
		c.co.EndSessions()
		c.want(c.get("/cart"), 400, "session_ended")
		c.sid = rand.Text()
		equal(c.t, "the new total", c.get("/cart").get("total", "amount"), "0.00")
	})
}

func TestAgentsKeysAreFetchedAgain(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		c.want(c.get("/products"), 200, "")
		old, next := c.root, newKey()
		c.root, c.kid, c.published = next, "next", []jose.JSONWebKey{{Key: next.Public(), KeyID: "next"}}
		c.want(c.get("/products"), 200, "")
		c.root, c.kid = old, "root"
		c.want(c.get("/products"), 400, "invalid_session")
		equal(c.t, "violations by the withdrawn key", len(c.co.TakeViolations(poppytest.BadSession)), 1)
	})
}

func TestAgentIsKnownByDocumentsOrThroughAClient(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		c.co = poppytest.Start(c.t, &poppytest.Options{InMemory: true, AgentClient: c.co.Client()})
		c.want(c.get("/products"), 200, "")

		c.co = poppytest.Start(c.t, &poppytest.Options{InMemory: true})
		contains(c.t, c.want(c.get("/products"), 400, "invalid_session").text, "AddAgent")
		equal(c.t, "violations", len(c.co.TakeViolations(poppytest.UnknownAgent)), 1)
		equal(c.t, "the error", c.co.AddAgentDocuments(must(json.Marshal(c.metadata)), must(json.Marshal(jose.JSONWebKeySet{Keys: c.published}))), nil)
		c.want(c.get("/products"), 200, "")
	})
}

func TestCompaniesShareANetwork(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		other := c.otherUser()
		other.co = poppytest.Start(c.t, &poppytest.Options{Network: c.co.Network(), Domain: "tea.example"})
		c.want(c.get("/products"), 200, "")
		other.want(other.get("/products"), 200, "")
		equal(c.t, "violations", len(other.co.Violations()), 0)

		other.user, other.sid, other.delegated = c.user, c.sid, c.delegated
		other.get("/products")
		equal(c.t, "links by User ID, sid and key", len(other.co.TakeViolations(poppytest.Linkable)), 3)

		_, err := poppytest.New(&poppytest.Options{Network: c.co.Network()})
		contains(c.t, fmt.Sprint(err), "already has a Company at shop.example")
		other.co.Close()
		c.want(c.fetch("https://tea.example/.well-known/poppy.json"), 404, "")
		c.want(c.get("/products"), 200, "")
	})
}

// A panic under one of the Company's locks would hang the test that caused it.
func TestValuesThatAreNotJSONAreAViolationAndHangNothing(t *testing.T) {
	bad := object{"price": math.NaN()}
	script := func(v *poppytest.Conversation, m poppytest.Message) bool {
		if m.Text == "send" {
			v.Send(poppytest.Message{Data: bad})
		}
		v.Emit("note", bad)
		return true
	}
	co := poppytest.Start(t, &poppytest.Options{InMemory: true, Conversations: poppytest.ConversationOptions{Script: script}})
	co.HandleAPI(poppytest.Route{
		Method: "POST", Path: "/gifts", Handler: func(http.ResponseWriter, *http.Request) {},
		Terms: func(*http.Request) (poppytest.Terms, error) { return poppytest.Terms{Values: bad}, nil },
	})
	s := agenttest.Open(t, agenttest.New(t, co).User("alice"), co, nil)
	for _, c := range [][2]string{
		{co.APIURL("/gifts"), "{}"},
		{co.ConversationURL(), `{"id":"a","message":{"author":{"type":"agent"},"text":"send"}}`},
		{co.ConversationURL(), `{"id":"b","message":{"author":{"type":"agent"},"text":"emit"}}`},
	} {
		_, _, _ = agenttest.Do(t.Context(), s, http.MethodPost, c[0], c[1])
		if found := co.TakeViolations(poppytest.HandlerPanic); len(found) != 1 || !strings.Contains(found[0].Detail, "NaN") {
			t.Errorf("%s: the violations are %v", c, found)
		}
	}
}

func TestAnErrorWithoutAStatusIsA400(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		c.co.HandleAPI(poppytest.Route{
			Method: "POST", Path: "/gifts", Handler: func(http.ResponseWriter, *http.Request) {},
			Terms: func(*http.Request) (poppytest.Terms, error) {
				return poppytest.Terms{}, &poppytest.Error{Code: "sold_out"}
			},
		})
		c.want(c.post("/gifts", ""), 400, "sold_out")
	})
}

func TestOwnRoutesAreListedVerifiedAndApproved(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		calls := 0
		c.co.HandleAPI(poppytest.Route{
			Method: "POST", Path: "/gifts/{id}", Name: "wrapGift", Scopes: []string{"gifts"},
			Terms: func(r *http.Request) (poppytest.Terms, error) {
				return poppytest.Terms{Values: object{"gift": r.PathValue("id")}}, nil
			},
			Handler: func(w http.ResponseWriter, r *http.Request) {
				if r.PathValue("id") == "gone" {
					http.Error(w, "sold out", http.StatusGone)
					return
				}
				calls++
				w.WriteHeader(http.StatusCreated)
				fmt.Fprint(w, poppytest.CallerOf(r).Account, calls)
			},
		})
		equal(c.t, "the listing", c.fetch(c.co.DescriptionURL()).get("paths", "/gifts/{id}", "post", "operationId"), "wrapGift")
		c.signIn()
		c.want(c.post("/gifts/7", ""), 403, "insufficient_scope")
		c.want(c.mediate(poppytest.Alice, "gifts"), 200, "")

		terms := c.want(c.post("/gifts/7", `{"a":1,"b":2}`), 403, "approval_required")
		c.co.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms})
		terms = c.want(c.approve("/gifts/7", `{"a":1,"b":2}`, terms, byUser), 403, "approval_required")
		equal(c.t, "the fee", terms.get("operation", "terms", "fee", "amount"), "1.00")
		for range 2 {
			equal(c.t, "the answer", c.want(c.approve("/gifts/7", `{"b":2, "a":1}`, terms, byUser), 201, "").text, "alice1")
		}
		contains(c.t, c.want(c.approve("/gifts/gone", "", c.post("/gifts/gone", ""), byUser), 410, "").text, "sold out")
		equal(c.t, "times performed", c.co.TimesPerformed("wrapGift"), 1)
	})
}

func TestRawHandlersReplaceAndAdd(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		const doc = "shop.example/.well-known/poppy.json"
		c.co.Handle(doc, http.RedirectHandler("https://www.shop.example/", http.StatusFound))
		c.want(c.fetch("https://"+doc), 302, "")
		c.co.Handle(doc, nil)
		c.want(c.fetch("https://"+doc), 200, "")

		c.co.Handle("GET mine.shop.example/me", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if poppytest.RequireScopes(w, r, "orders:read") {
				fmt.Fprint(w, poppytest.CallerOf(r).UserID)
			}
		}))
		c.want(c.get("https://mine.shop.example/me"), 401, "")
		c.signIn()
		equal(c.t, "the caller", c.get("https://mine.shop.example/me").text, c.user)

		c.co.Handle("/panic", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic("oh no") }))
		c.want(c.fetch("https://shop.example/panic"), 0, "")
		contains(c.t, fmt.Sprint(c.co.TakeViolations(poppytest.HandlerPanic)), "oh no")
	})
}

func TestLogIsBoundedAndCountsAreNot(t *testing.T) {
	for maxLog, kept := range map[int]int{2: 2, -1: 0} {
		inBubble(t, poppytest.Options{MaxLog: maxLog}, func(c *client) {
			for i := range 5 {
				c.get(fmt.Sprint("/products?q=", i))
			}
			log := c.co.RequestsTo("GET", "*/products")
			equal(c.t, "requests kept", len(log), kept)
			equal(c.t, "requests counted", c.co.Stats().Requests, 5)
			if kept > 0 {
				equal(c.t, "the newest", fmt.Sprint(log[1].URL.RawQuery, " ", log[1].Status, " ", log[1].Caller.UserID), "q=4 200 "+c.user)
			}
		})
	}
}

func TestSecretsHoldAllThatAnAgentMustNotLog(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		code := c.code()
		c.redeem(code, redirectURI, verifier)
		c.get("/orders")
		for i, secret := range []string{code, verifier, c.access, c.refreshToken, poppytest.Bob.Password, c.last.Header.Get("Poppy-Session"), c.last.Header.Get("DPoP")} {
			equal(c.t, fmt.Sprint("the presence of secret ", i), slices.Contains(c.co.Secrets(), secret), true)
		}
	})
}

func TestCloseEndsRequestsThatAreWaiting(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		c.co.Inject(poppytest.Fault{Kind: poppytest.Delay, Duration: time.Hour})
		time.AfterFunc(time.Second, c.co.Close)
		start := time.Now()
		c.want(c.get("/products"), 0, "")
		equal(c.t, "the wait", time.Since(start), time.Second)
	})
}

// A spyTB collects the failures and cleanups of a test.
type spyTB struct {
	testing.TB
	failures []string
	cleanups []func()
}

func (s *spyTB) Cleanup(f func()) { s.cleanups = append(s.cleanups, f) }
func (s *spyTB) Errorf(format string, args ...any) {
	s.failures = append(s.failures, fmt.Sprintf(format, args...))
}

func TestAViolationFailsTheTest(t *testing.T) {
	spy, reported := &spyTB{TB: t}, make(chan poppytest.Violation, 1)
	co := poppytest.Start(spy, &poppytest.Options{OnViolation: func(v poppytest.Violation) { reported <- v }})
	newClient(t, co).fetch(co.APIURL("/products"))
	spy.cleanups[0]()
	contains(t, strings.Join(spy.failures, "\n"), "bad Session header: GET https://api.shop.example/v1/products")
	equal(t, "the reported rule", (<-reported).Rule, poppytest.BadSession)
}
