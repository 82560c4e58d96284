// Package documents keeps Companies' public documents in the store, so that a new
// process need not fetch them again. The store's failures cost only that.
package documents

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/copies"
	"github.com/poppygo/poppy-go/internal/wire/footprint"
)

const (
	// readTime is how long a read may take before fetching is the better way.
	readTime = 500 * time.Millisecond
	// maxQueued bounds the bytes that wait for a slow store.
	maxQueued = 32 << 20
)

// A Store implements [copies.Store]. It is safe for concurrent use, and runs one
// goroutine while it has something to write.
type Store struct {
	Vault  *vault.Vault
	Logger *slog.Logger
	// Rules describes the network rules for a Company. What was fetched under others is not used.
	Rules func(company string) string

	mu      sync.Mutex
	queue   []*write
	latest  map[copies.Key]*write
	queued  int64
	drained chan struct{}      // nil while nothing is being written
	abandon context.CancelFunc // ends the writing
}

type write struct {
	key    copies.Key
	set    *copies.Set
	weight int64
}

// Load implements [copies.Store].
func (s *Store) Load(ctx context.Context, key copies.Key) *copies.Set {
	s.mu.Lock()
	waiting := s.latest[key]
	s.mu.Unlock()
	if waiting != nil {
		return waiting.set
	}
	timed, cancel := context.WithTimeout(ctx, readTime)
	defer cancel()
	var set *copies.Set
	at, err := s.place(timed, key)
	if err == nil {
		set, err = at.load(timed)
	}
	if err != nil && ctx.Err() == nil {
		s.Logger.WarnContext(ctx, "a stored document could not be read, and is fetched instead", "company", key.Company, "error", err)
	}
	return set
}

// Save implements [copies.Store].
func (s *Store) Save(key copies.Key, set *copies.Set) {
	if set != nil && bodyBytes(set.Answers) > classes[len(classes)-1] {
		set = nil
	}
	w := &write{key: key, set: set}
	w.weight = footprint.Of(w)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.queued+w.weight > maxQueued {
		// The earlier Set is out of date, so it still has to go.
		w.set = nil
		w.weight = footprint.Of(w)
	}
	if s.queued > 2*maxQueued {
		return
	}
	if s.drained == nil {
		ctx, abandon := context.WithCancel(context.Background())
		s.latest, s.drained, s.abandon = map[copies.Key]*write{}, make(chan struct{}), abandon
		go s.writeAll(ctx)
	}
	s.queue, s.latest[key] = append(s.queue, w), w
	s.queued += w.weight
}

func (s *Store) writeAll(ctx context.Context) {
	for w := s.next(nil, false); w != nil; {
		err := s.writeOne(ctx, w)
		if err != nil {
			s.Logger.WarnContext(ctx, "a document was not saved", "company", w.key.Company, "error", err)
		}
		// Each of the rest would wait as long for a store that is down.
		w = s.next(w, ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded))
	}
}

func (s *Store) writeOne(ctx context.Context, w *write) (err error) {
	defer appcode.Recover("saving a document", &err)
	at, err := s.place(ctx, w.key)
	if err != nil {
		return err
	}
	return at.save(ctx, w.set)
}

// next takes done off the queue, and returns the write to make now. With nil, the writing has ended.
func (s *Store) next(done *write, giveUp bool) *write {
	s.mu.Lock()
	defer s.mu.Unlock()
	if done != nil {
		s.queue[0] = nil
		s.queue = s.queue[1:]
		s.queued -= done.weight
		if s.latest[done.key] == done {
			delete(s.latest, done.key)
		}
	}
	if len(s.queue) > 0 && !giveUp {
		return s.queue[0]
	}
	s.abandon()
	close(s.drained)
	s.queue, s.latest, s.queued, s.drained = nil, nil, 0, nil
	return nil
}

// Flush waits until all is written. If ctx ends first, the rest is dropped.
func (s *Store) Flush(ctx context.Context) {
	s.mu.Lock()
	drained, abandon := s.drained, s.abandon
	s.mu.Unlock()
	if drained == nil {
		return
	}
	select {
	case <-drained:
	case <-ctx.Done():
		abandon()
	}
}
