package poppy_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"iter"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
)

// soundAndDamaged counts a list's entries and then its damaged records.
func soundAndDamaged[T any](d storeFixture, list iter.Seq2[T, error]) (counts [2]int) {
	for _, err := range list {
		switch {
		case errors.Is(err, poppy.ErrDamaged):
			counts[1]++
		case err != nil || counts[1] > 0:
			d.Errorf("got %v after %d damaged records", err, counts[1])
		default:
			counts[0]++
		}
	}
	return counts
}

func TestDamage_ListsGiveTheSoundEntries(t *testing.T) {
	for part, changed := range map[string]map[string][2]int{
		"/ledger/":     {"Ledger": {2, 1}, "Approvals": {2, 1}},
		"/open":        {"Approvals": {3, 1}},
		"/doubt/":      {"InDoubt": {1, 1}},
		"/permission/": {"Permissions": {1, 1}},
		"/account/":    {"Connections": {1, 1}},
		"/company/":    {"Connections": {0, 1}},
		"/signins":     {"SignIns": {0, 1}},
	} {
		withStoreFixture(t, func(d storeFixture) {
			ctx, agent := d.Context(), d.agent()
			u := agent.User("alice")
			d.fill(u)
			d.damage(part)
			got := map[string][2]int{
				"Ledger": soundAndDamaged(d, u.Ledger(ctx)), "Approvals": soundAndDamaged(d, u.Approvals(ctx)),
				"InDoubt": soundAndDamaged(d, agent.InDoubt(ctx)), "Permissions": soundAndDamaged(d, u.Permissions(ctx)),
				"Connections": soundAndDamaged(d, u.Connections(ctx)), "SignIns": soundAndDamaged(d, u.SignIns(ctx)),
			}
			for list, want := range changed {
				if got[list] != want {
					d.Errorf("%s is damaged: %s gives %v, want %v", part, list, got[list], want)
				}
			}

			var text bytes.Buffer
			err := u.Export(ctx, &text)
			var export struct {
				Ledger, Permissions []any
				Unreadable          int
			}
			d.check(json.Unmarshal(text.Bytes(), &export))
			want := got["Ledger"][1] + got["Permissions"][1] + got["Connections"][1] + got["SignIns"][1]
			if len(export.Ledger) != got["Ledger"][0] || len(export.Permissions) != got["Permissions"][0] ||
				export.Unreadable != want || errors.Is(err, poppy.ErrDamaged) != (want > 0) {
				d.Errorf("%s is damaged: the export has %d entries and lacks %d: %v", part, len(export.Ledger), export.Unreadable, err)
			}
		})
	}
}

func TestDamage_ForgetRevokesAndErases(t *testing.T) {
	for _, part := range []string{
		"/activity", "/channel/", "/company/", "/delegation/", "/doubt/", "/generation", "/ledger/", "/open",
		"/permission/", "/request/", "/session/", "/signins", "/ticket/",
	} {
		t.Run(strings.Trim(part, "/"), func(t *testing.T) {
			withStoreFixture(t, func(d storeFixture) {
				d.fill(d.alice())
				d.damage(part)
				d.check(d.alice().Forget(d.Context(), nil))
				d.wantNothingLeft()
			})
		})
	}
}

func TestDamage_DisconnectRevokes(t *testing.T) {
	for _, part := range []string{"/company/", "/permission/", "/signins"} {
		withStoreFixture(t, func(d storeFixture) {
			d.fill(d.alice())
			d.damage(part)
			if err := d.alice().Disconnect(d.Context(), d.Company.Domain()); err != nil || len(d.Company.Grants()) > 0 {
				d.Errorf("%s is damaged: %d grants are live: %v", part, len(d.Company.Grants()), err)
			}
		})
	}
}

func TestDamage_AnAccountIsErasedOnlyAsUnrevoked(t *testing.T) {
	withStoreFixture(t, func(d storeFixture) {
		u := d.alice()
		d.signIn(u)
		agenttest.SignIn(d, agenttest.Open(d, u, d.Company, &poppy.SessionOptions{Account: "work"}))
		d.damage("/account/")
		err := u.Forget(d.Context(), nil)
		if !errors.Is(err, poppy.ErrDamaged) || !strings.Contains(err.Error(), "EvenIfUnrevoked") || len(d.stored("/account/")) != 2 {
			d.Errorf("got %v", err)
		}
		d.check(u.Forget(d.Context(), &poppy.ForgetOptions{EvenIfUnrevoked: true}))
		if left, live := len(d.stored("")), len(d.Company.Grants()); left > 0 || live != 1 {
			d.Errorf("%d records are left and %d grants live, want only the damaged account's grant", left, live)
		}
	})
}

func TestDamage_AMissingKeyErasesNoSignIn(t *testing.T) {
	withStoreFixture(t, func(d storeFixture) {
		d.open(d.alice())
		rotating := d.alice(func(c *poppy.Config) { c.SealingKeys = []poppy.SealingKey{poppy.NewSealingKey(), d.key} })
		d.signIn(rotating)
		before := len(d.stored(""))
		for _, opts := range []*poppy.ForgetOptions{nil, {EvenIfUnrevoked: true}} {
			err := d.alice().Forget(d.Context(), opts)
			if !errors.Is(err, poppy.ErrWrongKey) || errors.Is(err, poppy.ErrDamaged) || len(d.stored("")) != before {
				d.Errorf("%d of %d records are left: %v", len(d.stored("")), before, err)
			}
		}
		d.check(rotating.Forget(d.Context(), nil))
		d.wantNothingLeft()
	})
}
