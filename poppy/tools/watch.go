package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/client/watching"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/poppy"
)

// WatchOptions configure [Set.Watch].
type WatchOptions struct {
	// Every is the shortest time between two polls, by default 30 seconds. It grows while nothing changes.
	Every time.Duration
	// Until is when the watch ends: by default in a week, and within 30 days.
	Until time.Time
}

// A watchedRead is a call that the worker repeats. It is stored under its watch's Subject.
type watchedRead struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
	// Seen is the digest of the last result that a caller has had.
	Seen string `json:"seen"`
}

// watchedReadKept outlasts the longest watch and its last event.
const watchedReadKept = 40 * 24 * time.Hour

func watchedReads(s *poppy.Session) poppy.Records[watchedRead] {
	return poppy.RecordsOf[watchedRead](s, "tools-watch")
}

// Watch calls a tool that only reads, such as one that gets an order, and has
// [poppy.Agent.Work] call it again from then on. Each change of its Value brings a
// [poppy.EventOrderChanged], for [Set.ReadEvent]. opts may be nil.
//
// Any other tool is refused. Nothing is watched, or parked, if the Result has an Err. To end a
// watch early, repeat the call with an Until that has passed. It also ends when the Company
// no longer has the thing, or the read needs a sign-in or stops being a read.
func (s *Set) Watch(ctx context.Context, name string, args json.RawMessage, opts *WatchOptions) *Result {
	o := *cmp.Or(opts, &WatchOptions{})
	return s.report(ctx, func() (output, error) {
		args, err := checkArguments(args, s.opts.MaxArgumentBytes)
		if err != nil {
			return output{}, err
		}
		subject := "read_" + watching.Digest(name+"\n"+approvals.Canonical(args))
		out, err := s.readWatched(ctx, subject, watchedRead{Name: name, Arguments: args})
		if err != nil {
			return output{}, err
		}
		err = s.session.Watch(ctx, poppy.Watch{Channel: poppy.ChannelTool, Subject: subject, Every: cmp.Or(o.Every, 30*time.Second), Until: o.Until})
		if err != nil {
			return output{}, applicationError{err}
		}
		return out, nil
	})
}

// Watch is [Set.Watch] for a tool of the Company at domain.
func (c *Companies) Watch(ctx context.Context, domain, name string, args json.RawMessage, opts *WatchOptions) (r *Result) {
	domain, err := discovery.ParseDomain(domain)
	if err == nil {
		err = c.allow(domain)
	}
	if err == nil {
		err = c.with(ctx, domain, func(ctx context.Context, s *Set) error {
			r = s.Watch(ctx, name, args, opts)
			return nil
		})
	}
	if err != nil {
		return (&writer{company: domain, limit: c.opts.MaxResultBytes}).failure(outcome.NotPerformed(err))
	}
	return r
}

// readWatched makes the call for a caller, to whom its result is then no news.
func (s *Set) readWatched(ctx context.Context, subject string, read watchedRead) (output, error) {
	out, err := callToRead(ctx, s, finderArguments{Name: read.Name, Arguments: read.Arguments})
	if err != nil {
		return output{}, err
	}
	read.Seen = out.digest()
	return out, watchedReads(s.session).Put(ctx, subject, &read, time.Now().Add(watchedReadKept))
}

func (o output) digest() string { return watching.Digest(approvals.Canonical(o.Value)) }

// pollRead is the [poppy.Watcher] for [poppy.ChannelTool]. Its State is the digest of the last poll's result.
func pollRead(ctx context.Context, in *poppy.Session, w poppy.Watch) (poppy.WatchResult, error) {
	read, err := watchedReads(in).Get(ctx, w.Subject)
	if read == nil {
		return poppy.WatchResult{Done: err == nil}, err
	}
	s := New(in, &Options{MaxArgumentBytes: len(read.Arguments)})
	defer func() { _ = s.Close() }() // The result stands, whatever becomes of a connection.
	out, err := callToRead(watching.Quietly(ctx), s, finderArguments{Name: read.Name, Arguments: read.Arguments})
	switch {
	case endsWatch(err):
		return poppy.WatchResult{Done: true}, nil
	case err != nil:
		return poppy.WatchResult{}, err
	}
	digest := out.digest()
	result := poppy.WatchResult{State: []byte(digest)}
	if digest != read.Seen && digest != string(w.State) {
		result.News = []poppy.News{{Kind: poppy.EventOrderChanged}}
	}
	return result, nil
}

func endsWatch(err error) bool {
	if refusal, ok := errors.AsType[*CompanyError](err); ok {
		return refusal.Status == http.StatusNotFound || refusal.Status == http.StatusGone
	}
	return watching.NeedsUser(err) || errors.Is(err, pipeline.ErrNotARead) || errors.Is(err, ErrNoTool) && !errors.Is(err, discovery.ErrUndetermined)
}
