package poppy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/observe"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
)

// slowestPace is how many times Watch.Every the time between polls can grow to.
const slowestPace = 150

// runWatch polls once, and sets when the next poll is due.
func (u *User) runWatch(ctx context.Context, t *jobs.Task) error {
	folder, err := u.folder(ctx)
	if err != nil {
		return err
	}
	at := watches(folder).Named(t.ID)
	w, err := vault.Get[storedWatch](ctx, at)
	if err != nil {
		return err
	}
	var asked pipeline.AskedWait
	if w != nil && len(w.Outbox) == 0 {
		result, pollErr := u.poll(asked.Observe(ctx), w)
		if pollErr != nil {
			u.agent.logger.WarnContext(ctx, "a watch could not be polled", "company", w.Session.Domain, "channel", w.Watch.Channel, "error", pollErr)
		} else if w, err = w.save(ctx, at, result); err != nil {
			return err
		}
	}
	if w != nil && len(w.Outbox) > 0 {
		t.MarkedAt = time.Now()
		if w, err = w.announce(ctx, at); err != nil {
			return err
		}
	}
	quiet := time.Since(t.MarkedAt)
	switch {
	case w != nil:
		t.Due = time.Now().Add(max(asked.Left(), min(max(quiet/4, w.Watch.Every), slowestPace*min(w.Watch.Every, longestWatch))))
	case quiet < jobs.Linger: // Its mark goes before it.
		t.Due = time.Now().Add(max(3*quiet, time.Second))
	default:
		t.Due = time.Time{}
	}
	return nil
}

func (u *User) poll(ctx context.Context, w *storedWatch) (WatchResult, error) {
	watcher := u.agent.registry.watchers[w.Watch.Channel]
	if watcher == nil {
		return WatchResult{}, noSender(w.Watch.Channel)
	}
	ctx, cancel := context.WithTimeout(pipeline.Unattended(ctx), contactTime)
	defer cancel()
	core, err := u.agent.sessions.Open(ctx, u.name, w.Session, false)
	if err != nil {
		return WatchResult{}, err
	}
	s := u.agent.newSession(core, &SessionOptions{Origin: w.Origin})
	stamp, err := sessionHook{s}.Stamp(ctx)
	if err != nil || w.SignedIn && stamp == "" || s.Company().Identifier != w.Identifier {
		return WatchResult{Done: true}, err
	}
	result, err := appcode.Call(ctx, "a Watcher", func() (WatchResult, error) { return watcher(ctx, s, w.Watch) })
	if err == nil && len(result.News) > maxNews {
		err = fmt.Errorf("%w: a Watcher returned %d News, and the limit is %d", bounded.ErrTooLarge, len(result.News), maxNews)
	}
	for _, news := range result.News {
		err = cmp.Or(err, checkWatch(nil, string(news.Kind)+news.Subject+string(news.Reason)))
		if news.Kind == "" {
			err = cmp.Or(err, errors.New("a Watcher returned News with no Kind"))
		}
	}
	return result, cmp.Or(err, checkWatch(result.State, ""))
}

// save stores the result of a poll of w, unless another has been saved since w was read.
func (w *storedWatch) save(ctx context.Context, at vault.Path, result WatchResult) (*storedWatch, error) {
	if len(result.News) == 0 && !result.Done && (result.State == nil || string(result.State) == string(w.Watch.State)) {
		return w, nil
	}
	return vault.Update(ctx, at, func(now *storedWatch) (*storedWatch, time.Time, error) {
		if now == nil || now.Polls != w.Polls {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		now.Polls++
		// One that was asked for again during the poll may have more to come.
		now.Done = result.Done && now.Ask == w.Ask
		if result.State != nil {
			now.Watch.State = result.State
		}
		for i, news := range result.News {
			now.Outbox = append(now.Outbox, feed.Event{
				ID: feed.ID(w.Ask, strconv.Itoa(now.Polls), strconv.Itoa(i)), Kind: string(news.Kind), At: time.Now(), Company: w.Session.Domain,
				Account: w.Session.Account, Subject: cmp.Or(news.Subject, w.Watch.Subject), Origin: now.Origin, Reason: string(news.Reason),
			})
		}
		return now.stored()
	})
}

// announce hands the outbox to the feed, and then empties it.
func (w *storedWatch) announce(ctx context.Context, at vault.Path) (*storedWatch, error) {
	if err := observe.Announce(ctx, at, w.Outbox); err != nil {
		return nil, err
	}
	return vault.Update(ctx, at, func(now *storedWatch) (*storedWatch, time.Time, error) {
		if now == nil || now.Polls != w.Polls {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		now.Outbox = nil
		return now.stored()
	})
}

// stored returns w as [vault.Update] takes it.
func (w *storedWatch) stored() (*storedWatch, time.Time, error) {
	if w.Done && len(w.Outbox) == 0 {
		return nil, time.Time{}, nil
	}
	return w, w.keptUntil(), nil
}
