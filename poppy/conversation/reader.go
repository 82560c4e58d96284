package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/internal/wire/sse"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
)

const (
	// checkpointEvery spaces out the writes of a conversation's place.
	checkpointEvery = time.Second
	// A read that is waiting for working to end is held only briefly: if it ended
	// just before, with no event, the Company would hold the read in full (§8.5).
	longestWorkingWait = 4 * time.Second
	// quietEnough ends a reply where working also covers background work.
	quietEnough = 2 * time.Second
	// maxSavedReason bounds what is stored of an invitation's reason.
	maxSavedReason = 2000
)

var (
	errStopped    = errors.New("the caller stopped reading")
	errNoProgress = errors.New("it keeps saying that there are more events, and sends no new one")
)

// A readFailure is a failure of a read that is worth retrying.
type readFailure struct {
	error
	retryAfter time.Duration
}

func (s *readFailure) Unwrap() error { return s.error }

// A reader hands a conversation's events to yield, each once and in order. It
// serves one call, on one goroutine.
type reader struct {
	*Conversation
	place *place
	yield func(Event) bool
	// checkpoint, if set, stores the place.
	checkpoint     func()
	checkpointedAt time.Time
	// budget, if positive, bounds the bytes of events for a caller that keeps them all.
	budget, spent int64

	// from is where the next read starts. It differs from the place's cursor only
	// while passing over events that come again.
	from string
	// passed has the cursors of the pages in a row that had nothing new.
	passed idWindow
	// seeking is set on the way from the start back to an expired cursor.
	seeking bool

	// The Company's state, which is known only while nothing more is to be read.
	caughtUp, working, closed bool
	reportedWorking           *bool

	fresh     int // new events in all
	repeats   int // in a row
	failures  int // in a row
	idlePolls int // in a row
	lastEvent time.Time
	notBefore time.Time // of the next read

	previews previews
}

func (c *Conversation) reader(at *place, yield func(Event) bool) *reader {
	now := time.Now()
	return &reader{Conversation: c, place: at, yield: yield, from: at.at(), checkpointedAt: now, lastEvent: now}
}

// catchUp reads what there is, without waiting for more.
func (r *reader) catchUp(ctx context.Context) error {
	return r.pollUntil(ctx, func() bool { return true })
}

// replied reports whether the Company has finished replying (§8.7).
func (r *reader) replied() bool {
	background := r.client.session.Company().Traits.WorkingIncludesBackground
	return !r.working || background && !r.place.unanswered && time.Since(r.lastEvent) >= quietEnough
}

// pollUntil reads until it has caught up and done says so, or the conversation has closed.
func (r *reader) pollUntil(ctx context.Context, done func() bool) error {
	for r.caughtUp = false; !r.caughtUp || !r.closed && !done(); {
		if _, err := r.read(ctx, false); err != nil {
			return err
		}
	}
	return nil
}

// follow reads until the conversation has closed. It streams where it can, and
// polls to learn the state, which a stream does not tell on opening.
func (r *reader) follow(ctx context.Context) error {
	streaming, emptyStreams := !r.client.opts.NoStreaming, 0
	for end := streamUnsure; !r.caughtUp || !r.closed; {
		wantStream := streaming && !r.seeking && (r.caughtUp || end == streamUseful)
		var err error
		if end, err = r.read(ctx, wantStream); err != nil {
			return err
		}
		switch end {
		case streamUseful:
			emptyStreams = 0
		case streamEmpty:
			emptyStreams++
			if emptyStreams == maxEmptyStreams {
				streaming = false
				hook.Of(r.client.session).Logger().WarnContext(ctx, "streams bring nothing, so the conversation is polled", "company", r.client.domain())
			}
			if err := clock.Pause(ctx, clock.Backoff(emptyStreams-1, 100*time.Millisecond, time.Second)); err != nil {
				return err
			}
		}
	}
	return nil
}

// read makes one request, and pauses after a [readFailure].
func (r *reader) read(ctx context.Context, wantStream bool) (streamEnd, error) {
	before, seeking := r.fresh, r.seeking
	end, err := r.exchange(ctx, wantStream)
	if r.fresh > before || err == nil && r.caughtUp && !seeking {
		r.failures = 0
	}
	if refused, ok := errors.AsType[*Error](err); ok && (refused.Code == codeCursorExpired || refused.Status == http.StatusGone) && r.from != "" {
		// Only the events can tell whether it has dropped ours, or merely the cursor.
		r.from, r.seeking, r.passed = "", r.place.at() != "", idWindow{}
		err = &readFailure{error: refused}
	}
	failure, ok := errors.AsType[*readFailure](err)
	switch {
	case errors.Is(err, errStopped), err == nil:
		return end, err
	case ctx.Err() != nil:
		return end, ctx.Err()
	case !ok:
		return end, problem.Errorf(r.client.domain(), "reading the conversation with %s: %w", r.client.domain(), err)
	}
	r.caughtUp = false
	r.failures++
	if r.failures >= r.client.opts.MaxFailures || failure.retryAfter > r.client.session.Limits().RetryAfter {
		return end, problem.Errorf(r.client.domain(), "the conversation with %s %w, so try again later (failed reads in a row: %d): %w", r.client.domain(), ErrStalled, r.failures, failure.error)
	}
	return end, clock.Pause(ctx, max(clock.AtLeast(failure.retryAfter), clock.Backoff(r.failures-1, 100*time.Millisecond, 10*time.Second)))
}

// wait returns how long the next read may be held.
func (r *reader) wait() time.Duration {
	longest := r.client.opts.IdleTimeout / 2
	switch {
	case !r.caughtUp:
		return 0
	case r.working:
		return min(time.Duration(r.idlePolls)*time.Second, longestWorkingWait, longest)
	}
	return longest
}

func (r *reader) exchange(ctx context.Context, wantStream bool) (streamEnd, error) {
	wait := r.wait()
	// The answer may be long in coming, so what has been handled is stored first.
	if err := r.maybeCheckpoint(wait > 0); err != nil {
		return streamUnsure, err
	}
	if early := time.Until(r.notBefore); early > 0 {
		if err := clock.Pause(ctx, early); err != nil {
			return streamUnsure, err
		}
	}
	call, cancel := context.WithCancel(ctx)
	defer cancel()
	asked := time.Now()
	resp, err := r.get(call, wait, wantStream)
	if err != nil {
		return streamUnsure, err
	}
	defer func() { _ = resp.Body.Close() }()
	if sse.IsStream(resp) {
		end, err := r.stream(ctx, resp.Body, cancel)
		if err == nil && !wantStream && end != streamUseful {
			err = &readFailure{error: errors.New("it answers with a stream that brings nothing")}
		}
		return end, err
	}

	silence := time.AfterFunc(r.client.opts.IdleTimeout, cancel)
	body, err := bounded.ReadAll(idleResetReader{resp.Body, silence, r.client.opts.IdleTimeout}, r.client.session.Limits().ResponseBytes, "a page of events (Limits.ResponseBytes)")
	silence.Stop()
	switch {
	case errors.Is(err, bounded.ErrTooLarge):
		return streamUnsure, err
	case call.Err() != nil:
		return streamUnsure, &readFailure{error: fmt.Errorf("its answer was silent for %v", r.client.opts.IdleTimeout)}
	case err != nil:
		return streamUnsure, &readFailure{error: err}
	}
	p, err := decodePage(body)
	if err != nil {
		return streamUnsure, &readFailure{error: fmt.Errorf("its answer could not be read: %w", err)}
	}
	before := r.fresh
	if err := r.takePage(ctx, p); err != nil || !r.caughtUp {
		return streamUnsure, err
	}
	r.pace(r.fresh > before, asked)
	return streamUnsure, nil
}

// An idleResetReader restarts a timer at each read, so that it fires only on silence.
type idleResetReader struct {
	io.Reader
	timer *time.Timer
	by    time.Duration
}

func (l idleResetReader) Read(p []byte) (int, error) {
	l.timer.Reset(l.by)
	return l.Reader.Read(p)
}

// pace keeps a Company that holds no read (§8.5) from being asked without pause.
func (r *reader) pace(news bool, asked time.Time) {
	switch {
	case news && r.place.unanswered:
		r.idlePolls = 1
	case news:
		r.idlePolls = 0 // The reply has probably just ended.
	default:
		r.idlePolls++
		if r.idlePolls > 1 {
			r.notBefore = asked.Add(clock.Backoff(r.idlePolls-2, 100*time.Millisecond, longestWorkingWait))
		}
	}
}

func (r *reader) get(ctx context.Context, wait time.Duration, wantStream bool) (*http.Response, error) {
	u, err := address(r.endpoint, r.id, actionRead)
	if err != nil {
		return nil, err
	}
	readQuery(u, r.from, wait)
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Accept", "application/json")
	if wantStream {
		req.Header.Set("Accept", "text/event-stream")
		if r.from != "" {
			req.Header.Set("Last-Event-ID", r.from)
		}
	}
	resp, retryAfter, err := r.client.do(req, r.root())
	if err == nil {
		return resp, nil
	}
	// A failed read says nothing about any message, so it keeps no mark.
	if err = outcome.Cause(err); passing(err) {
		return nil, &readFailure{err, retryAfter}
	}
	return nil, err
}

// passing reports whether a read's error is of the network or the server, rather
// than an answer that asking again would not change.
func passing(err error) bool {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.Status >= http.StatusInternalServerError || refused.Status == http.StatusRequestTimeout
	}
	_, signIn := errors.AsType[*poppy.SignInRequiredError](err)
	_, refusal := errors.AsType[*session.RefusalError](err)
	_, limited := errors.AsType[*session.RateLimitError](err)
	return !signIn && !refusal && !limited && !guard.Permanent(err) &&
		!errors.Is(err, poppy.ErrNotListed) && !errors.Is(err, poppy.ErrForgotten) && !errors.Is(err, poppy.ErrConfirmationNeeded)
}

func (r *reader) takePage(ctx context.Context, p *page) error {
	from, before := r.from, r.fresh
	r.caughtUp = false
	for _, data := range p.Events {
		if _, err := r.take(ctx, data); err != nil {
			return err
		}
	}
	r.from = cmp.Or(p.Cursor, r.from)
	// Events that come again are progress, unless the cursors go in a circle.
	stuck := p.HasMore && r.fresh == before && (r.from == from || len(p.Events) == 0 || !r.passed.add(r.from))
	if r.fresh > before || !p.HasMore {
		r.passed = idWindow{}
	}
	switch {
	case stuck:
		return &readFailure{error: errNoProgress}
	case p.HasMore:
		return nil // Its state can be ahead of its events (§8.5).
	case r.seeking:
		// The last event handled is gone, so all that are left came after it.
		r.from, r.seeking = "", false
		r.place.rewind()
		return r.emit(&Gap{Reason: "the Company no longer keeps some events, which may not all have been read"})
	}
	r.caughtUp, r.closed, r.repeats = true, p.Closed, 0
	r.place.setState(p.state())
	return r.setWorking(*p.Working && !p.Closed)
}

// take handles one recorded event, and returns it if it is new and of a known type.
func (r *reader) take(ctx context.Context, data []byte) (Event, error) {
	if limit := r.client.session.Limits().EventBytes; int64(len(data)) > limit {
		return nil, bounded.Exceeded(anEvent, limit)
	}
	id, event, err := decodeEvent(data, r.client.session)
	if err != nil {
		return nil, err
	}
	switch {
	case r.seeking:
		r.from, r.seeking = id, id != r.place.at()
		return nil, nil
	case r.place.has(id):
		r.repeats++
		return nil, nil
	}
	if r.budget > 0 && r.spent > 0 && r.spent+int64(len(data)) > r.budget {
		return nil, fmt.Errorf("%w: read on for the rest", bounded.Exceeded("the reply (Limits.ResponseBytes)", r.budget))
	}
	// The place moves only once the ledger has what the event holds for it.
	if err := r.note(ctx, event); err != nil {
		return nil, err
	}
	r.place.advance(id)
	r.from, r.repeats, r.lastEvent = id, 0, time.Now()
	r.fresh, r.spent = r.fresh+1, r.spent+int64(len(data))
	if event == nil {
		return nil, nil
	}
	if err := r.emit(event); err != nil {
		return nil, err
	}
	return event, r.maybeCheckpoint(false)
}

const anEvent = "an event (Limits.EventBytes)"

func (r *reader) note(ctx context.Context, event Event) error {
	switch e := event.(type) {
	case *Message:
		r.place.unanswered = e.Role == RoleUser
		delete(r.previews, e.ID)
		// If the need remains after our message or a sign-in, the Company says so again.
		if e.Role == RoleUser || r.signedInSince(ctx, r.place.unmet()) {
			r.place.setNeed(nil)
		}
		if open := r.place.invited(); open != nil && e.ID == r.answerID(open.EventID) {
			r.place.setInvitation(nil)
		}
		return r.noteTerms(ctx, e)
	case *Authorization:
		e.SignIn = r.stamp(ctx)
		kept := *e
		kept.Scopes = strings.Fields(r.client.session.Redact(ctx, strings.Join(e.Scopes, " ")))
		r.place.setNeed(&kept)
	case *Invitation:
		r.place.setInvitation(&Invitation{e.Recorded, plaintext.Shorten(r.client.session.Redact(ctx, e.Reason), maxSavedReason)})
	case *DirectOpened:
		r.place.setInvitation(nil)
	case *StateChange:
		r.place.setState(e.State)
	case *DirectClosed:
		if !r.client.polling { // That would end its own watch before its last messages.
			return r.client.noteClosed(ctx, e.ConversationID)
		}
	}
	return nil
}

func (r *reader) setWorking(active bool) error {
	r.working = active
	if r.reportedWorking != nil && *r.reportedWorking == active {
		return nil
	}
	r.reportedWorking = &active
	return r.emit(&Working{Active: active})
}

func (r *reader) emit(e Event) error {
	if !r.yield(e) {
		return errStopped
	}
	return nil
}

// maybeCheckpoint costs nothing if the place has not moved. It fails only once the
// User has been forgotten, as no one is then left to read for.
func (r *reader) maybeCheckpoint(now bool) error {
	if r.checkpoint != nil && (now || time.Since(r.checkpointedAt) >= checkpointEvery) {
		r.checkpoint()
		r.checkpointedAt = time.Now()
	}
	if r.place.forgotten.Load() {
		return poppy.ErrForgotten
	}
	return nil
}
