package drafts_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/drafts"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// lastCaller is who the Company took the last request to path for.
func (w *fixture) lastCaller(path string) *poppytest.Caller {
	w.Helper()
	requests := w.Company.RequestsTo("", "*"+path)
	return requests[len(requests)-1].Caller
}

func TestASessionResumesOnAnotherInstanceWithoutTheIssuer(t *testing.T) {
	inVersions(t, tokenDrafts, poppytest.Options{}, func(w *fixture) {
		if sent := w.Company.RequestsTo("", "*/token"); len(sent) > 0 {
			w.Error("opening the Session told the Company of the User")
		}
		for _, opts := range []*poppy.SessionOptions{nil, {Anonymous: true}} {
			s := w.open(w.agent, opts)
			w.Must(second(w.post(s, "/cart/items", `{"sku":"kettle-steel","quantity":1}`)))
			before := len(w.Company.RequestsTo("", "*/token"))
			if cart := w.get(w.open(w.instance(), &poppy.SessionOptions{ID: s.ID()}), "/cart"); !strings.Contains(cart, "kettle-steel") || len(w.Company.RequestsTo("", "*/token")) != before {
				w.Errorf("resumed, the cart is %s", cart)
			}
		}
	})
}

func TestInstancesShareOneSessionAndNeverReuseAnAccountToken(t *testing.T) {
	inVersions(t, tokenDrafts, poppytest.Options{}, func(w *fixture) {
		open := []*poppy.Session{w.s, w.open(w.instance(), nil), w.open(w.instance(), nil)}
		together := func(path string) {
			var callers sync.WaitGroup
			for i := range 4 * len(open) {
				callers.Go(func() {
					if status, body, err := agenttest.Do(w.ctx, open[i%len(open)], http.MethodGet, w.Company.APIURL(path), ""); status != http.StatusOK {
						w.Errorf("%s: %d %s %v", path, status, body, err)
					}
				})
			}
			callers.Wait()
		}
		together("/cart")
		named := map[string]bool{}
		for _, r := range w.Company.RequestsTo("", "*/cart") {
			named[r.Caller.SessionID] = true
		}
		if len(named) != 1 {
			w.Errorf("one Session went by the names %v", named)
		}

		// A second Session needs tokens of its own, from the same Account Token.
		agenttest.SignIn(w, w.s)
		open = append(open, w.open(w.instance(), &poppy.SessionOptions{New: true}))
		time.Sleep(20 * time.Minute)
		together("/orders")
		w.get(open[3], "/orders")
		if stats := w.Company.Stats(); stats.RefreshReuses > 0 || stats.Refreshes != 2 || named[w.lastCaller("/orders").SessionID] {
			w.Errorf("two Sessions came to %+v", stats)
		}
	})
}

func TestASignedOutTokenIsASecretToo(t *testing.T) {
	inVersions(t, tokenDrafts, poppytest.Options{}, func(w *fixture) {
		w.get(w.s, "/cart")
		sent := w.Company.RequestsTo("", "*/cart")[0].Header.Get("Authorization")
		secrets, err := hook.Of(w.s).Secrets(w.ctx)
		w.Must(err)
		if len(secrets) != 1 || "DPoP "+secrets[0].Reveal() != sent {
			w.Errorf("the token is not among the %d secrets that echoes are searched for", len(secrets))
		}
	})
}

func TestAnEndedSessionIsReplacedAndKeepsItsSignIn(t *testing.T) {
	inVersions(t, everyDraft, poppytest.Options{}, func(w *fixture) {
		for _, step := range []func(){
			func() { w.get(w.s, "/cart") },
			func() { agenttest.SignIn(w, w.s); w.get(w.s, "/orders") },
			func() { w.get(w.s, "/orders") },
		} {
			w.get(w.s, "/cart")
			sid := w.s.SID()
			w.Company.EndSessions()
			step()
			if w.s.SID() == sid {
				w.Error("the Session kept its sid")
			}
		}
	})
}

func TestAnotherAccountGetsANewSession(t *testing.T) {
	inVersions(t, tokenDrafts, poppytest.Options{Accounts: []poppytest.Account{poppytest.Alice, {Name: "bob", Email: "b@mail.example", Password: "tea-for-two"}}}, func(w *fixture) {
		agenttest.SignIn(w, w.s)
		w.Must(w.s.SignOut(w.ctx))
		w.Must(w.s.SignIn(w.ctx, agenttest.Flow(poppytest.Account{Email: "b@mail.example", Password: "tea-for-two"}), orderScopes))
		if orders := w.get(w.s, "/orders"); !strings.Contains(orders, "2001") || w.Company.Stats().Sessions != 2 {
			w.Errorf("the orders are %s", orders)
		}
	})
}

func TestAWiderSignInAndADisconnectionAreFollowed(t *testing.T) {
	inVersions(t, tokenDrafts, poppytest.Options{}, func(w *fixture) {
		agenttest.SignIn(w, w.s, "orders:read")
		other := w.open(w.agent, &poppy.SessionOptions{New: true})
		w.get(other, "/orders")
		_, _, err := w.post(w.s, "/orders/1001/cancel", "{}")
		if required, ok := errors.AsType[*poppy.SignInRequiredError](err); !ok || required.Request.Scopes[0] != "orders:write" {
			w.Fatal(err)
		}
		agenttest.SignIn(w, w.s, "orders:write")
		w.get(other, "/orders")
		w.Company.Disconnect("alice")
		w.needsSignIn(other)
		w.get(other, "/cart")
	})
}

func TestASignOutThatTheCompanyMissedStillSignsOut(t *testing.T) {
	inVersions(t, tokenDrafts, poppytest.Options{}, func(w *fixture) {
		agenttest.SignIn(w, w.s)
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Unavailable, Path: "*/revoke"})
		if w.s.SignOut(w.ctx) == nil {
			w.Fatal("the revocation went through")
		}
		w.needsSignIn(w.s)
		time.Sleep(20 * time.Minute)
		w.needsSignIn(w.s)
	})
}

func TestMediatedSignInTakesACodeAndTellsWrongCredentials(t *testing.T) {
	inVersions(t, tokenDrafts, poppytest.Options{}, func(w *fixture) {
		if err := w.s.SignIn(w.ctx, agenttest.Flow(poppytest.Account{Email: "a@mail.example", Password: "a-wrong-guess"}), orderScopes); !errors.Is(err, signin.ErrInvalidGrant) {
			w.Error(err)
		}
		flow := agenttest.Flow(poppytest.Bob).(signin.Mediated)
		flow.Code = func(_ context.Context, p signin.CodePrompt) (session.Secret, error) {
			if !strings.Contains(p.SentTo, "42") || time.Until(p.ExpiresAt) != 5*time.Minute {
				w.Errorf("the prompt is %+v", p)
			}
			return session.NewSecret([]string{"000000", poppytest.Bob.OneTimeCode}[p.Attempt-1]), nil
		}
		w.Must(w.s.SignIn(w.ctx, flow, signin.Request{Scopes: orderScopes.Scopes, NoDPoP: true}))
		if orders := w.get(w.s, "/orders"); !strings.Contains(orders, "2001") {
			w.Error(orders)
		}
	})
}

func TestLoopbackIsPassedOverWhereItIsNotAllowed(t *testing.T) {
	inVersions(t, tokenDrafts, poppytest.Options{}, func(w *fixture) {
		w.Must(w.s.SignIn(w.ctx, signin.BestOf(signin.Direct{Open: w.Company.Consent}, agenttest.Flow(poppytest.Alice)), orderScopes))
	})
}

func TestTheIssuersRefusalsBecomeOurs(t *testing.T) {
	inVersions(t, tokenDrafts, poppytest.Options{}, func(w *fixture) {
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Redirect, Path: "*/token"})
		if _, _, err := w.post(w.s, "/cart/items", "{}"); err == nil || len(w.Company.RequestsTo("", "*/token")) != 1 {
			w.Errorf("a redirect of the token request gave %v", err)
		}
		w.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Path: "*/token", Duration: time.Hour})
		if _, _, err := w.post(w.s, "/cart/items", "{}"); !is[*session.RateLimitError](err) {
			w.Error(err)
		}
		time.Sleep(2 * time.Hour)
		w.Company.Reconfigure(func(o *poppytest.Options) { o.Issuer.RefuseAgents = true })
		if _, _, err := w.post(w.s, "/cart/items", "{}"); !is[*session.RefusalError](err) || !strings.Contains(err.Error(), draftClientID) {
			w.Error(err)
		}
		if err := w.s.SignIn(w.ctx, agenttest.Flow(poppytest.Alice), orderScopes); !errors.Is(err, signin.ErrAgentRefused) {
			w.Error(err)
		}
	})
}

func TestTheTokenEndpointIsASecondAudienceOnlyOnItsOwnOrigin(t *testing.T) {
	for host, want := range map[string]int{"id.shop.example": 2, "other.shop.example": 1} {
		inVersions(t, []string{"0.1"}, poppytest.Options{}, func(w *fixture) {
			serve := func(pattern string, status int, body string) {
				w.Company.Handle(pattern, http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
					rw.WriteHeader(status)
					_, _ = io.WriteString(rw, body)
				}))
			}
			serve("id.shop.example/.well-known/oauth-authorization-server", http.StatusOK, `{"issuer":"https://id.shop.example","poppy_domains":["shop.example"],
				"token_endpoint":"https://id.shop.example/token","revocation_endpoint":"https://`+host+`/end",
				"authorization_endpoint":"https://id.shop.example/authorize","device_authorization_endpoint":"https://id.shop.example/device_authorization"}`)
			serve(host+"/end", http.StatusUnauthorized, `{"error":"invalid_client"}`)
			s := w.open(w.instance(), nil)
			agenttest.SignIn(w, s)
			err, sent := s.SignOut(w.ctx), w.Company.RequestsTo("", "/end")
			first, _ := url.ParseQuery(string(sent[0].Body))
			if last, _ := url.ParseQuery(string(sent[len(sent)-1].Body)); err == nil || len(sent) != want || want == 2 && first.Get("client_assertion") == last.Get("client_assertion") {
				w.Errorf("at %s, %d requests gave %v", host, len(sent), err)
			}
		})
	}
}

func TestAnUpgradeKeepsTheUserIDAndWhatTheClientIDAllows(t *testing.T) {
	for _, to := range everyVersion[1:] {
		t.Run("to "+to, func(t *testing.T) {
			older := everyDraft[:min(3, strings.Index("0.1 0.2 0.3 0.4 1.0", to)/4)]
			inVersions(t, older, poppytest.Options{}, func(w *fixture) {
				agenttest.SignIn(w, w.s)
				w.get(w.s, "/orders")
				before := w.lastCaller("/orders")
				w.Company.SetVersion(to)
				time.Sleep(10 * time.Minute)

				s := w.open(w.agent, nil)
				w.get(s, "/cart")
				now, sameClient := w.lastCaller("/cart"), (w.version == "0.3") == (to != "0.2")
				if now.Version != to || now.UserID != before.UserID || (now.ClientID == before.ClientID) != sameClient || (now.Account == "alice") != sameClient {
					w.Errorf("it was %+v, and is %+v", before, now)
				}
				if accounts := agenttest.All(w, s.User().Connections(w.ctx))[0].Accounts; (len(accounts) == 1) != sameClient {
					w.Errorf("the accounts are %+v", accounts)
				}
				w.Must(s.User().Forget(w.ctx, nil))
				if len(w.Company.Grants()) > 0 {
					w.Errorf("forgetting the User left %+v", w.Company.Grants())
				}
			})
		})
	}
}

func TestASessionInUseFollowsAnUpgrade(t *testing.T) {
	for _, signedIn := range []bool{false, true} {
		inVersions(t, everyDraft, poppytest.Options{}, func(w *fixture) {
			w.get(w.s, "/cart")
			if signedIn {
				agenttest.SignIn(w, w.s)
				time.Sleep(20 * time.Minute)
			}
			w.Company.SetVersion("1.0")
			w.get(w.s, "/cart")
			if w.s.Company().Version != "1.0" {
				w.Error("it stayed behind")
			}
		})
	}
}

func TestACompanyIsNotSilentlyFollowedBack(t *testing.T) {
	inVersions(t, everyVersion[1:], poppytest.Options{}, func(w *fixture) {
		for _, older := range tokenDrafts {
			if older == w.version {
				continue
			}
			w.Company.SetVersion(older)
			sent := len(w.Company.RequestsTo("", "*/token"))
			_, err := w.instance().User("bob").Open(w.ctx, w.Company.Domain(), nil)
			if d, ok := errors.AsType[*drafts.DowngradeError](err); !ok || d.Seen != w.version || d.Offered != older || !errors.Is(err, discovery.ErrUnsupportedVersion) || len(w.Company.RequestsTo("", "*/token")) != sent {
				w.Fatalf("going back to %s gave %v", older, err)
			}
			w.get(w.open(w.instance(func(c *poppy.Config) {
				c.Plugins = []poppy.Plugin{drafts.Plugin(&drafts.PluginOptions{
					AllowDowngrade: func(_ context.Context, d drafts.DowngradeError) bool { return d.Company == "shop.example" },
				})}
			}), nil), "/cart")
		}
	})
}

func TestAnOutdatedCopyIsNoDowngrade(t *testing.T) {
	inVersions(t, tokenDrafts, poppytest.Options{}, func(w *fixture) {
		w.Company.SetVersion("1.0")
		w.open(w.instance(), nil)
		if s := w.open(w.agent, nil); s.Company().Version != "1.0" {
			w.Errorf("it opened %s", s.Company().Version)
		}
	})
}

func TestADraftThatIsLinkedIsNamedInEachRequest(t *testing.T) {
	inVersions(t, []string{"2.0"}, poppytest.Options{SupportedVersions: []string{"0.3"}}, func(w *fixture) {
		w.get(w.s, "/cart")
		if w.lastCaller("/cart").Version != "0.3" {
			w.Errorf("it spoke as %+v", w.lastCaller("/cart"))
		}
	})
}

func TestAnIssuersErrorDoesNotRepeatAnAssertion(t *testing.T) {
	inVersions(t, []string{"0.2"}, poppytest.Options{}, func(w *fixture) {
		for form, status := range map[string]int{
			`{"error":%q}`: http.StatusBadRequest,
			`{"error":"extension_required","extension":%q}`:    http.StatusForbidden,
			`{"error":"invalid_grant","error_description":%q}`: http.StatusOK,
		} {
			var signature string
			w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "*/token", Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				signature = strings.Split(r.PostFormValue("assertion"), ".")[2]
				rw.WriteHeader(status)
				fmt.Fprintf(rw, form, signature)
			})})
			if _, _, err := w.post(w.s, "/cart/items", "{}"); err == nil || strings.Contains(err.Error(), signature) {
				w.Errorf("%s gave %v", form, err)
			}
		}
	})
}

func TestAnAnonymousSessionsTokensGoSoonAfterItDoes(t *testing.T) {
	inVersions(t, []string{"0.2"}, poppytest.Options{}, func(w *fixture) {
		count := func() int {
			records := agenttest.Records(w, w.Store)
			return len(slices.DeleteFunc(records, func(r store.Record) bool { return agenttest.IsDocument(r.Key) }))
		}
		before := count()
		w.get(w.open(w.agent, &poppy.SessionOptions{Anonymous: true}), "/cart")
		during := count()
		time.Sleep(4 * 24 * time.Hour)
		if during <= before || count() != before {
			w.Errorf("the store had %d records, then %d, and now has %d", before, during, count())
		}
	})
}
