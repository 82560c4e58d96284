package guard

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// answerGrace is how long the answer to a write is still read once its Company is blocked.
const answerGrace = time.Minute

// ErrBlocked means that the application has blocked a request's Company.
var ErrBlocked = problem.Blocked.New("the application has blocked it")

// A Party is the Company for which a request is sent. Only Domain is always known.
type Party struct {
	Domain, Identifier string
	// Resources are the URLs that its issuer vouches for, its other domains among them.
	Resources []string
}

// A Blocklist is a copy of the list of Companies that are sent nothing.
type Blocklist interface {
	// Refresh brings the copy up to date, if it has expired. It fails only if there is none.
	Refresh(ctx context.Context) error
	// Expires returns when the copy has to be refreshed.
	Expires() time.Time
	// Refusal returns an error that matches [ErrBlocked] if the copy lists p.
	Refusal(p Party) error
}

type (
	exemptKey struct{}
	answerKey struct{}
)

// DespiteBlock lets requests with this context go to a Company that is blocked.
func DespiteBlock(ctx context.Context) context.Context {
	return context.WithValue(ctx, exemptKey{}, true)
}

// NeedAnswer marks requests whose answer is worth reading, even as a stream, if
// their Company is blocked after they were sent.
func NeedAnswer(ctx context.Context) context.Context {
	return context.WithValue(ctx, answerKey{}, true)
}

// exempt includes every revocation: a blocked Company is the one that most needs it.
func exempt(ctx context.Context) bool {
	return ctx.Value(exemptKey{}) != nil || PurposeOf(ctx).Name == "revocation"
}

// A blockWatch applies a Blocklist to attempts, from their start until their body has
// been read. It has a timer only while some are open, and until the copy next expires.
type blockWatch struct {
	list Blocklist // may be nil

	mu    sync.Mutex
	open  map[*attempt]struct{}
	timer *time.Timer
	stops int
}

// begin returns nil if a may be sent, and watches it until [blockWatch.end].
func (w *blockWatch) begin(a *attempt) error {
	if w.list == nil {
		return nil
	}
	err := w.list.Refresh(a.callerCtx)
	if err == nil {
		// Before the check, so that a block which comes after it finds a.
		w.add(a)
		err = w.refusal(a)
	}
	if err != nil && exempt(a.callerCtx) {
		return nil
	}
	return err
}

func (w *blockWatch) add(a *attempt) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open == nil {
		w.open = map[*attempt]struct{}{}
	}
	w.open[a] = struct{}{}
	if w.timer == nil {
		w.schedule()
	}
}

func (w *blockWatch) end(a *attempt) {
	if w.list == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.open, a)
}

func (w *blockWatch) refusal(a *attempt) error {
	err := w.list.Refusal(a.party)
	if recipient, ok := a.callerCtx.Value(recipientKey{}).(string); ok && err == nil {
		return w.list.Refusal(Party{Domain: recipient})
	}
	return err
}

func (w *blockWatch) schedule() {
	stops := w.stops
	w.timer = time.AfterFunc(time.Until(w.list.Expires()), func() {
		if len(w.attempts()) > 0 {
			_ = w.list.Refresh(context.Background()) // There is a copy, or none would be open.
			w.enforce()
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.stops != stops {
			return
		}
		w.timer = nil
		if len(w.open) > 0 {
			w.schedule()
		}
	})
}

func (w *blockWatch) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer != nil {
		w.timer.Stop()
	}
	w.timer = nil
	w.stops++
}

func (w *blockWatch) attempts() []*attempt {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Keys(w.open))
}

func (w *blockWatch) enforce() {
	for _, a := range w.attempts() {
		err := w.refusal(a)
		switch {
		case err != nil && !exempt(a.callerCtx):
			if !a.spared() {
				a.cutOff(err)
			}
		case a.abandoned():
			a.finish()
		}
	}
}

// EnforceBlocks ends what is open at the Companies in the Blocklist's present copy.
func (n *Network) EnforceBlocks() { n.blocks.enforce() }

// spared reports whether a is a write whose answer is still worth waiting for. To
// drop it would undo nothing, and would lose an outcome or the next refresh token.
func (a *attempt) spared() bool {
	wanted := a.isWrite && !a.streaming.Load() || a.callerCtx.Value(answerKey{}) != nil
	if !wanted || !a.wrote.Load() {
		return false
	}
	a.sparedAt.CompareAndSwap(nil, new(time.Now()))
	return time.Since(*a.sparedAt.Load()) < answerGrace
}

// abandoned reports whether a has a body that can bring nothing more, though its
// caller has not closed it.
func (a *attempt) abandoned() bool {
	if !a.answered.Load() {
		return false
	}
	return a.upgraded.Load() == nil && a.ctx.Err() != nil || a.conn.isClosed()
}

func (a *attempt) cutOff(cause error) {
	a.cut.Store(&cause)
	a.cancel(cause)
	if body := a.upgraded.Load(); body != nil {
		_ = body.Close()
	}
	if a.answered.Load() {
		a.finish()
	}
}
