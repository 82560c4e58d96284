package discovery

import (
	"context"
	"errors"
	"slices"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/copies"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// An earlyFetch is a request that was sent before the inquiry came to it. Its
// answer counts only if the inquiry then makes that very request.
type earlyFetch struct {
	inquiry *inquiry
	doc     *guard.Document
	done    chan struct{}
}

// fetchAhead sends requests side by side. stop ends those that are still running.
func (q *inquiry) fetchAhead(ctx context.Context, requests []request) (stop func()) {
	ctx, cancel := context.WithCancel(copies.WithAhead(ctx))
	for _, req := range requests {
		early := &earlyFetch{inquiry: q.client.inquire(q.requested), done: make(chan struct{})}
		early.inquiry.fresh, early.inquiry.copies.Earlier = q.fresh, q.copies.Earlier
		q.early[req] = early
		go func() {
			defer close(early.done)
			defer appcode.Recover("fetching "+req.what, &early.inquiry.failure)
			early.doc = early.inquiry.follow(ctx, req)
		}()
	}
	return func() {
		cancel()
		for _, early := range q.early {
			<-early.done
		}
	}
}

// isFinal waits for an early fetch, and reports whether it went to the end.
func (e *earlyFetch) isFinal() bool {
	<-e.done
	return !errors.Is(e.inquiry.failure, copies.ErrNotAhead)
}

// adopt records what [inquiry.follow] would have, for an early fetch that is final.
func (q *inquiry) adopt(early *earlyFetch) *guard.Document {
	q.giveUp(early.inquiry.failure)
	for _, url := range early.inquiry.urls {
		if !slices.Contains(q.urls, url) {
			q.urls = append(q.urls, url)
		}
	}
	q.lifetime = min(q.lifetime, early.inquiry.lifetime)
	q.copies.Answers = append(q.copies.Answers, early.inquiry.copies.Answers...)
	return early.doc
}

// followUps returns the requests that came after poppy.json.
func (q *inquiry) followUps() []request {
	var requests []request
	for req := range q.fetched {
		if !req.announcesCompany {
			requests = append(requests, req)
		}
	}
	return requests
}
