package poppy

import (
	"context"
	"iter"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// listed yields stored records in their public form, and then each error that read
// has joined. It reads them when the iteration begins.
func listed[Stored, Public any](read func() ([]Stored, error), convert func(Stored) Public) iter.Seq2[Public, error] {
	return func(yield func(Public, error) bool) {
		records, err := read()
		for _, record := range records {
			if !yield(convert(record), nil) {
				return
			}
		}
		var none Public
		for _, err := range vault.Split(err) {
			if !yield(none, err) {
				return
			}
		}
	}
}

func fromLedger[Stored, Public any](ctx context.Context, u *User,
	read func(*approvals.Ledger, context.Context) ([]Stored, error), convert func(Stored) Public,
) iter.Seq2[Public, error] {
	return listed(func() ([]Stored, error) {
		ledger, err := u.agent.approvals.Ledger(ctx, u.name)
		if err != nil {
			return nil, err
		}
		return read(ledger, ctx)
	}, convert)
}

// collect gathers a list's sound items, and joins its errors to *failure.
func collect[T any](list iter.Seq2[T, error], failure *error) []T {
	items, err := vault.Collect(list)
	*failure = vault.Join(*failure, err)
	return append([]T{}, items...)
}
