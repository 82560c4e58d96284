package observe

import (
	"cmp"
	"context"

	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// lookAtQuestion finds that a call can go on once its question is answered or has expired.
func (u *User) lookAtQuestion(ctx context.Context, t *jobs.Task) (finding, error) {
	q, err := vault.Get[parked.Question](ctx, parked.Questions(u.Folder).Named(t.ID))
	switch {
	case err != nil || q == nil:
		return finding{}, err
	case q.IsOpen():
		return finding{open: true, by: q.ExpiresAt}, nil
	}
	return finding{events: []feed.Event{{
		ID: feed.ID(CallReady, q.ID), Kind: CallReady, At: cmp.Or(q.AnsweredAt, q.ExpiresAt), Company: q.Company, Origin: q.Origin, Pending: q.ID,
	}}}, nil
}
