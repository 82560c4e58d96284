package main

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// away is a User who leaves a question open for two days.
type away struct{}

func (away) Read([]byte) (int, error) {
	time.Sleep(48 * time.Hour)
	return 0, io.EOF
}

func TestRun_Answers(t *testing.T) {
	for name, c := range map[string]struct {
		typed, told  string
		changedTerms bool
		purchases    int
	}{
		"yes":                {typed: "y\ny\n", told: "it was done", purchases: 1},
		"no":                 {typed: "y\nn\n", told: "the user said no"},
		"no answer":          {typed: "y\n", told: "expired unanswered"},
		"yes to new terms":   {typed: "y\ny\ny\n", changedTerms: true, told: "it was done", purchases: 1},
		"no to new terms":    {typed: "y\ny\nn\n", changedTerms: true, told: "the user said no"},
		"no sign-in":         {typed: "n\n", told: "the sign-in was cancelled"},
		"unanswered sign-in": {told: "did not sign in in time"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				company := poppytest.Start(t, &poppytest.Options{InMemory: true})
				if c.changedTerms {
					company.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms, OnlyApproved: true})
				}
				var screen strings.Builder
				if err := run(t.Context(), company, io.MultiReader(strings.NewReader(c.typed), away{}), &screen); err != nil {
					t.Fatal(err)
				}
				if n := company.TimesPerformed("purchase"); n != c.purchases || !strings.Contains(screen.String(), c.told) {
					t.Errorf("after %d purchases the screen reads:\n%s", n, &screen)
				}
			})
		})
	}
}

func TestResume_WhileTheCallWaits(t *testing.T) {
	ctx, company := t.Context(), poppytest.Start(t, &poppytest.Options{InMemory: true})
	d, agent, err := deploy(company)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = agent.Close(ctx) }()
	var requests []int
	for _, step := range []func(*assistant) (reply, error){
		func(a *assistant) (reply, error) { return a.ask(ctx, user, thread, "Buy green tea.") },
		func(a *assistant) (reply, error) { return a.resume(ctx, user, thread) },
	} {
		if last, err := d.onNewInstance(ctx, step); err != nil || !last.interrupted {
			t.Fatalf("got %+v, %v", last, err)
		}
		requests = append(requests, len(company.RequestsTo("", "*/purchases")))
	}
	if requests[1] != requests[0] {
		t.Errorf("resuming made the call again: %v", requests)
	}
	if _, err := d.onNewInstance(ctx, func(a *assistant) (reply, error) { return a.resume(ctx, "bob", thread) }); err == nil {
		t.Error("another User resumed the thread")
	}
}
