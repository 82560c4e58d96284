package observe

import (
	"cmp"
	"context"

	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// lookAtQuestion finds that a question waits, and that its call can go on once it is answered or has expired.
func (u *User) lookAtQuestion(ctx context.Context, t *jobs.Task) (finding, error) {
	q, err := vault.Get[parked.Question](ctx, parked.Questions(u.Folder).Named(t.ID))
	if err != nil || q == nil {
		return finding{}, err
	}
	asked := feed.Event{ID: feed.ID(QuestionWaiting, q.ID), Kind: QuestionWaiting, At: q.AskedAt, Company: q.Company, Subject: q.ID, Origin: q.Origin}
	if q.IsOpen() {
		return finding{open: true, by: q.ExpiresAt, events: []feed.Event{asked}}, nil
	}
	return finding{events: []feed.Event{asked, {
		ID: feed.ID(CallReady, q.ID), Kind: CallReady, At: cmp.Or(q.AnsweredAt, q.ExpiresAt), Company: q.Company, Subject: q.ID, Origin: q.Origin, Pending: q.ID,
	}}}, nil
}
