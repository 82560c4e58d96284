package signin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/session"
)

func TestRankPrefersDirectThenDeviceThenMediated(t *testing.T) {
	company := script(t).Company
	for _, tc := range []struct{ want, thenWithdraw string }{
		{"signin.Direct", "authorization_code"}, {"signin.Device", deviceGrant}, {"signin.Mediated", mediatedGrant},
	} {
		flow := must(Rank(company, readOrders, Mediated{}, nil, BestOf(&Device{}, BestOf(Direct{}))))(t)[0]
		equal(t, "chosen", fmt.Sprintf("%T", flow), tc.want)
		company.Issuer.GrantTypes = slices.DeleteFunc(company.Issuer.GrantTypes, func(g string) bool { return g == tc.thenWithdraw })
	}
	wantError(t, errorOf(Rank(company, readOrders, Direct{}, Mediated{})), ErrUnavailable, "doesn't offer Direct", "doesn't offer Mediated", "signed out")
}

func TestRankSaysWhatWouldWork(t *testing.T) {
	company := script(t).Company
	wantError(t, errorOf(Rank(company, Request{Scopes: []string{"orders:read", "orders:write"}}, Mediated{})),
		ErrUnavailable, `cannot grant "orders:write"`, "use Direct or Device Sign-In")
	wantError(t, errorOf(Rank(company, readOrders)), ErrUnavailable, "no flow was given")
}

func TestNoSignInStartsWithoutAnIssuerOrWhereItIsDisabled(t *testing.T) {
	for _, name := range []string{"code exchange", "device authorization", "mediated"} {
		s := script(t)
		s.Company.SignInDisabled = true
		wantError(t, calls()[name](s), ErrUnavailable, "turned off")
		s.Company.Issuer = nil
		wantError(t, calls()[name](s), ErrUnavailable, "no issuer")
	}
}

func TestSignInMovesOnFromAFlowThatThisAgentCannotUse(t *testing.T) {
	unopened := Direct{Open: func(context.Context, string) error { t.Error("the browser was opened"); return nil }}
	s := script(t, refuses("unauthorized_client"), ok(tokens))
	s.Identity = identity(t, func(c *session.IdentityConfig) { c.RedirectURIs = []string{hostedRedirect} })
	wantError(t, errorOf(s.SignIn(t.Context(), unopened, readOrders)), ErrUnavailable, "publishes no loopback")
	must(s.SignIn(t.Context(), BestOf(typing(), showing, unopened), readOrders))(t)
	equal(t, "requests", s.sent[0].url.Path+" "+s.sent[1].form.Get("grant_type"), "/device "+mediatedGrant)
}

func TestSignInDoesNotMoveOnAfterADecline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := script(t, deviceAnswer(nil), refuses("access_denied"))
		wantError(t, errorOf(s.SignIn(t.Context(), BestOf(showing, typing()), readOrders)), ErrDenied)
		s.wantRequests(2)
	})
}

func TestAFlowWithoutItsFunctionSaysWhich(t *testing.T) {
	for name, flow := range map[string]Flow{"Direct.Open": Direct{}, "Device.Show": Device{}, "Mediated.Credentials": Mediated{}} {
		wantError(t, errorOf(script(t).SignIn(t.Context(), flow, readOrders)), nil, name)
	}
}

// eachPending starts a sign-in of each kind, with the way to finish it.
func eachPending(t *testing.T) map[*Pending]func(*Client, *Pending) error {
	ctx, s := t.Context(), script(t, deviceAnswer(nil), answers(400, codeNeeded))
	direct, device := must(s.StartDirect(ctx, hostedRedirect, "s", readOrders))(t), must(s.StartDevice(ctx, readOrders))(t)
	_, mediated, err := s.StartMediated(ctx, typing(), readOrders)
	return map[*Pending]func(*Client, *Pending) error{
		direct: func(c *Client, p *Pending) error { return errorOf(c.FinishDirect(ctx, p, approval("s"))) },
		device: func(c *Client, p *Pending) error { return errorOf(c.FinishDevice(ctx, showing, p)) },
		must(mediated, err)(t): func(c *Client, p *Pending) error {
			return errorOf(c.FinishMediated(ctx, typing(oneTimeCode), p))
		},
	}
}

func TestAPendingIsFinishedOnlyWhereAndWhileItBelongs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		all := eachPending(t)
		for original, finish := range all {
			p := must(ImportPending(original.Export()))(t)
			equal(t, "exported again", p.Export().Reveal(), original.Export().Reveal())

			elsewhere := script(t)
			elsewhere.Company.Issuer.URL = strings.TrimSuffix(issuerURL, "/")
			wantError(t, finish(elsewhere.Client, p), ErrMismatch, "issuer")

			stranger := script(t)
			stranger.Identity = identity(t, func(c *session.IdentityConfig) { c.ClientID = "https://agent.example/other.json" })
			wantError(t, finish(stranger.Client, p), ErrMismatch, "agent")

			for other := range all {
				if other.Kind() != p.Kind() {
					wantError(t, finish(script(t).Client, other), ErrMismatch, "Kind")
				}
			}
			if err := finish(script(t, ok(tokens)).Client, p); err != nil {
				t.Error(err)
			}
		}
		time.Sleep(15 * time.Minute)
		for p, finish := range all {
			wantError(t, finish(script(t).Client, p), ErrExpired)
		}
	})
}

func TestImportPendingRefusesWhatItDidNotExport(t *testing.T) {
	for exported, phrase := range map[string]string{
		"": "damaged", "[redacted]": "damaged", `{"format":1,"kind":"direct"}`: "damaged", `{"format":2,"kind":7}`: "newer version",
		`{"format":1,"kind":"device","issuer":"i","code":"c","asked":{"scopes":["a"]},"key":"k"}`:     "damaged",
		`{"format":1,"kind":"device","issuer":"i","code":"c","asked":{"scopes":["a"]},"interval":-1}`: "damaged",
	} {
		if _, err := ImportPending(session.NewSecret(exported)); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("%s: got %v", exported, err)
		}
	}
}

func FuzzImportPending(f *testing.F) {
	f.Add(`{"format":1,"kind":"device","issuer":"i","code":"c","asked":{"scopes":["a"]},"expires":1,"interval":5}`)
	f.Fuzz(func(t *testing.T, exported string) {
		if p, err := ImportPending(session.NewSecret(exported)); err == nil {
			equal(t, "exported again", must(ImportPending(p.Export()))(t).Export().Reveal(), p.Export().Reveal())
		}
	})
}
