package approvals

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// allFiled is index.Filed while every entry has its places or a slot. The first release gives
// entries no places, and may still be running beside this one. But it rewrites the index
// for each entry that it makes or ends, and so drops the field.
const allFiled = "all"

func (l *Ledger) isEmpty(ctx context.Context) (bool, error) {
	first, err := vault.Page(ctx, l.folder.Kind("ledger"), "", 1)
	return len(first) == 0, err
}

// fileAll gives every entry its places. It returns the errors of any that cannot be read.
func (l *Ledger) fileAll(ctx context.Context) (unreadable []error, err error) {
	if empty, err := l.isEmpty(ctx); empty || err != nil {
		return nil, err
	}
	// If this is still there afterwards, the first release has written nothing meanwhile.
	token := rand.Text()
	err = l.updateIndex(ctx, func(ix *index) error {
		ix.Filed = token
		return nil
	})
	if err != nil {
		return nil, err
	}
	open := map[string]bool{}
	for e, err := range vault.List[Entry](ctx, l.folder.Kind("ledger")) {
		if vault.Unreadable(err) {
			unreadable = append(unreadable, err)
			continue
		}
		if err == nil {
			// An answer makes an entry outlast the places that it may have had before.
			err = l.forgetful().file(ctx, e.ID, e.CreatedAt, l.keptUntil(e), e.answered())
		}
		if err != nil {
			return nil, err
		}
		if e.Open() {
			open[e.ID] = true
		}
	}
	if len(open) > 0 {
		err = jobs.Observe.Add(ctx, l.folder, jobs.Mark{Subject: jobs.Subject{Kind: jobs.User}})
	}
	if err != nil || len(unreadable) > 0 {
		return unreadable, err
	}
	return nil, l.updateIndex(ctx, func(ix *index) error {
		for id, s := range ix.Slots {
			if s.CreatedAt.IsZero() && !open[id] && time.Since(s.ListedAt) < creationTime {
				return vault.ErrUnchanged // Its entry may be yet to come.
			}
		}
		if ix.Filed != token {
			return vault.ErrUnchanged
		}
		ix.Filed = allFiled
		return nil
	})
}
