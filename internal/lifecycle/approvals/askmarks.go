package approvals

import (
	"context"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// maxAskMarks bounds those of index.Ask. Past it they move to records of their own, so
// that an approval's cost does not grow with the day's denials.
const maxAskMarks = 24

type askMark struct {
	Until time.Time `json:"until"`
}

func (l *Ledger) askPath(key string) vault.Path { return l.folder.Kind("ask").Named(key) }

func (l *Ledger) moveAskMarks(ctx context.Context, ix *index) error {
	if len(ix.Ask) <= maxAskMarks {
		return nil
	}
	for key, until := range ix.Ask {
		_, err := vault.Update(ctx, l.askPath(key).LikelyNew(), func(stored *askMark) (*askMark, time.Time, error) {
			if stored != nil && !until.After(stored.Until) {
				return nil, time.Time{}, vault.ErrUnchanged
			}
			return &askMark{until}, until, nil
		})
		if err != nil && !vault.Unreadable(err) {
			return err
		}
		if until.After(ix.AskMovedUntil) {
			ix.AskMovedUntil = until
		}
	}
	clear(ix.Ask)
	return nil
}

// recallAskMarks brings those that have moved back into ix, for one action.
func (l *Ledger) recallAskMarks(ctx context.Context, ix *index, k keys) error {
	for _, key := range []string{k.Request, k.Normal, k.Operation, k.Terms} {
		if key == "" || !time.Now().Before(ix.AskMovedUntil) {
			continue
		}
		mark, err := vault.Get[askMark](ctx, l.askPath(key))
		if vault.Unreadable(err) {
			mark = &askMark{ix.AskMovedUntil}
		} else if err != nil {
			return err
		}
		if mark != nil && mark.Until.After(ix.Ask[key]) {
			ix.Ask[key] = mark.Until
		}
	}
	return nil
}
