package blocklist

import (
	"errors"
	"log/slog"
	"testing"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/poppy/store"
)

func TestList_SharedIssuer(t *testing.T) {
	v, err := vault.New(store.NewMemory(), vault.Options{})
	if err != nil {
		t.Fatal(err)
	}
	l := &List{Vault: v, Logger: slog.New(slog.DiscardHandler)}
	err = errors.Join(
		l.Add(t.Context(), Entry{Domain: "shop.example", Company: "shop.example", Identifier: "https://platform.example/1"}),
		l.Add(t.Context(), Entry{Domain: "undiscovered.example"}),
	)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		party   guard.Party
		blocked bool
	}{
		{guard.Party{Domain: "brand.example", Identifier: "https://platform.example/1"}, true},
		{guard.Party{Domain: "brand.example", Resources: []string{"https://Undiscovered.example/"}}, true},
		{guard.Party{Domain: "tea.example", Identifier: "https://platform.example/2", Resources: []string{"https://tea.example"}}, false},
		{guard.Party{Domain: "tea.shop.example"}, false},
		{guard.Party{}, false},
	} {
		if err := l.Admit(t.Context(), c.party); errors.Is(err, guard.ErrBlocked) != c.blocked {
			t.Errorf("%+v: %v", c.party, err)
		}
	}
}
