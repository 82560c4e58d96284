package grants

import (
	"context"
	"iter"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// ListAll is [List] for every Company.
func ListAll(ctx context.Context, user vault.Path) iter.Seq2[*State, error] {
	return listStates(ctx, user.Kind("account"))
}

// EraseRevoked deletes the User's accounts that have no token left to revoke, and
// counts those that have one.
func EraseRevoked(ctx context.Context, user vault.Path) (unrevoked int, err error) {
	return vault.EraseIf(ctx, user.Kind("account"), func(r *record) bool { return !(&State{record: r}).Unrevoked() })
}
