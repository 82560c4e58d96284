package signin_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// These tests run against the test Company, and fail on any violation that it records.

var readOrders = signin.Request{Scopes: []string{"orders:read"}}

func start(t *testing.T, opts poppytest.Options) (*poppytest.Company, *signin.Client) {
	t.Helper()
	opts.InMemory = true
	shop := poppytest.Start(t, &opts)
	client, err := connect(t.Context(), shop)
	if err != nil {
		t.Fatal(err)
	}
	return shop, client
}

type signInFunc func(context.Context, *poppytest.Company, *signin.Client, signin.Request) (*signin.Grant, error)

func byRedirect(ctx context.Context, shop *poppytest.Company, c *signin.Client, req signin.Request) (*signin.Grant, error) {
	p, err := c.StartDirect(ctx, callbackURL, "", req)
	if err != nil {
		return nil, err
	}
	callback, err := poppytest.Person{Company: shop}.Callback(ctx, p.URL())
	if err != nil {
		return nil, err
	}
	if p, err = signin.ImportPending(p.Export()); err != nil {
		return nil, err
	}
	return c.FinishDirect(ctx, p, callback.Query())
}

func byDevice(ctx context.Context, shop *poppytest.Company, c *signin.Client, req signin.Request) (*signin.Grant, error) {
	return c.SignIn(ctx, signin.Device{Show: func(ctx context.Context, p signin.DevicePrompt) error {
		time.AfterFunc(20500*time.Millisecond, func() { _ = shop.ConsentDevice(ctx, p.ShortURL, p.UserCode) })
		return nil
	}}, req)
}

func byCredentials(ctx context.Context, _ *poppytest.Company, c *signin.Client, req signin.Request) (*signin.Grant, error) {
	return c.SignIn(ctx, signin.Mediated{
		Credentials: func(context.Context, signin.CredentialPrompt) (map[string]session.Secret, error) {
			return map[string]session.Secret{"email": session.NewSecret(poppytest.Bob.Email), "password": session.NewSecret(poppytest.Bob.Password)}, nil
		},
		Code: func(_ context.Context, p signin.CodePrompt) (session.Secret, error) {
			if p.Attempt == 1 {
				return session.NewSecret("00000000"), nil
			}
			return session.NewSecret(poppytest.Bob.OneTimeCode), nil
		},
	}, req)
}

func forEachFlow(t *testing.T, test func(*testing.T, signInFunc)) {
	t.Helper()
	for name, flow := range map[string]signInFunc{"direct": byRedirect, "device": byDevice, "mediated": byCredentials} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, flow) }) })
	}
}

func TestEveryFlowSignsInRefreshesAndRevokesAtEveryKindOfIssuer(t *testing.T) {
	for name, opts := range map[string]poppytest.Options{
		"ordinary":       {},
		"version 0.4":    {Version: "0.4"},
		"demanding":      {Issuer: poppytest.IssuerOptions{PAR: poppytest.PARRequired, DPoP: poppytest.DPoPNonces}},
		"plain":          {HTTP1: true, Issuer: poppytest.IssuerOptions{PAR: poppytest.PAROff, DPoP: poppytest.DPoPOff, NoRotation: true}},
		"bearer tokens":  {Issuer: poppytest.IssuerOptions{BearerTokens: true}},
		"stock settings": {Issuer: poppytest.IssuerOptions{URL: "https://id.platform.example/t1/", NeedOfflineAccess: true, StrictClientMetadata: true}},
	} {
		t.Run(name, func(t *testing.T) {
			forEachFlow(t, func(t *testing.T, signIn signInFunc) {
				shop, client := start(t, opts)
				g, err := signIn(t.Context(), shop, client, readOrders)
				for _, req := range []signin.RefreshRequest{{}, {Scopes: readOrders.Scopes}, {}} {
					if err != nil {
						t.Fatal(err)
					}
					shop.RotateNonces()
					g, err = client.Refresh(t.Context(), g, req)
				}
				if err != nil {
					t.Fatal(err)
				}
				wantDPoP := opts.Issuer.DPoP != poppytest.DPoPOff && !opts.Issuer.BearerTokens
				if !slices.Equal(g.Scopes, readOrders.Scopes) || g.Token.Access.IsDPoP() != wantDPoP || len(shop.Grants()) != 1 {
					t.Errorf("got %+v, and the Company has %+v", g, shop.Grants())
				}
				if err := client.Revoke(t.Context(), g.RefreshToken); err != nil || len(shop.Grants()) != 0 {
					t.Errorf("after revoking: %v, %+v", err, shop.Grants())
				}
			})
		})
	}
}

func TestAnIssuerThatNeedsOfflineAccessGivesNoRefreshTokenWithoutIt(t *testing.T) {
	shop, client := start(t, poppytest.Options{Issuer: poppytest.IssuerOptions{NeedOfflineAccess: true}})
	_, err := byRedirect(t.Context(), shop, client, signin.Request{Scopes: readOrders.Scopes, NoOfflineAccess: true})
	if !errors.Is(err, signin.ErrNoRefreshToken) {
		t.Errorf("got %v", err)
	}
}

func TestAnIssuerOfRegisteredAgentsOnlyRefusesEveryFlow(t *testing.T) {
	forEachFlow(t, func(t *testing.T, signIn signInFunc) {
		shop, client := start(t, poppytest.Options{Issuer: poppytest.IssuerOptions{RefuseAgents: true}})
		_, err := signIn(t.Context(), shop, client, readOrders)
		if posts := len(shop.RequestsTo("POST", "*")); !errors.Is(err, signin.ErrAgentRefused) || posts != 1 {
			t.Errorf("got %v after %d requests", err, posts)
		}
	})
}

func TestAServiceThatTheGrantLacksNeedsASignInThatNamesIt(t *testing.T) {
	shop, client := start(t, poppytest.Options{APIResource: true, Issuer: poppytest.IssuerOptions{OneResource: true}})
	ctx, api := t.Context(), shop.APIURL("")
	g, err := byRedirect(ctx, shop, client, readOrders)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := client.Refresh(ctx, g, signin.RefreshRequest{Resource: api}); !errors.Is(err, signin.ErrInvalidTarget) {
		t.Errorf("got %v", err)
	}
	if _, err := client.Refresh(ctx, g, signin.RefreshRequest{}); err != nil {
		t.Errorf("the grant did not survive: %v", err)
	}
	g, err = byRedirect(ctx, shop, client, signin.Request{Scopes: readOrders.Scopes, Resources: []string{api}})
	if err != nil || g.Token.Resource != api {
		t.Errorf("got %+v, %v", g, err)
	}
}

func TestDeviceSignInOutlastsFaultsOnTheWire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shop, client := start(t, poppytest.Options{Issuer: poppytest.IssuerOptions{DPoP: poppytest.DPoPNonces}})
		for _, kind := range []poppytest.FaultKind{poppytest.HangUp, poppytest.RateLimit, poppytest.LoseAnswer, poppytest.Unavailable} {
			shop.Inject(poppytest.Fault{Kind: kind, Path: "*/token", Duration: 3 * time.Second})
		}
		if _, err := byDevice(t.Context(), shop, client, readOrders); err != nil {
			t.Error(err)
		}
	})
}

func TestFailuresAtTheTokenEndpointLeakNothing(t *testing.T) {
	for kind, phrase := range map[poppytest.FaultKind]string{poppytest.Redirect: "redirect", poppytest.ClockSkew: "clock"} {
		forEachFlow(t, func(t *testing.T, signIn signInFunc) {
			shop, client := start(t, poppytest.Options{})
			shop.Inject(poppytest.Fault{Kind: kind, Path: "*/token", Duration: time.Hour})
			_, err := signIn(t.Context(), shop, client, readOrders)
			text := fmt.Sprintf("%v %#v", err, err)
			if !strings.Contains(text, phrase) || slices.ContainsFunc(shop.Secrets(), func(s string) bool { return strings.Contains(text, s) }) {
				t.Errorf("got %s", text)
			}
		})
	}
}

func TestSignIn_IssuerDemandsAResource(t *testing.T) {
	forEachFlow(t, func(t *testing.T, signIn signInFunc) {
		shop, client := start(t, poppytest.Options{APIResource: true, Issuer: poppytest.IssuerOptions{NeedResource: true}})
		for fallback, want := range map[string]string{"": "https://shop.example", shop.APIURL(""): shop.APIURL("")} {
			g, err := signIn(t.Context(), shop, client, signin.Request{Scopes: readOrders.Scopes, FallbackResource: fallback})
			if err != nil || !slices.Equal(g.Resources, []string{want}) || g.Token.Resource != fallback {
				t.Fatalf("falling back on %q gave %+v, %v", fallback, g, err)
			}
			if _, err := client.Refresh(t.Context(), g, signin.RefreshRequest{Resource: fallback}); err != nil {
				t.Error(err)
			}
		}
		_, err := signIn(t.Context(), shop, client, signin.Request{Scopes: readOrders.Scopes, FallbackResource: "https://unknown.example"})
		if !errors.Is(err, signin.ErrInvalidTarget) || strings.Contains(err.Error(), "Request.") {
			t.Errorf("an unknown resource gave %v", err)
		}
	})
}

func TestDirect_BrowserGoesOnWhenAResourceIsDemanded(t *testing.T) {
	shop, client := start(t, poppytest.Options{Issuer: poppytest.IssuerOptions{NeedResource: true, PAR: poppytest.PAROff}})
	opened := 0
	direct := signin.Direct{Open: func(ctx context.Context, link string) error {
		opened++
		return shop.Consent(ctx, link)
	}}
	g, err := client.SignIn(t.Context(), direct, readOrders)
	if err != nil || opened != 1 || !slices.Equal(g.Resources, []string{"https://shop.example"}) {
		t.Fatalf("got %+v, %v, after %d links", g, err, opened)
	}
	_, err = client.SignIn(t.Context(), direct, signin.Request{Scopes: readOrders.Scopes, FallbackResource: "https://unknown.example"})
	if asked := len(shop.RequestsTo("GET", "/authorize")); !errors.Is(err, signin.ErrInvalidTarget) || asked != 4 {
		t.Errorf("an unknown resource gave %v, after %d requests in all", err, asked)
	}
}

func TestRefresh_NarrowedKeepsOfflineAccess(t *testing.T) {
	forEachFlow(t, func(t *testing.T, signIn signInFunc) {
		shop, client := start(t, poppytest.Options{Issuer: poppytest.IssuerOptions{NeedOfflineAccess: true}})
		g, err := signIn(t.Context(), shop, client, signin.Request{Scopes: []string{"orders:read", "orders:write"}})
		for range 2 {
			if err == nil {
				g, err = client.Refresh(t.Context(), g, signin.RefreshRequest{Scopes: readOrders.Scopes})
			}
			if err != nil {
				t.Fatal(err)
			}
			requests := shop.RequestsTo("POST", "/token")
			form, _ := url.ParseQuery(string(requests[len(requests)-1].Body))
			if form.Get("scope") != "orders:read offline_access" || !slices.Equal(g.Token.Scopes, readOrders.Scopes) || len(g.Scopes) != 2 {
				t.Errorf("it sent %q, and holds %v with a token for %v", form.Get("scope"), g.Scopes, g.Token.Scopes)
			}
		}
	})
}
