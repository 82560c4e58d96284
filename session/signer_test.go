package session_test

import (
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/session"
)

// The example of RFC 9449 §7.1.
const (
	rfcToken     = "Kz~8mXK1EalYznwH-LC-1fBAo.4Ljp~zsPE_NeO.gxU"
	rfcTokenHash = "fUHyO2r2Z3DZ53EsNrWBb0xWXoaNy59IiKCAqksmQEo"
)

func nonceHeader(value string) http.Header {
	header := http.Header{}
	header.Set("DPoP-Nonce", value)
	return header
}

func TestSessionJWTHasExactlyTheClaimsOfTheSpecification(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		id, claims := newIdentity(newP256()), fullClaims()
		claims.AgentID = "a\"\\\n<é>"
		signer := must(must(id.Delegate(t.Context(), `u","x":"`, nil)).Signer(claims))
		req := must(http.NewRequest(http.MethodPost, "https://api.shop.example/cart?q=1#top", nil))
		check(t, signer.Sign(req, newToken("bearer", rfcToken)))

		got, _ := verifySession(t, req, id)
		want := object{
			"iss": clientID, "aud": issuer, "sid": claims.SID, "sub": `u","x":"`, "agent_id": claims.AgentID,
			"htm": "POST", "htu": "https://api.shop.example/cart", "ath": rfcTokenHash, "iat": float64(time.Now().Unix()), "jti": got["jti"],
		}
		if !reflect.DeepEqual(got, want) || len(got["jti"].(string)) < 22 {
			t.Errorf("got  %v\nwant %v", got, want)
		}
		// Adding to one header must not reach into the next.
		req.Header.Add("Poppy-Session", "x")
		req.Header.Add("Poppy-Version", "x")
		req.Header.Add("Poppy-Extensions", "x")
		for name, want := range map[string]string{"Poppy-Version": "1.0", "Poppy-Extensions": claims.Extensions, "Authorization": "Bearer " + rfcToken} {
			if got := req.Header.Get(name); got != want {
				t.Errorf("%s: %q, want %q", name, got, want)
			}
		}
	})
}

func TestASignedOutRequestHasNoTokenHashAndNoUndeclaredHeader(t *testing.T) {
	id := newIdentity(newP256())
	signer := must(must(id.Delegate(t.Context(), "u", nil)).Signer(session.Claims{Audience: issuer, SID: "s"}))
	req := get("https://shop.example/")
	req.Header.Set("Poppy-Extensions", `"left-over";v="1"`)
	check(t, signer.Sign(req, nil))
	claims, _ := verifySession(t, req, id)
	if got := slices.Sorted(maps.Keys(claims)); strings.Join(got, " ") != "aud htm htu iat iss jti sid sub" || len(req.Header) != 2 {
		t.Errorf("claims %v, headers %v", got, slices.Collect(maps.Keys(req.Header)))
	}
}

func TestEachAttemptGetsANewSessionJWTAndProof(t *testing.T) {
	signer, key, req := newSigner(t, newIdentity(newP256())), must(session.NewDPoPKey()), get("https://shop.example/")
	seen := map[any]bool{}
	for range 10 {
		check(t, signer.Sign(req, nil))
		check(t, key.Sign(req, nil))
		seen[part(req.Header.Get("Poppy-Session"), 1)["jti"]] = true
		seen[part(req.Header.Get("DPoP"), 1)["jti"]] = true
	}
	if len(seen) != 20 || len(req.Header.Values("Poppy-Session")) != 1 {
		t.Errorf("%d distinct jti of 20", len(seen))
	}
}

func TestHTUIsTheURLAsTheServerSeesIt(t *testing.T) {
	signer, key := newSigner(t, newIdentity(newP256())), must(session.NewDPoPKey())
	for given, want := range map[string]string{
		"https://shop.example":                "https://shop.example/",
		"https://shop.example?q=1#f":          "https://shop.example/",
		"HTTPS://Shop.EXAMPLE:443/Cart":       "https://shop.example/Cart",
		"https://shop.example:/a":             "https://shop.example/a",
		"https://shop.example:8443/a":         "https://shop.example:8443/a",
		"https://user:pw@shop.example/a":      "https://shop.example/a",
		"https://shop.example/a%2Fb/c%3f":     "https://shop.example/a%2Fb/c%3f",
		`https://shop.example/a b/"é"\`:       "https://shop.example/a%20b/%22%C3%A9%22%5C",
		"https://bücher.example/":             "https://xn--bcher-kva.example/",
		"https://[2001:DB8::443]:443//a/./b/": "https://[2001:db8::443]//a/./b/",
	} {
		req := get(given)
		check(t, signer.Sign(req, nil))
		check(t, key.Sign(req, nil))
		for _, header := range []string{"Poppy-Session", "DPoP"} {
			if got := part(req.Header.Get(header), 1)["htu"]; got != want {
				t.Errorf("%s for %s: htu %q, want %q", header, given, got, want)
			}
		}
	}
}

func TestHTUMatchesWhatARealServerReceives(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		path, _, _ := strings.Cut(r.RequestURI, "?")
		if claims := part(r.Header.Get("Poppy-Session"), 1); claims["htu"] != "https://"+r.Host+path || claims["htm"] != r.Method {
			t.Errorf("%v for %s %s%s", claims, r.Method, r.Host, path)
		}
	}))
	defer server.Close()
	signer := newSigner(t, newIdentity(newP256()))
	for _, path := range []string{"", "?q", "/a b/é", "/a%2fb", "/a;b=[c]/{d}|", "//x"} {
		req := &http.Request{URL: must(url.Parse(server.URL + path)), Host: "bücher.example"}
		check(t, signer.Sign(req, nil))
		check(t, must(server.Client().Do(req)).Body.Close())
	}
}

func TestARequestWithoutAnHTTPSURLIsNotSigned(t *testing.T) {
	signer, key := newSigner(t, newIdentity(newP256())), must(session.NewDPoPKey())
	for _, u := range []*url.URL{nil, {Path: "/a"}, {Scheme: "http", Host: "shop.example"}, {Scheme: "https", Host: "a", Opaque: "//b/c"}, {Scheme: "https", Host: "a", Path: "b"}} {
		req := &http.Request{URL: u}
		wantError(t, signer.Sign(req, nil), "cannot sign")
		wantError(t, key.Sign(req, nil), "cannot sign")
		if req.Header != nil {
			t.Errorf("%v was changed", u)
		}
	}
}

func TestAnExpiredDelegationSignsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		delegation := must(newIdentity(newP256()).Delegate(t.Context(), "u", nil))
		signer := must(delegation.Signer(fullClaims()))
		time.Sleep(time.Until(delegation.ExpiresAt()) - time.Second)
		check(t, signer.Sign(get("https://shop.example/"), nil))
		time.Sleep(time.Second)
		req := get("https://shop.example/")
		if err := signer.Sign(req, newToken("Bearer", "t")); !errors.Is(err, session.ErrDelegationExpired) || len(req.Header) != 0 {
			t.Errorf("got %v, and %d headers", err, len(req.Header))
		}
	})
}

func TestBadSessionClaimsAreNamed(t *testing.T) {
	delegation := must(newIdentity(newP256()).Delegate(t.Context(), "u", nil))
	for claims, want := range map[session.Claims]string{
		{SID: "s"}:                     "Audience",
		{Audience: issuer}:             "SID",
		{Audience: issuer, SID: "a b"}: "SID",
		{Audience: issuer, SID: strings.Repeat("s", 257)}:    "SID",
		{Audience: issuer, SID: "s", AgentID: "\xff"}:        "AgentID",
		{Audience: issuer, SID: "s", Version: "1.0\r\nX: y"}: "Version",
		{Audience: issuer, SID: "s", Extensions: "a\n"}:      "Extensions",
	} {
		_, err := delegation.Signer(claims)
		wantError(t, err, want)
	}
}

func TestIDsAreRandomAndInTheIDAlphabet(t *testing.T) {
	a, b := session.NewID(), session.NewID()
	if a == b || !regexp.MustCompile(`^[A-Za-z0-9_-]{26,256}$`).MatchString(a) {
		t.Errorf("got %q and %q", a, b)
	}
}

func TestEqualSetsOfExtensionsGiveOneHeader(t *testing.T) {
	a, b := discovery.Extension{Name: "links", Version: "1"}, discovery.Extension{Name: `shop.example/"x"`, Version: "2"}
	given := []discovery.Extension{b, a, b}
	if got := must(session.FormatExtensions(given)); got != `"links";v="1", "shop.example/\"x\"";v="2"` || given[0] != b {
		t.Errorf("got %s, and the input is %v", got, given)
	}
	if got := must(session.FormatExtensions(nil)); got != "" {
		t.Errorf("no extensions gave %q", got)
	}
	for bad, want := range map[discovery.Extension]string{
		{Name: "links", Version: "2"}: "choose one",
		{Name: "x"}:                   "a version",
		{Name: "é\n", Version: "1"}:   "printable ASCII",
	} {
		_, err := session.FormatExtensions([]discovery.Extension{a, bad})
		wantError(t, err, want)
	}
}

func TestTokenTypeIsNormalised(t *testing.T) {
	for given, want := range map[string]string{"bearer": "Bearer", "BEARER": "Bearer", "dpop": "DPoP", " DPoP ": "DPoP"} {
		if token := newToken(given, "a|b=="); token.Type() != want || token.IsDPoP() != (want == "DPoP") || token.Value().Reveal() != "a|b==" {
			t.Errorf("%q gave %v", given, token)
		}
	}
}

func TestATokenThatCannotBeSentIsRefusedWithoutBeingShown(t *testing.T) {
	for _, c := range [][2]string{{"", "planted"}, {"planted", "Bearer"}, {"Bearer", ""}, {"Bearer", "planted\r\nX: y"}, {"Bearer", "planted x"}, {"DPoP", "plantedé"}} {
		if _, err := session.NewAccessToken(c[0], session.NewSecret(c[1])); err == nil || strings.Contains(err.Error(), "planted") {
			t.Errorf("%q: %v", c, err)
		}
	}
}

func TestProofHasExactlyTheClaimsOfRFC9449(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key := must(session.ImportDPoPKey(must(session.NewDPoPKey()).Export()))
		req := get("https://api.shop.example/orders?x=1")
		want := object{"htm": "GET", "htu": "https://api.shop.example/orders", "iat": float64(time.Now().Unix())}
		for _, token := range []*session.AccessToken{nil, newToken("DPoP", rfcToken)} {
			check(t, key.Sign(req, token))
			got := verifyProof(t, req, key)
			want["jti"] = got["jti"]
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got  %v\nwant %v", got, want)
			}
			key.Observe(req.URL, nonceHeader(`n"\1`))
			want["ath"], want["nonce"] = rfcTokenHash, `n"\1`
		}
	})
}

func TestADPoPKeyIsTheSameAfterExport(t *testing.T) {
	key := must(session.NewDPoPKey())
	if must(session.ImportDPoPKey(key.Export())).Thumbprint() != key.Thumbprint() {
		t.Error("the thumbprint changed")
	}
	_, err := session.ImportDPoPKey(session.Secret{})
	wantError(t, err, "not a P-256 private key")
}

func nonceAt(t *testing.T, key *session.DPoPKey, url string) any {
	t.Helper()
	req := get(url)
	check(t, key.Sign(req, nil))
	return part(req.Header.Get("DPoP"), 1)["nonce"]
}

func TestTheNewestNonceIsKeptForEachOriginAndKey(t *testing.T) {
	key, tokenURL := must(session.NewDPoPKey()), get("https://ID.shop.example:443/token").URL
	for _, nonce := range []string{"old", "new", "new"} {
		if !key.Observe(tokenURL, nonceHeader(nonce)) {
			t.Errorf("%q was not reported", nonce)
		}
	}
	for _, header := range []http.Header{nil, nonceHeader(""), nonceHeader("\xff"), nonceHeader(strings.Repeat("n", 4097))} {
		if key.Observe(tokenURL, header) {
			t.Errorf("%.20q was taken", header)
		}
	}
	for url, want := range map[string]any{"https://id.shop.example/par": "new", "https://id.shop.example:8443/": nil, "https://api.shop.example/": nil} {
		if got := nonceAt(t, key, url); got != want {
			t.Errorf("%s: nonce %v, want %v", url, got, want)
		}
	}
	if got := nonceAt(t, must(session.NewDPoPKey()), tokenURL.String()); got != nil {
		t.Errorf("another key sent the nonce %v", got)
	}
}

func TestNoncesAreBounded(t *testing.T) {
	key := must(session.NewDPoPKey())
	origin := func(i int) string { return "https://h" + strconv.Itoa(i) + ".example/" }
	for i := range 17 {
		key.Observe(get(origin(i)).URL, nonceHeader("n"))
	}
	if nonceAt(t, key, origin(0)) != nil || nonceAt(t, key, origin(1)) != "n" || nonceAt(t, key, origin(16)) != "n" {
		t.Error("want all but the oldest of 17 origins")
	}
}

func TestADPoPKeyServesConcurrentRequests(t *testing.T) {
	key := must(session.NewDPoPKey())
	var wg sync.WaitGroup
	for i := range 8 {
		wg.Go(func() {
			req := get("https://h" + strconv.Itoa(i) + ".example/")
			for range 10 {
				nonce := session.NewID()
				key.Observe(req.URL, nonceHeader(nonce))
				if err := key.Sign(req, nil); err != nil || part(req.Header.Get("DPoP"), 1)["nonce"] != nonce {
					t.Errorf("another nonce, or %v", err)
				}
			}
		})
	}
	wg.Wait()
}
