package tools_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy"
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
