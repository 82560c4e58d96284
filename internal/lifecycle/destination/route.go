package destination

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/apidoc/descriptions"
	"github.com/poppygo/poppy-go/internal/apidoc/routes"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

const (
	// routeTime bounds the wait for all of a Company's descriptions together.
	routeTime = 90 * time.Second
	// A request asks about each of its redirects. So once waits have added up to
	// routeTime, they are cut to hurriedTime until the period is over.
	hurriedTime = 2 * time.Second
	waitPeriod  = 5 * time.Minute

	// The next description is fetched beside those that are slow, up to maxLoads at once.
	loadStagger = 200 * time.Millisecond
	maxLoads    = 8
)

// route returns the operation that a request is for, and its description. It
// returns an error only if there is none and some description was unreadable.
func (s *Site) route(ctx context.Context, method string, u *url.URL) (route routes.Route, listing string, unsure error) {
	var loads *loader
	defer func() {
		if loads != nil {
			loads.stop()
		}
	}()
	for i, location := range s.descriptions {
		var got loaded
		if loads == nil && s.sites.Descriptions.Ready(s.Company.Domain, location) {
			got.description, got.err = s.sites.Descriptions.Get(ctx, s.Company.Domain, location)
		} else {
			if loads == nil {
				loads = s.newLoader(ctx, i)
			}
			got = loads.await(i)
		}
		if got.err != nil {
			unsure = got.err
		} else if route, ok := got.description.Routes.Match(method, u); ok {
			return route, location, nil
		}
	}
	return routes.Route{}, "", unsure
}

// NeedsLoad reports whether [Site.Find] has to wait for the first description.
func (s *Site) NeedsLoad(u *url.URL, learned *Listed) bool {
	if len(s.descriptions) == 0 || learned != nil || s.sites.Descriptions.Ready(s.Company.Domain, s.descriptions[0]) {
		return false
	}
	host := guard.Authority(u)
	return !s.isDocument(host, u) && !slices.ContainsFunc(s.endpoints, func(l *Listed) bool { return l.matches(host, u) })
}

type loaded struct {
	index       int
	description *descriptions.Description
	err         error
}

// A loader gets a Site's descriptions, in their order, for one call of [Site.route].
type loader struct {
	site    *Site
	ctx     context.Context
	cancel  context.CancelFunc
	leave   func()
	began   time.Time
	next    int
	running int
	ended   chan *loaded
	results map[int]*loaded
}

func (s *Site) newLoader(ctx context.Context, first int) *loader {
	l := &loader{site: s, began: time.Now(), next: first, ended: make(chan *loaded, maxLoads), results: map[int]*loaded{}}
	s.waits.Lock()
	defer s.waits.Unlock()
	limit := routeTime
	if l.began.Before(s.waits.periodEnd) {
		limit = max(routeTime-s.waits.spent, hurriedTime)
	}
	// Work that waits for this caller then waits for the loads too. Nothing waits for l yet.
	ctx, l.leave, _ = appcode.Enter(ctx, l)
	l.ctx, l.cancel = context.WithTimeout(ctx, limit)
	return l
}

// await returns a description. Once the time is up, that is one that the cache has at hand.
func (l *loader) await(index int) loaded {
	for l.results[index] == nil {
		var stagger <-chan time.Time
		if l.next <= index {
			l.start()
		}
		if l.running < maxLoads && l.next < len(l.site.descriptions) {
			stagger = time.After(loadStagger)
		}
		select {
		case got := <-l.ended:
			l.results[got.index] = got
			l.running--
		case <-stagger:
			l.start()
		}
	}
	return *l.results[index]
}

func (l *loader) start() {
	s, got := l.site, &loaded{index: l.next}
	l.next++
	l.running++
	go func() {
		got.description, got.err = s.sites.Descriptions.Get(l.ctx, s.Company.Domain, s.descriptions[got.index])
		l.ended <- got
	}()
}

// stop ends the loads that are left, and counts the time that was waited. Time in
// which other callers waited too counts once.
func (l *loader) stop() {
	l.cancel()
	l.leave()
	w, now := &l.site.waits, time.Now()
	w.Lock()
	defer w.Unlock()
	if !l.began.Before(w.periodEnd) {
		w.periodEnd, w.spent = now.Add(waitPeriod), 0
	}
	w.spent += min(now.Sub(l.began), now.Sub(w.counted))
	w.counted = now
}
