package tools_test

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// heard resumes the calls that have become ready since before, and returns their threads.
func (w *fixture) heard(before []string, want string) (threads []string) {
	w.Helper()
	for _, call := range w.ready(w.user()) {
		if thread, pending, _ := strings.Cut(call, " "); !slices.Contains(before, call) {
			w.resume(pending, want)
			threads = append(threads, thread)
		}
	}
	return threads
}

func TestResume_AfterRenewal(t *testing.T) {
	for _, overMCP := range []bool{false, true} {
		withParking(t, func(w *fixture) {
			set := w.signedIn(nil, nil)
			name, args := "purchase", buyTea
			if overMCP {
				name, args = w.mcpPurchase(set), buyTeaMCP
			}
			id := w.park(set, "one", name, args).Approval.ID
			w.park(set, "two", name, args)
			time.Sleep(5 * time.Hour)
			w.heard(nil, "expired unanswered")
			before := w.ready(w.user())
			_, err := w.user().Approve(w.Context(), id, &poppy.ApproveOptions{Renew: true})
			w.Must(err)
			if threads := w.heard(before, wasDone); !slices.Equal(threads, []string{"one", "two"}) || w.Company.TimesPerformed("purchase") != 1 {
				w.Errorf("%q heard of it", threads)
			}
		})
	}
}

func TestResume_LateYes(t *testing.T) {
	withParking(t, func(w *fixture) {
		id := w.park(w.signedIn(nil, nil), "one", "purchase", buyTea).Approval.ID
		time.Sleep(6 * 24 * time.Hour)
		w.heard(nil, "expired unanswered")
		before := w.ready(w.user())
		time.Sleep(36 * time.Hour)
		if _, err := w.user().Approve(w.Context(), id, &poppy.ApproveOptions{Renew: true}); err == nil {
			w.Fatal("it was renewed after more than a week")
		}
		if threads := w.heard(before, "the user said yes, but"); !slices.Equal(threads, []string{"one"}) {
			w.Errorf("%q heard of it", threads)
		}
	})
}

func (w *fixture) approveLate(id string) (*poppy.Result, error) {
	return w.user().Approve(w.Context(), id, &poppy.ApproveOptions{Renew: true})
}

func TestResume_RenewedBetweenItsEventAndItsResume(t *testing.T) {
	for _, price := range []int{650, 900} {
		withParking(t, func(w *fixture) {
			call := w.park(w.signedIn(nil, nil), "one", "purchase", buyTea)
			time.Sleep(time.Hour)
			w.wantReady("one " + call.Pending)
			w.Company.SetPrice("tea-green", price)
			_, err := w.approveLate(call.Approval.ID)
			w.wantReady("one " + call.Pending)
			if err == nil {
				w.resume(call.Pending, wasDone)
				return
			}
			next := w.resume(call.Pending, "9.00")
			time.Sleep(time.Hour)
			w.wantReady("one "+call.Pending, "one "+next.Pending)
			w.resume(next.Pending, "expired unanswered")
			before := w.ready(w.user())
			_, err = w.approveLate(next.Approval.ID)
			w.Must(err)
			if threads := w.heard(before, wasDone); len(threads) != 1 || next.Pending == call.Pending {
				w.Errorf("%q heard of it", threads)
			}
		})
	}
}

func TestResume_WithNoEventHearsOfARenewal(t *testing.T) {
	withParking(t, func(w *fixture) {
		set := w.signedIn(nil, nil)
		calls := []*tools.Result{w.park(set, "one", "purchase", buyTea), w.park(set, "two", "purchase", buyTea)}
		time.Sleep(time.Hour)
		for _, call := range calls {
			w.resume(call.Pending, "expired unanswered")
		}
		_, err := w.approveLate(calls[0].Approval.ID)
		w.Must(err)
		if threads := w.heard(nil, wasDone); !slices.Equal(threads, []string{"one", "two"}) {
			w.Errorf("%q heard of it", threads)
		}
	})
}

func TestResume_YesThatCouldNotBeSent(t *testing.T) {
	for _, hinder := range []func(*fixture){
		func(w *fixture) { w.Must(w.Instance().Block(w.Context(), "shop.example")) },
		func(w *fixture) { w.Must(w.user().Disconnect(w.Context(), "shop.example")) },
	} {
		withParking(t, func(w *fixture) {
			call := w.park(w.signedIn(nil, nil), "one", "purchase", buyTea)
			hinder(w)
			w.approve(call.Approval)
			time.Sleep(time.Hour)
			w.wantReady("one " + call.Pending)
			w.resume(call.Pending, "the user said yes, but")
		})
	}
}

func TestResume_RenewalThatWasPerformed(t *testing.T) {
	withParking(t, func(w *fixture) {
		call := w.park(w.signedIn(nil, nil), "one", "purchase", buyTea)
		time.Sleep(time.Hour)
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "/v1/purchases", Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})})
		_, err := w.approveLate(call.Approval.ID)
		w.Must(err)
		w.resume(call.Pending, "went ahead without stating them again")
	})
}
