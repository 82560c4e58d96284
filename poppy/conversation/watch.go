package conversation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/client/watching"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
)

const (
	watchedFor = 7 * 24 * time.Hour
	// Most conversations are never closed. One that only an AI answers is polled
	// from slowPace on, once it has been quiet for slowAfter.
	livelyPace = 2 * time.Second
	slowPace   = time.Minute
	slowAfter  = time.Hour
)

// A watchPlace is how far the watcher has read. It is apart from the conversation's
// own place, so that every reader still gets what the watcher has seen.
type watchPlace struct {
	Cursor  string   `json:"cursor,omitempty"`
	Handled int64    `json:"handled,omitempty"`
	Recent  []string `json:"recent,omitempty"`
}

// watchedIDs keeps a watchPlace within the bound on a watch's State.
const watchedIDs = 32

// watch has the worker poll the conversation, from the shortest interval on.
func (c *Conversation) watch(ctx context.Context) {
	lifetime := watchedFor
	if hook.Of(c.client.session).Spec().Anonymous {
		lifetime = keptAnonymous
	}
	watching.Start(ctx, c.client.session, poppy.Watch{Channel: poppy.ChannelConversation, Subject: c.id, Every: livelyPace, Until: time.Now().Add(lifetime)})
}

// poll is the channel's [poppy.Watcher].
func (o Options) poll(ctx context.Context, s *poppy.Session, w poppy.Watch) (poppy.WatchResult, error) {
	o.MaxFailures = 2 // The next poll tries again, but an expired cursor takes two reads.
	c := &Client{session: s, user: s.User(), opts: o, polling: true}
	read, err := c.readSoFar(ctx, w.Subject)
	if err != nil || read.over() || read.inProgress {
		return poppy.WatchResult{Done: err == nil && read.over()}, err
	}
	var from watchPlace
	if json.Unmarshal(w.State, &from) != nil || from.Handled <= read.saved.Handled {
		from = watchPlace{read.saved.Cursor, read.saved.Handled, read.saved.Recent}
	}
	saved := *read.saved
	saved.Cursor, saved.Handled, saved.Recent = from.Cursor, from.Handled, from.Recent
	conv, err := c.Restore(saved)
	if err != nil {
		return poppy.WatchResult{Done: true}, nil //nolint:nilerr // The Company no longer lists that agent.
	}

	found, err := conv.lookAhead(watching.Quietly(ctx))
	// A read that broke off has still got somewhere.
	if ended := endsWatch(err); err != nil && (ended || conv.Saved().Handled == from.Handled) {
		if ended {
			err = nil
		}
		return poppy.WatchResult{Done: ended}, err
	}
	result := poppy.WatchResult{Done: err == nil && conv.State().Closed}
	if !found.isEmpty() {
		if err := clock.Pause(ctx, watching.Grace); err != nil {
			return poppy.WatchResult{}, err
		}
		if read, err = c.readSoFar(ctx, w.Subject); err != nil || read.saved == nil || read.inProgress {
			return poppy.WatchResult{}, err
		}
		if result.News, err = conv.report(ctx, found, read); err != nil {
			return poppy.WatchResult{}, err
		}
	}
	if !result.Done {
		conv.setPace(ctx, w, len(result.News) > 0)
	}
	at := conv.Saved()
	result.State, _ = json.Marshal(watchPlace{at.Cursor, at.Handled, at.Recent[max(len(at.Recent)-watchedIDs, 0):]}) // Strings always encode.
	return result, nil
}

func endsWatch(err error) bool {
	if refused, ok := errors.AsType[*Error](err); ok {
		return refused.Status == http.StatusNotFound || refused.Code == CodeVersionMismatch || refused.Code == CodeInvalidCursor
	}
	return watching.NeedsUser(err)
}

// A finding is an event, and the count of events up to it.
type finding struct {
	eventID string
	handled int64
}

// findings are what one poll has seen that someone should hear of.
type findings struct {
	messages         []finding
	invitation, need finding
}

func (f findings) isEmpty() bool {
	return len(f.messages) == 0 && f.invitation == finding{} && f.need == finding{}
}

// lookAhead reads what there is. Terms go to the ledger, as in any read, and nothing is stored of the place.
func (c *Conversation) lookAhead(ctx context.Context) (found findings, err error) {
	r := c.reader(c.place, func(event Event) bool {
		switch e := event.(type) {
		case *Message:
			if e.Role == RoleCompany {
				found.messages = append(found.messages, finding{e.EventID, c.place.count()})
			}
		case *Invitation:
			found.invitation = finding{e.EventID, c.place.count()}
		case *Authorization:
			found.need = finding{e.EventID, c.place.count()}
		}
		return true
	})
	r.budget = c.client.session.Limits().ResponseBytes
	err = r.catchUp(ctx)
	return found, err
}

// report returns the news among found that no one has read, and stores the sign-in that the Company asks for.
func (c *Conversation) report(ctx context.Context, found findings, read readState) (news []poppy.News, err error) {
	unread := func(f finding) bool {
		return f.eventID != "" && f.handled > read.saved.Handled && !slices.Contains(read.saved.Recent, f.eventID) && !slices.Contains(read.answered, f.eventID)
	}
	now := c.Saved()
	need := now.Authorization
	if need != nil && unread(found.need) {
		anew := need.Code != session.CodeInsufficientScope
		err := hook.Of(c.client.session).RequireSignIn(ctx, c.endpoint, need.Scopes, anew, pipeline.Options{Unattended: true})
		if err != nil && !watching.NeedsUser(err) {
			return nil, err
		}
	}
	// It takes a read to meet a need, so that is told as a message.
	if slices.ContainsFunc(found.messages, unread) || need != nil && unread(found.need) {
		news = append(news, poppy.News{Kind: poppy.EventMessage})
	}
	if now.Invitation != nil && unread(found.invitation) {
		news = append(news, poppy.News{Kind: poppy.EventInvitation})
	}
	return news, nil
}

func (c *Conversation) setPace(ctx context.Context, w poppy.Watch, news bool) {
	state := c.State()
	lively := news || state.HandoffPending || state.Responder == Human
	switch {
	case news, lively && w.Every != livelyPace:
		c.watch(ctx)
	case !lively && w.Every == livelyPace && time.Until(w.Until) < watchedFor-slowAfter && !hook.Of(c.client.session).Spec().Anonymous:
		w.Every = slowPace
		watching.Start(ctx, c.client.session, w)
	}
}

// A readState is what the conversation's own readers have done.
type readState struct {
	saved      *Saved
	inProgress bool
	answered   []string
}

func (r readState) over() bool { return r.saved == nil || r.saved.State.Closed }

// readSoFar looks for a reader first, since one stores its place before it leaves.
func (c *Client) readSoFar(ctx context.Context, id string) (readState, error) {
	note, err := c.readNotes().Get(ctx, id)
	if err != nil {
		return readState{}, err
	}
	note = cmp.Or(note, &readNote{})
	saved, err := c.stored(ctx, id)
	return readState{saved, time.Now().Before(note.Until), note.Answered}, err
}
