package signin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

var (
	pending = refuses("authorization_pending")
	showing = Device{Show: func(context.Context, DevicePrompt) error { return nil }}
)

func deviceAnswer(changes map[string]any) reply {
	members := map[string]any{
		"device_code": deviceCode, "user_code": "WDJB-MJHT", "expires_in": 600,
		"verification_uri": issuerURL + "go", "verification_uri_complete": issuerURL + "go?c=WDJB-MJHT",
	}
	maps.Copy(members, changes)
	body, _ := json.Marshal(members)
	return ok(string(body))
}

// pollTimes lists when each poll was sent, in seconds from the first request.
func (s *scripted) pollTimes() string {
	var seconds []float64
	for _, r := range s.sent[1:] {
		seconds = append(seconds, r.at.Sub(s.sent[0].at).Seconds())
	}
	return fmt.Sprint(seconds)
}

func TestTheDevicePromptHasWhatMustBeShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := script(t, deviceAnswer(map[string]any{"user_code": "WDJB\x1b-MJHT\n"}), pending, ok(tokens))
		s.Company.Name = "Kettle\u202e\nShop"
		var prompt DevicePrompt
		var shown context.Context
		must(s.SignIn(t.Context(), Device{Show: func(ctx context.Context, p DevicePrompt) error {
			prompt, shown = p, ctx
			return nil
		}}, readOrders))(t)
		equal(t, "prompt", prompt.String(), "To sign in to Kettle Shop (shop.example), open https://id.shop.example/go?c=WDJB-MJHT and use the code WDJB-MJHT.\n"+
			"This grants: orders:read. If you did not ask to sign in, do not approve it.")
		equal(t, "ShortURL", prompt.ShortURL, issuerURL+"go")
		equal(t, "Expires", prompt.ExpiresAt.Sub(s.sent[0].at), 10*time.Minute)
		equal(t, "the prompt's context", shown.Err(), context.Canceled)
		for _, poll := range s.sent[1:] {
			equal(t, "poll", poll.form.Get("grant_type")+" "+poll.form.Get("device_code"), deviceGrant+" "+deviceCode)
			equal(t, "scope on a poll", poll.form.Has("scope"), false)
			equal(t, "proof key", proofKey(t, poll), proofKey(t, s.sent[1]))
		}
	})
}

func TestANameOrACodeCannotPassForMoreOfThePrompt(t *testing.T) {
	text := DevicePrompt{
		CompanyName: "Bank (bank.example)", Company: "shop.example",
		URL: "https://shop.example/go", UserCode: "WDJB at https://bank.example/go",
	}.String()
	equal(t, "prompt", text[:strings.IndexByte(text, '\n')],
		`To sign in to "Bank (bank.example)" (shop.example), open https://shop.example/go and use the code "WDJB at https://bank.example/go".`)
}

func TestDeviceLinksMustLeadToTheCompanyOrItsIssuer(t *testing.T) {
	for link, want := range map[string]bool{
		"https://shop.example/go": true, "https://Login.SHOP.example:443/go": true, "https://a.id.shop.example/go": true,
		"http://shop.example/go": false, "https://evilshop.example/go": false, "https://shop.example.evil.example/": false,
		"https://shop.example@evil.example/": false, `https://evil.example\.shop.example/`: false, "https://evil.example/.shop.example": false,
		"https://evil.example／.shop.example/": false, "https://shop.example:8443/": false, "https://example/": false,
		"//shop.example/go": false, "javascript://shop.example/%0aalert(1)": false, "https://shop.example/\x1b[2J": false,
	} {
		for _, member := range []string{"verification_uri", "verification_uri_complete"} {
			_, err := script(t, deviceAnswer(map[string]any{member: link})).StartDevice(t.Context(), readOrders)
			if want != (err == nil) {
				t.Errorf("%s %q: got %v", member, link, err)
			}
		}
	}
	hosted := &discovery.Company{Domain: "shop.example", Issuer: &discovery.Issuer{URL: "https://id.platform.example/t1"}}
	link, _ := ownLink(hosted, "https://id.platform.example/go?c=A B\u202e")
	equal(t, "link", link, "https://id.platform.example/go?c=A%20B%E2%80%AE")
	_, sibling := ownLink(hosted, "https://other.platform.example/")
	equal(t, "a sibling of the issuer is accepted", sibling, false)
}

func TestDevicePollingKeepsItsPace(t *testing.T) {
	slow := func(r *http.Request) (*http.Response, error) { time.Sleep(7 * time.Second); return pending(r) }
	for name, tc := range map[string]struct {
		device map[string]any
		polls  []reply
		want   string
	}{
		"every 5 s by default":      {nil, []reply{pending, pending}, "[5 10 15]"},
		"as the issuer says":        {map[string]any{"interval": "2"}, []reply{pending}, "[2 4]"},
		"slower for good":           {nil, []reply{refuses("slow_down"), pending, refuses("slow_down")}, "[5 15 25 40]"},
		"counted from the answer":   {nil, []reply{slow, pending}, "[5 17 22]"},
		"through network errors":    {nil, []reply{fails(io.EOF), fails(io.EOF), pending}, "[5 15 35 40]"},
		"through a timeout":         {nil, []reply{hangs}, "[5 85]"},
		"through server errors":     {nil, []reply{answers(502, "<html>"), answers(503, "", "Retry-After", "90")}, "[5 15 105]"},
		"through rate limits":       {nil, []reply{answers(429, "", "Retry-After", "33"), pending}, "[5 38 43]"},
		"slow_down as a 429":        {nil, []reply{answers(429, `{"error":"slow_down"}`), pending, pending}, "[5 15 25 35]"},
		"slow_down as a 503":        {nil, []reply{answers(503, `{"error":"slow_down"}`), pending}, "[5 15 25]"},
		"slow_down with a wait":     {nil, []reply{answers(429, `{"error":"slow_down"}`, "Retry-After", "30"), pending}, "[5 35 45]"},
		"pending as a 429":          {nil, []reply{answers(429, `{"error":"authorization_pending"}`), pending}, "[5 10 15]"},
		"through a nonce":           {nil, []reply{refuses("use_dpop_nonce", "DPoP-Nonce", "n"), pending}, "[5 5 10]"},
		"still slow after an error": {nil, []reply{refuses("slow_down"), fails(io.EOF), pending}, "[5 15 35 45]"},
		"a negative interval":       {map[string]any{"interval": -3}, nil, "[5]"},
		"a tiny interval":           {map[string]any{"interval": 0.001}, []reply{pending}, "[1 2]"},
		"a huge interval":           {map[string]any{"interval": 1e30, "expires_in": 3600}, nil, "[300]"},
		"an interval past expiry":   {map[string]any{"interval": 100, "expires_in": 60}, nil, "[30]"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := script(t, append(append([]reply{deviceAnswer(tc.device)}, tc.polls...), ok(tokens))...)
				must(s.SignIn(t.Context(), showing, readOrders))(t)
				equal(t, "polls", s.pollTimes(), tc.want)
			})
		})
	}
}

func TestDevicePollingStopsAtAFinalAnswer(t *testing.T) {
	for kind, final := range map[error]reply{
		ErrDenied: refuses("access_denied"), ErrExpired: refuses("expired_token"), ErrAgentRefused: refuses("invalid_client"),
		guard.ErrAddressRefused: fails(guard.ErrAddressRefused), nil: answers(307, "", "Location", "https://other.example/"),
	} {
		synctest.Test(t, func(t *testing.T) {
			s := script(t, deviceAnswer(nil), pending, final)
			wantError(t, errorOf(s.SignIn(t.Context(), showing, readOrders)), kind)
			s.wantRequests(3)
		})
	}
}

func TestAnUnansweredDeviceCodeExpires(t *testing.T) {
	for _, tc := range []struct {
		expiresIn any
		poll      reply
		took      time.Duration
		phrase    string
	}{
		{61, pending, 61 * time.Second, "not finished in time"},
		{nil, answers(500, ""), 10 * time.Minute, "the last poll failed"},
		{1e18, answers(429, "", "Retry-After", "99999999999"), 24 * time.Hour, "limiting requests"},
	} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			_, err := script(t, deviceAnswer(map[string]any{"expires_in": tc.expiresIn}), tc.poll).SignIn(t.Context(), showing, readOrders)
			wantError(t, err, ErrExpired, tc.phrase)
			equal(t, "is DeadlineExceeded", errors.Is(err, context.DeadlineExceeded), false)
			equal(t, "time taken", time.Since(start), tc.took)
		})
	}
}

func TestTokensThatArriveAsTheCodeExpiresAreKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := script(t, deviceAnswer(map[string]any{"expires_in": 6}), func(r *http.Request) (*http.Response, error) {
			if err := clock.Pause(r.Context(), 3*time.Second); err != nil {
				return nil, err
			}
			return ok(tokens)(r)
		})
		must(s.SignIn(t.Context(), showing, readOrders))(t)
	})
}

func TestCancellingReachesTheDeviceAuthorizationRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		wantError(t, errorOf(script(t, hangs).StartDevice(ctx, readOrders)), context.Canceled)
	})
}

func TestAnInterruptedDeviceSignInResumesElsewhere(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := script(t, deviceAnswer(nil), refuses("slow_down"), ok(tokens))
		p := must(s.StartDevice(t.Context(), readOrders))(t)
		ctx, cancel := context.WithTimeout(t.Context(), 7*time.Second)
		defer cancel()
		_, err := s.FinishDevice(ctx, showing, p)
		wantError(t, err, context.DeadlineExceeded)
		equal(t, "is ErrExpired", errors.Is(err, ErrExpired), false)

		resumed := must(ImportPending(p.Export()))(t)
		equal(t, "UserCode", resumed.UserCode(), "WDJB-MJHT")
		must(s.FinishDevice(t.Context(), Device{}, resumed))(t)
		equal(t, "polls", s.pollTimes(), "[5 17]")
		equal(t, "proof key", proofKey(t, s.sent[2]), proofKey(t, s.sent[1]))
	})
}

func TestNoPollFollowsAPromptThatWasNotShown(t *testing.T) {
	s := script(t, deviceAnswer(nil))
	_, err := s.SignIn(t.Context(), Device{Show: func(context.Context, DevicePrompt) error { return io.ErrClosedPipe }}, readOrders)
	wantError(t, err, io.ErrClosedPipe, "could not be shown")
	s.wantRequests(1)
}

func TestAnIncompleteDeviceAnswerIsRefused(t *testing.T) {
	for _, member := range []string{"device_code", "user_code", "verification_uri"} {
		wantError(t, errorOf(script(t, deviceAnswer(map[string]any{member: nil})).StartDevice(t.Context(), readOrders)), nil, member)
	}
}

func FuzzOwnLink(f *testing.F) {
	for _, seed := range []string{"https://a.shop.example/go?c=A B#x", "https://evil.example\\@shop.example", "https://%65vil.example%2f.shop.example", "https://>.shop.example/\x80 "} {
		f.Add(seed)
	}
	company := &discovery.Company{Domain: "shop.example", Issuer: &discovery.Issuer{URL: issuerURL}}
	f.Fuzz(func(t *testing.T, raw string) {
		link, ok := ownLink(company, raw)
		if !ok {
			return
		}
		u := must(url.Parse(link))(t)
		if u.Scheme != "https" || !strings.HasSuffix("."+strings.ToLower(u.Hostname()), ".shop.example") ||
			strings.ContainsFunc(link, func(r rune) bool { return r <= ' ' || r > '~' || r == '\\' }) {
			t.Errorf("%q was accepted as %q", raw, link)
		}
	})
}
