package poppy_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// waiting returns the approval that err waits for.
func waiting(t *testing.T, err error) *poppy.Approval {
	t.Helper()
	return verdictAs[*poppy.ApprovalRequiredError](t, err).Approval
}

func isMarked(a *poppy.Approval) bool {
	return a.Repeat && strings.HasPrefix(a.Summary, "This is a repeat.") && strings.Contains(a.Text(), "This is a repeat.")
}

func TestRepeat_EveryRoute(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route, asksOn poppy.Channel, opts poppytest.Options) {
		// Each call of a completion's route makes a checkout of its own.
		if asksOn == "" || r.with == poppy.ChannelUCP {
			return
		}
		for _, origin := range []string{"", "another thread"} {
			inBubble(t, "at once/"+origin, func(t *testing.T) {
				co := startShop(t, opts)
				sessions := []*poppy.Session{co.signedIn(nil, r.scopes...), agenttest.Open(t, co.instance(), co.Company, &poppy.SessionOptions{Origin: origin})}
				var errs [2]error
				var both sync.WaitGroup
				for i, s := range sessions {
					both.Go(func() { errs[i] = r.write(t.Context(), s) })
				}
				both.Wait()
				// The User taps each card that does not say that it is a repeat.
				for _, err := range errs {
					if a := waiting(t, err); !isMarked(a) {
						_, _ = sessions[0].User().Approve(t.Context(), a.ID, nil)
					}
				}
				if n := r.times(co.Company); n != 1 {
					t.Errorf("performed %d times: %v", n, errs)
				}
			})
		}
		inBubble(t, "in turn", func(t *testing.T) {
			co := startShop(t, opts)
			var asked []*poppy.Approval
			s := co.signedIn(&poppy.SessionOptions{OnApproval: func(_ context.Context, a *poppy.Approval) (poppy.Answer, error) {
				asked = append(asked, a)
				return poppy.Yes("tap"), nil
			}}, r.scopes...)
			for i, wantMarked := range []bool{false, true, false} {
				if i == 2 {
					time.Sleep(11 * time.Minute)
				}
				asked = nil
				if err := r.write(t.Context(), s); err != nil || r.times(co.Company) != i+1 || len(asked) == 0 {
					t.Fatalf("call %d: performed %d times after %d questions: %v", i, r.times(co.Company), len(asked), err)
				}
				if slices.ContainsFunc(asked, func(a *poppy.Approval) bool { return isMarked(a) != wantMarked }) {
					t.Errorf("call %d: asked %+v, want marked: %v", i, asked, wantMarked)
				}
			}
		})
	})
}

func TestRepeat_OnAnotherChannel(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := startShop(t, poppytest.Options{}).signedIn(nil)
		first := waiting(t, routes["openapi"].write(t.Context(), s))
		if second := waiting(t, routes["mcpclient"].write(t.Context(), s)); first.Repeat || !isMarked(second) {
			t.Errorf("got %+v, then %+v", first, second)
		}
	})
}

func TestRepeat_NewTermsKeepTheMark(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		k.terms(k.buy("a"))
		second := k.terms(k.as("alice", &poppy.SessionOptions{Origin: "another thread"}).buy("a"))
		k.Company.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms})
		if revised := k.terms(k.approve(second.ID)); !isMarked(revised) {
			t.Errorf("got %+v", revised)
		}
	})
}

func TestRepeat_PermissionSettlesTheWaitingCard(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		card := k.terms(k.buy("a"))
		time.Sleep(time.Minute)
		k.permit(nil)
		k.must(errors.Join(k.buy("a"), k.approve(card.ID)))
		k.wantBought(1, 1)
	})
}
