package signin

import (
	"context"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/memnet"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/session"
)

func TestPKCEMatchesTheExampleOfRFC7636(t *testing.T) {
	const verifier = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"
	s := script(t, ok(tokens))
	p := must(s.startDirect(t.Context(), hostedRedirect, "s", verifier, readOrders))(t)
	equal(t, "URL", p.URL(), issuerURL+"authorize?"+url.Values{
		"response_type": {"code"}, "client_id": {agentID}, "redirect_uri": {hostedRedirect},
		"scope": {"orders:read"}, "state": {"s"}, "prompt": {"consent"},
		"code_challenge": {"E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"}, "code_challenge_method": {"S256"},
	}.Encode())
	must(s.FinishDirect(t.Context(), p, approval("s")))(t)
	for name, want := range map[string]string{"grant_type": "authorization_code", "code": authCode, "redirect_uri": hostedRedirect, "code_verifier": verifier} {
		equal(t, name, s.sent[0].form.Get(name), want)
	}
}

func TestEachDirectSignInHasItsOwnStateChallengeAndKey(t *testing.T) {
	s := script(t)
	a, b := must(s.StartDirect(t.Context(), hostedRedirect, "", readOrders))(t), must(s.StartDirect(t.Context(), hostedRedirect, "", readOrders))(t)
	for _, name := range []string{"state", "code_challenge"} {
		if value := queryOf(t, a.URL()).Get(name); len(value) < 22 || value == queryOf(t, b.URL()).Get(name) {
			t.Errorf("%s %q is short or repeated", name, value)
		}
	}
	equal(t, "same key", a.key.Thumbprint() == b.key.Thumbprint(), false)
}

func TestConsentIsPromptedUnlessTheRedirectIsLocalAndOnline(t *testing.T) {
	for _, tc := range []struct{ redirect, scopes, want string }{
		{hostedRedirect, "a", "consent"},
		{"http://127.0.0.1:8123/callback", "a", ""},
		{"http://127.0.0.1:8123/callback", "a offline_access", "consent"},
	} {
		p := must(script(t).StartDirect(t.Context(), tc.redirect, "", Request{Scopes: []string{tc.scopes}}))(t)
		equal(t, tc.redirect+" "+tc.scopes, queryOf(t, p.URL()).Get("prompt"), tc.want)
	}
}

func TestTheRedirectURIMustBePublished(t *testing.T) {
	for _, uri := range []string{"", hostedRedirect + "/", "https://agent.example:8443/callback", "http://127.0.0.1:80/other", "http://[::1]/callback", "http://localhost/callback"} {
		wantError(t, errorOf(script(t).StartDirect(t.Context(), uri, "", readOrders)), nil, "does not publish")
	}
}

func TestTheAuthorizationEndpointKeepsItsQuery(t *testing.T) {
	s := script(t)
	s.Company.Issuer.AuthorizationEndpoint = issuerURL + "authorize?p=b2c%5F1&flag&%73tate=theirs#top"
	link := must(s.StartDirect(t.Context(), hostedRedirect, "a&b=c", readOrders))(t).URL()
	if !strings.HasPrefix(link, issuerURL+"authorize?p=b2c%5F1&flag&client_id=") || strings.Contains(link, "#") {
		t.Errorf("got %s", link)
	}
	equal(t, "state", joined(queryOf(t, link)["state"]), "a&b=c")

	s.Company.Issuer.AuthorizationEndpoint = "javascript:alert(1)"
	wantError(t, errorOf(s.StartDirect(t.Context(), hostedRedirect, "", readOrders)), nil, "authorization endpoint")
}

func TestTheRequestIsPushedWheneverThatIsListed(t *testing.T) {
	s := script(t, answers(201, `{"request_uri":"urn:x:1&y","expires_in":60}`), ok(tokens))
	s.Company.Issuer.PushedAuthorizationEndpoint = issuerURL + "par"
	p := must(s.StartDirect(t.Context(), hostedRedirect, "s", readOrders))(t)
	equal(t, "the link's query", queryOf(t, p.URL()).Encode(), url.Values{"client_id": {agentID}, "request_uri": {"urn:x:1&y"}}.Encode())
	equal(t, "pushed", joined(slices.Sorted(maps.Keys(s.sent[0].form))),
		"client_assertion client_assertion_type client_id code_challenge code_challenge_method prompt redirect_uri response_type scope state")
	must(s.FinishDirect(t.Context(), must(ImportPending(p.Export()))(t), approval("s")))(t)
	equal(t, "the key that redeems the code", proofKey(t, s.sent[1]), proofKey(t, s.sent[0]))

	wantError(t, calls()["pushed request"](script(t, answers(201, `{}`))), nil, "request_uri")
}

func TestACallbackIsCheckedBeforeItsCodeIsSent(t *testing.T) {
	iss := "&iss=" + url.QueryEscape(issuerURL)
	for query, kind := range map[string]error{
		"state=other&code=c" + iss:                              ErrMismatch,
		"code=c" + iss:                                          ErrMismatch,
		"state=s&state=s&code=c" + iss:                          ErrMismatch,
		"state=s&code=c":                                        ErrMismatch,
		"state=s&code=c" + iss + iss:                            ErrMismatch,
		"state=s&code=c&iss=https://id.shop.example":            ErrMismatch,
		"state=s&error=access_denied":                           ErrMismatch,
		"state=s&error=access_denied&iss=https://other.example": ErrMismatch,
		"state=s&error=access_denied&code=c" + iss:              ErrDenied,
		"state=s&error=unauthorized_client" + iss:               ErrFlowRefused,
		"state=s&code=c&code=d" + iss:                           nil,
		"state=s" + iss:                                         nil,
	} {
		s := script(t)
		p := must(s.StartDirect(t.Context(), hostedRedirect, "s", readOrders))(t)
		wantError(t, errorOf(s.FinishDirect(t.Context(), p, must(url.ParseQuery(query))(t))), kind)
	}
}

// A browser follows the redirect to a loopback receiver, in memory.
type browser struct {
	t        *testing.T
	listener *memnet.Listener
}

func newBrowser(t *testing.T) *browser { return &browser{t, memnet.Listen()} }

func (b *browser) flow(open func(ctx context.Context, link string) error) Direct {
	return Direct{Open: open, Listen: func(context.Context, string, string) (net.Listener, error) { return b.listener, nil }}
}

func (b *browser) get(ctx context.Context, link string) (status int, page string) {
	client := &http.Client{Transport: &http.Transport{DialContext: b.listener.DialContext}}
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	resp, err := client.Do(req)
	if err != nil {
		b.t.Error(err)
		return 0, ""
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		b.t.Error(err)
	}
	return resp.StatusCode, string(body)
}

// redirectFor is where the issuer sends a User who approves at link.
func redirectFor(t *testing.T, link string) string {
	q := queryOf(t, link)
	return q.Get("redirect_uri") + "?" + approval(q.Get("state")).Encode()
}

func TestLoopbackWorksHoweverLongOpenTakes(t *testing.T) {
	for name, tc := range map[string]struct {
		open func(ctx context.Context, visit func(context.Context)) error
		took time.Duration
	}{
		"returns at once": {func(_ context.Context, visit func(context.Context)) error {
			time.AfterFunc(time.Minute, func() { visit(context.Background()) })
			return nil
		}, time.Minute},
		"returns with the page": {func(ctx context.Context, visit func(context.Context)) error { visit(ctx); return nil }, 0},
		"fails after the page":  {func(ctx context.Context, visit func(context.Context)) error { visit(ctx); return io.EOF }, 0},
		"blocks until its context ends": {func(ctx context.Context, visit func(context.Context)) error {
			visit(ctx)
			<-ctx.Done()
			return ctx.Err()
		}, openGrace},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, b, start, pages := script(t, ok(tokens)), newBrowser(t), time.Now(), make(chan string, 1)
				s.Company.Name = "<script>Kettles</script>"
				g := must(s.SignIn(t.Context(), b.flow(func(ctx context.Context, link string) error {
					return tc.open(ctx, func(ctx context.Context) {
						_, page := b.get(ctx, redirectFor(t, link))
						pages <- page
					})
				}), readOrders))(t)
				equal(t, "refresh token", g.RefreshToken.Reveal(), newRefresh)
				equal(t, "time taken", time.Since(start), tc.took)
				if page := <-pages; !strings.Contains(page, "signed in to &#34;&lt;script&gt;Kettles&lt;/script&gt;&#34; (shop.example)") {
					t.Errorf("the page is %s", page)
				}
			})
		})
	}
}

func TestStrayRequestsDoNotEndALoopbackSignIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, b := script(t, ok(tokens)), newBrowser(t)
		must(s.SignIn(t.Context(), b.flow(func(ctx context.Context, link string) error {
			redirect := queryOf(t, link).Get("redirect_uri")
			for _, visit := range []struct {
				link string
				want int
			}{
				{redirect, 400},
				{redirect + "?" + approval("guess").Encode(), 400},
				{redirect + "?error=access_denied&state=guess", 400},
				{strings.Replace(redirectFor(t, link), "/callback", "/favicon.ico", 1), 404},
				{redirectFor(t, link), 200},
				{redirectFor(t, link), 200}, // A reload spends no second code.
			} {
				status, _ := b.get(ctx, visit.link)
				equal(t, visit.link, status, visit.want)
			}
			// Browsers open connections that they never use.
			return errorOf(b.listener.DialContext(ctx, "", ""))
		}), readOrders))(t)
		s.wantRequests(1)
	})
}

func TestTheLoopbackPageTellsTheTrueOutcome(t *testing.T) {
	for code, phrase := range map[string]string{"access_denied": "was declined", "invalid_grant": "failed"} {
		synctest.Test(t, func(t *testing.T) {
			b, page := newBrowser(t), ""
			_, err := script(t, refuses(code)).SignIn(t.Context(), b.flow(func(ctx context.Context, link string) error {
				_, page = b.get(ctx, redirectFor(t, link))
				return nil
			}), readOrders)
			wantError(t, err, refusals[code].kind)
			if !strings.Contains(page, phrase) || strings.Contains(page, authCode) {
				t.Errorf("the page is %s", page)
			}
		})
	}
}

func TestALoopbackSignInThatNobodyFinishesEnds(t *testing.T) {
	returns := func(context.Context, string) error { return nil }
	blocks := func(ctx context.Context, _ string) error { <-ctx.Done(); return ctx.Err() }
	for _, tc := range []struct {
		open                    func(context.Context, string) error
		timeout, patience, took time.Duration
		want                    error
	}{
		{returns, 0, time.Hour, 15 * time.Minute, ErrExpired},
		{blocks, 30 * time.Minute, time.Hour, 30 * time.Minute, ErrExpired},
		{blocks, 0, time.Second, time.Second, context.DeadlineExceeded},
		{func(context.Context, string) error { return io.ErrClosedPipe }, 0, time.Hour, 0, io.ErrClosedPipe},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), tc.patience)
			defer cancel()
			b, start := newBrowser(t), time.Now()
			flow := b.flow(tc.open)
			flow.Timeout = tc.timeout
			wantError(t, errorOf(script(t).SignIn(ctx, flow, readOrders)), tc.want)
			equal(t, "time taken", time.Since(start), tc.took)
			if _, err := b.listener.DialContext(t.Context(), "", ""); err == nil {
				t.Error("the listener is still open")
			}
		})
	}
}

func TestLoopbackTakesAnotherPortWhenThePublishedOneIsBusy(t *testing.T) {
	busy := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = busy.Close() })
	published := "http://" + busy.Addr().String() + "/callback"
	s := script(t, ok(tokens))
	s.Identity = identity(t, func(c *session.IdentityConfig) { c.RedirectURIs = []string{published} })
	must(s.SignIn(t.Context(), Direct{Open: func(_ context.Context, link string) error {
		resp, err := http.Get(redirectFor(t, link))
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		equal(t, "Referrer-Policy", resp.Header.Get("Referrer-Policy"), "no-referrer")
		return nil
	}}, readOrders))(t)
	if used := s.sent[0].form.Get("redirect_uri"); used == published || !strings.HasPrefix(used, "http://127.0.0.1:") {
		t.Errorf("redirect_uri = %s", used)
	}
}

type everywhere struct{ net.Listener }

func (everywhere) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 8123} }

func TestAListenerBeyondLoopbackIsRefused(t *testing.T) {
	_, err := script(t).SignIn(t.Context(), Direct{
		Open:   func(context.Context, string) error { return errors.New("opened") },
		Listen: func(context.Context, string, string) (net.Listener, error) { return everywhere{memnet.Listen()}, nil },
	}, readOrders)
	wantError(t, err, nil, "other machines")
}

func FuzzAnEndpointsQueryCannotReplaceAParameter(f *testing.F) {
	f.Add("tenant=1&%73tate=theirs&state#state=x", "a b&state=c")
	f.Fuzz(func(t *testing.T, query, state string) {
		endpoint, err := guard.ParseHTTPS(issuerURL + "authorize?" + query)
		if err != nil {
			return
		}
		link := must(url.Parse(withParams(endpoint, url.Values{"state": {state}})))(t)
		if got := link.Query()["state"]; len(got) != 1 || got[0] != state || link.Host != endpoint.Host {
			t.Errorf("got %s", link)
		}
	})
}
