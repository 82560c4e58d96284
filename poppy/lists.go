package poppy

import (
	"context"
	"iter"

	"github.com/poppygo/poppy-go/internal/approvals"
)

// listed yields stored records in their public form, or else one error. It reads
// them when the iteration begins.
func listed[Stored, Public any](read func() ([]Stored, error), convert func(Stored) Public) iter.Seq2[Public, error] {
	return func(yield func(Public, error) bool) {
		records, err := read()
		if err != nil {
			var none Public
			yield(none, err)
			return
		}
		for _, record := range records {
			if !yield(convert(record), nil) {
				return
			}
		}
	}
}

func fromBook[Stored, Public any](ctx context.Context, u *User,
	read func(*approvals.Book, context.Context) ([]Stored, error), convert func(Stored) Public,
) iter.Seq2[Public, error] {
	return listed(func() ([]Stored, error) {
		book, err := u.book(ctx)
		if err != nil {
			return nil, err
		}
		return read(book, ctx)
	}, convert)
}

// collect gathers a list, and keeps its first error in *failure.
func collect[T any](list iter.Seq2[T, error], failure *error) []T {
	items := []T{}
	for item, err := range list {
		if err != nil {
			if *failure == nil {
				*failure = err
			}
			break
		}
		items = append(items, item)
	}
	return items
}
