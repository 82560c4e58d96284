package signin

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/guard"

	"github.com/poppygo/poppy-go/session"
)

func forEachCall(t *testing.T, test func(t *testing.T, call func(*scripted) error)) {
	t.Helper()
	for name, call := range calls() {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, call) }) })
	}
}

func TestARefusedAgentIsReportedDistinctlyAndNotRetried(t *testing.T) {
	forEachCall(t, func(t *testing.T, call func(*scripted) error) {
		s := script(t, answers(401, `{"error":"invalid_client"}`, "Date", time.Now().UTC().Format(http.TimeFormat)))
		err := call(s)
		wantError(t, err, ErrAgentRefused, "doesn't accept this agent")
		if strings.Contains(err.Error(), "clock") || errors.Is(err, ErrInvalidGrant) {
			t.Errorf("%q blames something else", err)
		}
		s.wantRequests(1)
	})
}

func TestARefusalSaysWhenOurClockIsOff(t *testing.T) {
	for offset, phrase := range map[time.Duration]string{-7 * time.Minute: "7m0s ahead", time.Hour: "1h0m0s behind"} {
		forEachCall(t, func(t *testing.T, call func(*scripted) error) {
			err := call(script(t, refuses("invalid_client", "Date", time.Now().Add(offset).UTC().Format(http.TimeFormat))))
			wantError(t, err, ErrAgentRefused, "clock", phrase)
			e, _ := errors.AsType[*Error](err)
			equal(t, "ClockSkew", e.ClockSkew, -offset)
		})
	}
}

func TestOAuthErrorsHaveTheirKinds(t *testing.T) {
	for code, kind := range map[string]error{
		"unauthorized_client": ErrFlowRefused, "invalid_grant": ErrInvalidGrant, "invalid_target": ErrInvalidTarget,
		"invalid_scope": ErrInvalidScope, "access_denied": ErrDenied, "expired_token": ErrExpired, "novel_error": nil,
	} {
		for _, status := range []int{400, 200} {
			_, err := script(t, answers(status, `{"error":"`+code+`","error_description":"No\u001b[2J\nway"}`)).direct(readOrders)
			wantError(t, err, kind, code, "No[2J way")
			e, _ := errors.AsType[*Error](err)
			equal(t, "Code", e.Code, code)
			equal(t, "Status", e.Status, status)
		}
	}
}

func TestANonceChallengeGetsANewAssertionAndProof(t *testing.T) {
	s := script(t,
		refuses("use_dpop_nonce", "DPoP-Nonce", "n1"), answers(201, `{"request_uri":"urn:x:1"}`, "DPoP-Nonce", "n2"),
		refuses("use_dpop_nonce", "DPoP-Nonce", "n3"), ok(tokens))
	s.Company.Issuer.PushedAuthorizationEndpoint = issuerURL + "par"
	must(s.direct(readOrders))(t)
	s.wantRequests(4)
	for i, want := range []any{nil, "n1", "n2", "n3"} {
		equal(t, "nonce", jwtPart(t, s.sent[i].header.Get("DPoP"), 1)["nonce"], want)
	}
	if s.sent[0].form.Get("client_assertion") == s.sent[1].form.Get("client_assertion") {
		t.Error("the assertion was sent again")
	}
}

func TestNonceChallengesAreAnsweredABoundedNumberOfTimes(t *testing.T) {
	s := script(t, func(r *http.Request) (*http.Response, error) {
		return refuses("use_dpop_nonce", "DPoP-Nonce", rand.Text())(r)
	})
	wantError(t, calls()["refresh"](s), nil, "nonce")
	s.wantRequests(1 + maxNonceRetries)

	s = script(t, refuses("use_dpop_nonce"))
	wantError(t, calls()["refresh"](s), nil, "nonce")
	s.wantRequests(1)
}

func TestNoRedirectIsFollowedWhateverTheCallersClientAllows(t *testing.T) {
	for _, status := range []int{302, 307, 308} {
		forEachCall(t, func(t *testing.T, call func(*scripted) error) {
			s := script(t, answers(status, "", "Location", "https://other.example/"), ok(tokens))
			s.HTTPClient.CheckRedirect = func(*http.Request, []*http.Request) error { return nil }
			wantError(t, call(s), nil, "redirect")
			s.wantRequests(1)
		})
	}
}

func TestEndpointsThatAreNotHTTPSGetNothing(t *testing.T) {
	for _, endpoint := range []string{"http://id.shop.example/x", "", "https://id.shop.example/%zz"} {
		s := script(t)
		issuer := s.Company.Issuer
		issuer.TokenEndpoint, issuer.RevocationEndpoint = endpoint, endpoint
		for _, name := range []string{"code exchange", "mediated", "refresh", "revocation"} {
			err := calls()[name](s)
			wantError(t, err, nil, "no usable endpoint")
			equal(t, "NotSent", guard.NotSent(err), true)
		}
	}
}

func TestARateLimitCarriesItsWait(t *testing.T) {
	forEachCall(t, func(t *testing.T, call func(*scripted) error) {
		s := script(t, answers(429, "slow down", "Retry-After", "42"))
		limited, _ := errors.AsType[*session.RateLimitError](call(s))
		if limited == nil || *limited != (session.RateLimitError{Company: "shop.example", RetryAfter: 42 * time.Second}) {
			t.Errorf("got %v", limited)
		}
		s.wantRequests(1)
	})
}

func TestAnAnswerPastTheLimitIsRefused(t *testing.T) {
	forEachCall(t, func(t *testing.T, call func(*scripted) error) {
		wantError(t, call(script(t, tokensWith(`"pad":"`+strings.Repeat("x", 1<<20)+`"`))), bounded.ErrTooLarge, "1 MiB", "MaxBytes")
	})
	s := script(t, tokensWith(`"pad":"`+strings.Repeat("x", 1<<20)+`"`))
	s.MaxBytes = 2 << 20
	must(s.direct(readOrders))(t)
}

func TestASilentIssuerTimesOut(t *testing.T) {
	forEachCall(t, func(t *testing.T, call func(*scripted) error) {
		start := time.Now()
		wantError(t, call(script(t, hangs)), context.DeadlineExceeded)
		want := 10 * time.Second
		if name := path.Base(t.Name()); name == "mediated" || name == "code_exchange" {
			want += time.Minute // These can complete a sign-in.
		}
		equal(t, "wait", time.Since(start), want)
	})
}

type closeCounter struct {
	io.Reader
	closed *int
}

func (c closeCounter) Close() error { *c.closed++; return nil }

func TestEveryResponseBodyIsClosed(t *testing.T) {
	forEachCall(t, func(t *testing.T, call func(*scripted) error) {
		closed := 0
		s := script(t, func(*http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusBadRequest, Body: closeCounter{strings.NewReader("{}"), &closed}}, nil
		})
		wantError(t, call(s), nil, "HTTP 400")
		equal(t, "bodies closed", closed, 1)
	})
}

func TestRequestsSayWhatTheyAreFor(t *testing.T) {
	for name, want := range map[string]guard.Purpose{
		"code exchange":        {Name: "sign-in", Section: "§4.2"},
		"pushed request":       {Name: "sign-in", Section: "§4.2"},
		"device authorization": {Name: "sign-in", Section: "§4.3"},
		"mediated":             {Name: "sign-in", Section: "Mediated Sign-In §3"},
		"refresh":              {Name: "refresh", Section: "§4.4"},
		"revocation":           {Name: "revocation", Section: "§4.6"},
	} {
		s := script(t, refuses("invalid_request"))
		wantError(t, calls()[name](s), nil, want.Name+" at shop.example")
		equal(t, name, s.sent[0].purpose, want)
	}
}

func TestTheAssertionAlgorithmComesFromTheIssuersList(t *testing.T) {
	rsaKey, ecKey := must(rsa.GenerateKey(rand.Reader, 2048))(t), must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	for _, tc := range []struct {
		keys           []crypto.Signer
		listed         []string
		mayRefusePS384 bool
		want           string
	}{
		{[]crypto.Signer{ecKey, rsaKey}, []string{"RS256", "PS384"}, false, "PS384"},
		{[]crypto.Signer{rsaKey, ecKey}, []string{"ES256"}, false, "ES256"},
		{[]crypto.Signer{rsaKey, ecKey}, nil, false, "PS384"},
		{[]crypto.Signer{rsaKey, ecKey}, nil, true, "ES256"},
	} {
		s := script(t, ok(tokens))
		s.Identity = identity(t, func(c *session.IdentityConfig) { c.Keys = tc.keys })
		s.Company.Issuer.AssertionAlgorithms, s.Company.Traits.MayRefusePS384 = tc.listed, tc.mayRefusePS384
		must(s.direct(readOrders))(t)
		equal[any](t, "alg", jwtPart(t, s.sent[0].form.Get("client_assertion"), 0)["alg"], tc.want)
	}
}

func TestDPoPIsUsedOnlyWhereTheIssuerTakesES256(t *testing.T) {
	for _, tc := range []struct {
		listed       []string
		noDPoP, want bool
	}{{[]string{"PS256", "ES256"}, false, true}, {[]string{"EdDSA"}, false, false}, {nil, false, false}, {[]string{"ES256"}, true, false}} {
		s := script(t, ok(tokens))
		s.Company.Issuer.DPoPAlgorithms = tc.listed
		g := must(s.direct(Request{Scopes: readOrders.Scopes, NoDPoP: tc.noDPoP}))(t)
		equal(t, "proof sent", s.sent[0].header.Get("DPoP") != "", tc.want)
		equal(t, "key kept", g.DPoPKey != nil, tc.want)
	}
}

type brokenSigner struct{ crypto.Signer }

func (brokenSigner) Sign(io.Reader, []byte, crypto.SignerOpts) ([]byte, error) {
	return nil, io.ErrClosedPipe
}

func TestAFailedRefreshShowsWhetherItWasSent(t *testing.T) {
	var hits atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if hits.Add(1) > 1 {
			panic(http.ErrAbortHandler)
		}
		_, _ = io.WriteString(w, tokens)
	}))
	defer server.Close()
	roots := server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	refresh := func(config guard.Config, change func(*Client)) func() error {
		s := script(t)
		s.Company.Issuer.TokenEndpoint = server.URL
		network := guard.New(config)
		t.Cleanup(network.Close)
		s.HTTPClient = &http.Client{Transport: network}
		change(s.Client)
		return func() error { return calls()["refresh"](s) }
	}
	unchanged := func(*Client) {}

	for name, tc := range map[string]struct {
		refresh func() error
		cause   error
	}{
		"the default client refuses loopback": {refresh(guard.Config{}, func(c *Client) { c.HTTPClient = nil }), guard.ErrAddressRefused},
		"no connection": {refresh(guard.Config{AllowAnyAddress: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
			return nil, io.ErrNoProgress
		}}, unchanged), io.ErrNoProgress},
		"no signature": {refresh(guard.Config{}, func(c *Client) {
			c.Identity = identity(t, func(c *session.IdentityConfig) { c.Keys[0] = brokenSigner{c.Keys[0]} })
		}), io.ErrClosedPipe},
	} {
		err := tc.refresh()
		wantError(t, err, tc.cause)
		equal(t, name+": NotSent", guard.NotSent(err), true)
	}

	reusing := refresh(guard.Config{AllowAnyAddress: true, RootCAs: roots}, unchanged)
	if err := reusing(); err != nil {
		t.Fatal(err)
	}
	err := reusing()
	wantError(t, err, nil, "no complete answer")
	equal(t, "NotSent after a hang-up", guard.NotSent(err), false)
	equal(t, "requests received", hits.Load(), 2)
}

func TestAClientWithoutItsRequiredFieldsSaysSo(t *testing.T) {
	for name, call := range calls() {
		s := script(t)
		s.Identity = nil
		if err := call(s); err == nil || !strings.Contains(err.Error(), "Identity is nil") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAnEndpointsOwnQueryIsSentAsItIs(t *testing.T) {
	s := script(t)
	s.Company.Issuer.TokenEndpoint += "?tenant=1;v=2"
	s.HTTPClient.Transport = reply(func(r *http.Request) (*http.Response, error) {
		equal(t, "query", r.URL.RawQuery, "tenant=1;v=2")
		return ok(tokens)(r)
	})
	must(s.Refresh(t.Context(), s.grant(), RefreshRequest{}))(t)
}

func (r reply) RoundTrip(req *http.Request) (*http.Response, error) { return r(req) }
