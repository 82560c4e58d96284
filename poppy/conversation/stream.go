package conversation

import (
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/sse"
)

const (
	// maxEmptyStreams in a row show that streaming does not work here, as behind
	// a proxy that buffers or cuts it.
	maxEmptyStreams = 3
	// A stream opens with a working event (§8.6), so it cannot be silent for long.
	openingTimeout = 10 * time.Second
	// shortestHealthy is how long a stream with no new event has to last to count.
	shortestHealthy = 5 * time.Second
	maxPreviews     = 256
)

// A streamEnd says what to make of a stream that has ended.
type streamEnd int

const (
	// streamUnsure calls for a poll. It also stands for a read that was no stream.
	streamUnsure streamEnd = iota
	// streamUseful brought new events, and is opened again at once.
	streamUseful
	// streamEmpty was silent, or ended at once.
	streamEmpty
)

// previews has the messages that deltas were yielded for: true while more can follow.
type previews map[string]bool

type frame struct {
	sse.Event
	err error
}

// stream handles a stream's events until it ends or falls silent. hangUp ends a
// read of body.
func (r *reader) stream(ctx context.Context, body io.Reader, hangUp func()) (streamEnd, error) {
	// Parsing has a goroutine so that this one can keep time.
	frames, done := make(chan frame), make(chan struct{})
	var parsing sync.WaitGroup
	parsing.Go(func() {
		defer close(frames)
		events := sse.NewReader(body, r.client.session.Limits().EventBytes, anEvent)
		for f := (frame{}); f.err == nil; {
			f.Event, f.err = events.Next()
			select {
			case frames <- f:
			case <-done:
				return
			}
		}
	})
	defer parsing.Wait()
	defer hangUp()
	defer close(done)

	r.caughtUp = false
	opened, before := time.Now(), r.fresh
	heard, poll, err := r.takeFrames(ctx, frames)
	if err == nil {
		err = r.dropPreviews()
	}
	switch {
	case poll:
		return streamUnsure, err
	case r.fresh > before:
		return streamUseful, err
	case !heard || time.Since(opened) < shortestHealthy:
		return streamEmpty, err
	}
	return streamUnsure, err
}

// takeFrames reports whether anything came, and whether it stopped because only a
// poll can go on from here.
func (r *reader) takeFrames(ctx context.Context, frames <-chan frame) (heard, poll bool, err error) {
	silence := time.NewTimer(min(openingTimeout, r.client.opts.IdleTimeout))
	defer silence.Stop()
	var flush <-chan time.Time
	for opening := true; ; {
		var f frame
		var open bool
		select {
		case f, open = <-frames:
		case <-flush:
			if err := r.maybeCheckpoint(true); err != nil {
				return heard, false, err
			}
			flush = nil
			continue
		case <-silence.C:
		case <-ctx.Done():
		}
		switch {
		case ctx.Err() != nil:
			return heard, false, ctx.Err()
		case errors.Is(f.err, bounded.ErrTooLarge):
			return heard, false, f.err
		case !open || f.err != nil:
			return heard, false, nil
		}

		switch f.Name {
		case frameWorking:
			active, ok := decodeWorking(f.Data)
			// The first can come ahead of events that it is newer than.
			poll = ok && opening && !active && r.working
			opening = false
			if ok && !poll {
				err = r.setWorking(active)
			}
		case frameDelta:
			err = r.preview(decodeDelta(f.Data))
		case "":
			poll, err = r.takeFrame(ctx, f.Event)
			if flush == nil {
				flush = time.After(checkpointEvery)
			}
		}
		heard = true
		if poll || err != nil {
			return true, poll, err
		}
		silence.Reset(r.client.opts.IdleTimeout)
	}
}

func (r *reader) takeFrame(ctx context.Context, f sse.Event) (poll bool, err error) {
	if !f.IsMessage() {
		return false, nil
	}
	event, err := r.take(ctx, f.Data)
	if r.repeats > remembered {
		return false, &readFailure{error: errors.New("its stream keeps repeating events")}
	}
	switch e := event.(type) {
	case *Authorization:
		return true, err // The next request carries the token, if there is one by now.
	case *StateChange:
		return e.Closed, err
	}
	return false, err
}

func (r *reader) preview(d *Delta) error {
	if d == nil {
		return nil
	}
	live, known := r.previews[d.MessageID]
	if known && !live || !known && len(r.previews) == maxPreviews {
		return nil
	}
	if r.previews == nil {
		r.previews = previews{}
	}
	r.previews[d.MessageID] = true
	return r.emit(d)
}

// dropPreviews follows a stream's end, since pieces may be missed before the next (§8.6).
func (r *reader) dropPreviews() error {
	for _, id := range slices.Sorted(maps.Keys(r.previews)) {
		if !r.previews[id] {
			continue
		}
		r.previews[id] = false
		if err := r.emit(&DeltasDropped{MessageID: id}); err != nil {
			return err
		}
	}
	return nil
}
