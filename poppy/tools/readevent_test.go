package tools_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// hearAll reads each of the User's events, and returns by thread the words that are new.
func (w *fixture) hearAll() map[string][]string {
	w.Helper()
	heard := map[string][]string{}
	companies := w.companiesOf(w.user())
	for _, e := range agenttest.All(w, w.user().Events(w.Context(), "")) {
		r, err := companies.ReadEvent(w.Context(), e)
		w.Must(err)
		if r != nil && !r.Replayed {
			heard[e.Origin] = append(heard[e.Origin], string(e.Kind)+": "+r.Text)
		}
	}
	return heard
}

func TestReadEvent_OutcomeAfterADoubt(t *testing.T) {
	for name, c := range map[string]struct {
		outcome operations.Outcome
		want    string
	}{"settled": {"", wasDone}, "resolved": {operations.NotPerformed, "Not done"}} {
		t.Run(name, func(t *testing.T) {
			withWorkers(t, poppytest.Options{OperationLifetime: 12 * time.Hour}, func(w *fixture) {
				set := w.signedIn(nil, nil)
				a := w.park(set, "one", "purchase", buyTea).Approval
				w.park(set, "two", "purchase", buyTea)
				w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true, Times: poppytest.Always})
				_, _ = w.user().Approve(w.Context(), a.ID, nil)
				time.Sleep(4 * time.Hour)
				if heard := w.hearAll(); len(heard["one"]) != 1 || len(heard["two"]) != 1 {
					w.Fatalf("in doubt, the threads heard %q", heard)
				}
				time.Sleep(time.Minute)
				if heard := w.hearAll(); len(heard) > 0 {
					w.Fatalf("with nothing new, the threads heard %q", heard)
				}

				synctest.Wait() // The workers look at this moment too, which could make the event late.
				w.Company.ClearFaults()
				if c.outcome == "" {
					_, err := w.user().Settle(w.Context(), a.ID)
					w.Must(err)
				} else {
					w.Must(w.user().Resolve(w.Context(), a.ID, c.outcome))
				}
				heard := w.hearAll()
				if len(heard["one"]) != 1 || len(heard["two"]) != 1 {
					w.Fatalf("afterwards, the threads heard %q", heard)
				}
				w.contains(heard["one"][0], string(poppy.EventApprovalSettled), "was not known", c.want)
				w.contains(heard["two"][0], "was not known", c.want)
				if heard := w.hearAll(); len(heard) > 0 {
					w.Errorf("the threads heard it again: %q", heard)
				}
			})
		})
	}
}

func TestReadEvent_OutcomeWithNoDoubt(t *testing.T) {
	withParking(t, func(w *fixture) {
		w.approve(w.park(w.signedIn(nil, nil), "one", "purchase", buyTea).Approval)
		if heard := append(w.hearAll()["one"], w.hearAll()["one"]...); len(heard) != 1 {
			w.Errorf("the thread heard %q", heard)
		}
	})
}

func TestReadEvent_StoresNothingForAForgottenUser(t *testing.T) {
	for name, makeEvent := range map[string]func(*fixture) *poppy.Event{
		"news": func(w *fixture) *poppy.Event {
			w.inThread(w.signedIn(nil, nil), "poppy_send_message", `{"text":"Hello."}`)
			w.Company.Conversations()[0].Say("It is refunded.")
			return w.wantEvents(time.Minute, poppy.EventMessage, 1)[0]
		},
		"call": func(w *fixture) *poppy.Event {
			set := w.open(nil, nil)
			w.park(set, "thread", "listOrders", `{}`)
			agenttest.SignIn(w, set.Session())
			return w.wantEvents(time.Minute, poppy.EventCallReady, 1)[0]
		},
	} {
		for _, when := range []string{"before", "meanwhile", "and back"} {
			t.Run(name+" "+when, func(t *testing.T) {
				withWorkers(t, poppytest.Options{}, func(w *fixture) {
					e, user := makeEvent(w), w.user()
					opened, back := 0, when == "and back"
					if when != "meanwhile" {
						w.Must(user.Forget(w.Context(), nil))
					}
					if back {
						w.signedIn(nil, nil)
					}
					companies, err := tools.NewCompanies(user, &tools.CompaniesOptions{
						Allow: []string{"*"},
						Session: func(ctx context.Context, _ string) (*poppy.SessionOptions, error) {
							opened++
							return nil, user.Forget(ctx, nil)
						},
					})
					w.Must(err)
					defer func() { _ = companies.Close() }()
					if r, _ := companies.ReadEvent(w.Context(), e); r != nil || (opened > 0) != (when == "meanwhile") {
						w.Errorf("got %+v, from %d Sessions", r, opened)
					}
					users := agenttest.All(w, w.Instance().Users(w.Context()))
					if slices.ContainsFunc(users, func(u *poppy.User) bool { return u.Name() == user.Name() }) != back {
						w.Errorf("the store has %d Users", len(users))
					}
				})
			})
		}
	}
}
