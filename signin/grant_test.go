package signin

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/session"
)

func TestTokenResponsesAreReadAsIssuersSendThem(t *testing.T) {
	const both = `"access_token":"` + accessToken + `","refresh_token":"` + newRefresh + `"`
	for _, tc := range []struct {
		body, contentType, wantType string
		wantLife                    time.Duration
	}{
		{`{` + both + `,"token_type":"dpop","expires_in":"600"}`, "application/json", "DPoP", 10 * time.Minute},
		{`{` + both + `,"token_type":"bearer","expires_in":599.5}`, "text/plain", "Bearer", 10 * time.Minute},
		{"\ufeff{" + both + `,"expires_in":null,"error":null,"id_token":{}}`, "", "Bearer", 5 * time.Minute},
		{`{` + both + `,"token_type":"DPOP"}`, "application/json", "DPoP", 5 * time.Minute},
		{`{` + both + `,"expires_in":-1,"Access_Token":"other"}`, "application/json", "Bearer", 5 * time.Minute},
		{`{` + both + `,"expires_in":"NaN"}`, "application/json", "Bearer", 5 * time.Minute},
		{`{` + both + `,"expires_in":99999999999999999999}`, "application/json", "Bearer", 24 * time.Hour},
		{`{` + both + `,"expires_in":1e999}`, "application/json", "Bearer", 24 * time.Hour},
	} {
		synctest.Test(t, func(t *testing.T) {
			g := must(script(t, answers(200, tc.body, "Content-Type", tc.contentType)).direct(readOrders))(t)
			equal(t, tc.body+": type", g.Token.Access.Type(), tc.wantType)
			equal(t, tc.body+": life", time.Until(g.Token.ExpiresAt), tc.wantLife)
			equal(t, "access token", g.Token.Access.Value().Reveal(), accessToken)
			equal(t, "refresh token", g.RefreshToken.Reveal(), newRefresh)
			equal(t, "issuer", g.Issuer, issuerURL)
		})
	}
}

func TestUnusableTokenResponsesAreRefused(t *testing.T) {
	for body, phrase := range map[string]string{
		`{"access_token":"a","access_token":"b","refresh_token":"r"}`: "well-formed JSON",
		`<!doctype html>`:                        "well-formed JSON",
		`null`:                                   "well-formed JSON",
		``:                                       "well-formed JSON",
		`{"refresh_token":"r"}`:                  "no usable access token",
		`{"access_token":7,"refresh_token":"r"}`: "no usable access token",
		`{"access_token":"a\r\nX: y","refresh_token":"r"}`:             "fits in a header",
		`{"access_token":"a","token_type":"mac","refresh_token":"r"}`:  "not a Bearer or DPoP",
		`{"access_token":"a","token_type":"DPoP","refresh_token":"r"}`: "sent no proof",
	} {
		_, err := script(t, ok(body)).direct(Request{Scopes: readOrders.Scopes, NoDPoP: true})
		wantError(t, err, nil, phrase)
	}
}

func TestGrantedScopesAreNeverMoreThanAsked(t *testing.T) {
	for scope, want := range map[string]string{
		`null`:                       "a b",
		`"b"`:                        "b",
		`"b  a"`:                     "a b",
		`"a admin b offline_access"`: "a b",
		`["a","c"]`:                  "a",
		`""`:                         "",
		`"offline_access"`:           "",
		`"admin"`:                    "",
		`7`:                          "",
	} {
		s := script(t, tokensWith(`"scope":`+scope))
		s.Company.Issuer.Scopes = []string{offlineAccess}
		g, err := s.direct(Request{Scopes: []string{"a", "b"}})
		if want == "" {
			wantError(t, err, ErrDenied, "none of the scopes")
			continue
		}
		equal(t, scope, joined(must(g, err)(t).Scopes), want)
		equal(t, scope+" of the token", joined(g.Token.Scopes), want)
	}
}

func TestOfflineAccessIsAskedForWhereListed(t *testing.T) {
	for _, tc := range []struct {
		listed bool
		req    Request
		want   string
	}{
		{true, readOrders, "orders:read offline_access"},
		{false, readOrders, "orders:read"},
		{true, Request{Scopes: readOrders.Scopes, NoOfflineAccess: true}, "orders:read"},
		{false, Request{Scopes: []string{"offline_access", " orders:read orders:read"}}, "orders:read offline_access"},
	} {
		s := script(t, deviceAnswer(nil), ok(tokens))
		if tc.listed {
			s.Company.Issuer.Scopes = []string{"orders:read", offlineAccess}
		}
		p := must(s.StartDirect(t.Context(), hostedRedirect, "", tc.req))(t)
		equal(t, "Direct scope", queryOf(t, p.URL()).Get("scope"), tc.want)
		must(s.StartDevice(t.Context(), tc.req))(t)
		equal(t, "Device scope", s.sent[0].form.Get("scope"), tc.want)
		equal(t, "granted", joined(must(s.direct(tc.req))(t).Scopes), "orders:read")
	}
}

func TestASignInWithoutARefreshTokenHasItsOwnError(t *testing.T) {
	_, err := script(t, ok(`{"access_token":"a","token_type":"Bearer"}`)).direct(readOrders)
	wantError(t, err, ErrNoRefreshToken, "offline_access")
}

func TestBadRequestsAreRefusedBeforeAnythingIsSent(t *testing.T) {
	for phrase, req := range map[string]Request{
		"Request.Scopes":      {},
		"names no access":     {Scopes: []string{" ", offlineAccess}},
		"RFC 6749":            {Scopes: []string{"a\x00b"}},
		"not an absolute URI": {Scopes: []string{"a"}, Resources: []string{"/mcp"}},
	} {
		wantError(t, errorOf(script(t).StartDevice(t.Context(), req)), nil, phrase)
	}
}

func TestResourcesAreNamedOnlyWhenTheCallerNamesThem(t *testing.T) {
	const api, mcp, home = "https://api.shop.example", "https://mcp.shop.example/v1", "https://shop.example"
	for _, tc := range []struct {
		resources        []string
		resource, scopes string
	}{{nil, "", "a"}, {[]string{mcp}, mcp, "a"}, {[]string{mcp, api}, mcp, "a b"}, {[]string{mcp, home}, "", "a"}} {
		s := script(t, deviceAnswer(nil), tokensWith(`"scope":"a"`))
		req := Request{Scopes: []string{"a", "b"}, Resources: tc.resources}
		must(s.StartDevice(t.Context(), req))(t)
		equal(t, "at the device endpoint", joined(s.sent[0].form["resource"]), joined(tc.resources))
		p := must(s.StartDirect(t.Context(), hostedRedirect, "s", req))(t)
		equal(t, "in the link", joined(queryOf(t, p.URL())["resource"]), joined(tc.resources))
		g := must(s.FinishDirect(t.Context(), p, approval("s")))(t)
		equal(t, "at the token endpoint", joined(s.sent[1].form["resource"]), tc.resource)
		equal(t, "Token.Resource", g.Token.Resource, tc.resource)
		equal(t, "Grant.Scopes", joined(g.Scopes), tc.scopes)
	}
}

func TestRefreshRotatesTheTokenAndKeepsTheKey(t *testing.T) {
	s := script(t, ok(tokens), ok(`{"access_token":"a"}`))
	first := s.grant()
	second := must(s.Refresh(t.Context(), first, RefreshRequest{}))(t)
	third := must(s.Refresh(t.Context(), second, RefreshRequest{}))(t)
	equal(t, "the old Grant's token", first.RefreshToken.Reveal(), oldRefresh)
	equal(t, "grant_type", s.sent[0].form.Get("grant_type"), "refresh_token")
	equal(t, "sent first", s.sent[0].form.Get("refresh_token"), oldRefresh)
	equal(t, "sent second", s.sent[1].form.Get("refresh_token"), newRefresh)
	equal(t, "kept when none comes back", third.RefreshToken.Reveal(), newRefresh)
	equal(t, "proof key", proofKey(t, s.sent[1]), proofKey(t, s.sent[0]))
	equal(t, "scope or resource sent", s.sent[0].form.Has("scope") || s.sent[0].form.Has("resource"), false)
	equal(t, "scopes", joined(third.Token.Scopes), "orders:read orders:write")
}

func TestOnlyAFullDefaultTokenShrinksTheGrant(t *testing.T) {
	const mcp = "https://mcp.shop.example/v1"
	for _, tc := range []struct {
		req             RefreshRequest
		sentScope, want string
	}{
		{RefreshRequest{Resource: mcp}, "", "orders:read orders:write"},
		{RefreshRequest{Resource: mcp, Scopes: []string{"orders:read"}}, "orders:read offline_access", "orders:read orders:write"},
		{RefreshRequest{Scopes: []string{"orders:read"}}, "orders:read offline_access", "orders:read orders:write"},
		{RefreshRequest{}, "", "orders:read"},
	} {
		s := script(t, tokensWith(`"scope":"orders:read admin"`))
		g := s.grant()
		g.OfflineAccess = true
		next := must(s.Refresh(t.Context(), g, tc.req))(t)
		equal(t, "scope sent", s.sent[0].form.Get("scope"), tc.sentScope)
		equal(t, "resource sent", s.sent[0].form.Get("resource"), tc.req.Resource)
		equal(t, "Token.Resource", next.Token.Resource, tc.req.Resource)
		equal(t, "Token.Scopes", joined(next.Token.Scopes), "orders:read")
		equal(t, "Grant.Scopes", joined(next.Scopes), tc.want)
	}
}

func TestARotatedTokenSurvivesAnOtherwiseUnusableAnswer(t *testing.T) {
	const rotated = `{"refresh_token":"` + newRefresh + `"`
	for body, kept := range map[string]bool{
		rotated + `}`: true,
		rotated + `,"access_token":"a","token_type":"mac"}`:      true,
		rotated + `,"access_token":"a","scope":"a","scope":"b"}`: true,
		rotated + `,"access_tok`:                                 true,
		rotated + `,"pad":"` + strings.Repeat("x", 1<<20) + `"}`: true,
		rotated + `,"refresh_token":"other","access_token":"a"}`: false,
		`{"access_token":"a","token_type":"mac"}`:                false,
	} {
		s := script(t, ok(body))
		g := s.grant()
		next, err := s.Refresh(t.Context(), g, RefreshRequest{})
		wantError(t, err, nil)
		if kept != (next != nil) || kept && (next.RefreshToken.Reveal() != newRefresh || next.Token != nil || next.DPoPKey != g.DPoPKey) {
			t.Errorf("%.70s: got %+v, want kept %v", body, next, kept)
		}
	}
}

func TestOnlyInvalidGrantEndsAGrant(t *testing.T) {
	wantError(t, calls()["refresh"](script(t, refuses("invalid_grant"))), ErrInvalidGrant, "sign in again")
	for _, r := range []reply{refuses("invalid_target"), answers(503, `{"error":"invalid_grant"}`), answers(401, "no"), fails(http.ErrHandlerTimeout)} {
		s := script(t, r)
		if err := calls()["refresh"](s); err == nil || errors.Is(err, ErrInvalidGrant) {
			t.Errorf("got %v", err)
		}
		s.wantRequests(1)
	}
}

func TestRefreshSendsNothingThatCannotSucceed(t *testing.T) {
	s := script(t)
	foreign := s.grant()
	foreign.Issuer = strings.TrimSuffix(issuerURL, "/")
	for kind, err := range map[error]error{
		ErrMismatch:       errorOf(s.Refresh(t.Context(), foreign, RefreshRequest{})),
		ErrNoRefreshToken: errorOf(s.Refresh(t.Context(), nil, RefreshRequest{})),
		ErrInvalidScope:   errorOf(s.Refresh(t.Context(), s.grant(), RefreshRequest{Scopes: []string{"admin"}})),
	} {
		wantError(t, err, kind)
		equal(t, "NotSent", guard.NotSent(err), true)
	}
}

func TestHeldTokensStillWorkWhereSignInIsDisabled(t *testing.T) {
	s := script(t, ok(tokens), ok(""))
	s.Company.SignInDisabled = true
	g := must(s.Refresh(t.Context(), s.grant(), RefreshRequest{}))(t)
	if err := s.Revoke(t.Context(), g.RefreshToken); err != nil {
		t.Fatal(err)
	}
}

func TestRevokePostsTheTokenWithItsHint(t *testing.T) {
	s := script(t, ok(""), answers(503, "busy", "Retry-After", "9"))
	if err := s.Revoke(t.Context(), session.NewSecret(oldRefresh)); err != nil {
		t.Fatal(err)
	}
	r := s.sent[0]
	equal(t, "request", r.url.Path+" "+r.form.Get("token")+" "+r.form.Get("token_type_hint"), "/revoke "+oldRefresh+" refresh_token")
	err := s.Revoke(t.Context(), session.NewSecret(oldRefresh))
	wantError(t, err, nil, "try again later", "503")
	e, _ := errors.AsType[*Error](err)
	equal(t, "RetryAfter", e.RetryAfter, 9*time.Second)
	wantError(t, s.Revoke(t.Context(), session.Secret{}), ErrNoRefreshToken)
}

func FuzzAnswer(f *testing.F) {
	for _, seed := range []string{tokens, codeNeeded, `{"expires_in":"1e9","scope":["a"],"interval":0.1}`, `{"refresh_token":"r",`, "\xff\xfe{\x00}\x00"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		a := newAnswer(http.StatusOK, nil, body)
		if life := a.seconds("expires_in", time.Minute, time.Hour); life < time.Second || life > time.Hour {
			t.Errorf("lifetime %v", life)
		}
		if a.malformed == nil && a.refreshToken() != a.text("refresh_token") {
			t.Error("the two readings of refresh_token differ")
		}
		must(a.response(time.Minute, time.Hour))(t)
	})
}

func TestSignIn_OnlyOfflineAccessIsADecline(t *testing.T) {
	s := script(t, tokensWith(`"scope":"offline_access"`))
	s.Company.Issuer.Scopes = []string{"orders:read", offlineAccess}
	wantError(t, errorOf(s.direct(readOrders)), ErrDenied, "none of the scopes")
}
