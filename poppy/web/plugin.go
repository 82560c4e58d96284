package web

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// PluginOptions configure [Plugin].
type PluginOptions struct {
	// MaxBytes bounds the page that answers a form, where no [Visit] is open. The
	// default is 8 MiB.
	MaxBytes int64
}

// Plugin lets [poppy.User.Approve] and [poppy.User.Settle] send what came from
// this package. [ReadResponse] reads the page that answers. opts may be nil.
//
// What came from a [Visit] needs one that is open in the same Session, on the
// instance that sends it. Without one, the error matches [ErrNoBrowser]. A form
// then stays pending. An operation's approval is recorded at the Company and its
// outcome is unknown, until Settle runs where there is a browser.
func Plugin(opts *PluginOptions) poppy.Plugin {
	return plugin{cmp.Or(cmp.Or(opts, &PluginOptions{}).MaxBytes, defaultMaxBytes)}
}

// ReadResponse returns the page that answered a form that was approved later.
// response is that of a [poppy.Result] or a [poppy.NotPerformedError]. If it is no
// longer kept, the error is [operations.ErrIncomplete], and the outcome stands.
//
// The Page is for reading: to send one of its forms, fetch it again, or give
// its ID to [Tab.Form].
func ReadResponse(response *operations.Response) (*Page, error) {
	if response == nil || response.Incomplete {
		return nil, operations.ErrIncomplete
	}
	var page Page
	if json.Unmarshal(response.Body, &page) != nil || page.URL == "" || page.Status == 0 {
		return nil, errors.New("the response holds no page")
	}
	return &page, nil
}

type plugin struct{ maxBytes int64 }

func (p plugin) Register(r *poppy.Registry) error {
	open := &visits{bySession: map[string][]*Visit{}}
	poppy.SetPluginState(r, open)
	r.Handle(poppy.ChannelWeb, func(ctx context.Context, s *poppy.Session, sending poppy.Delivery) (operations.Reply, error) {
		d := &delivery{site: site{session: s, maxBytes: p.maxBytes}, visit: open.newest(s.ID())}
		if d.visit != nil {
			d.maxBytes = d.visit.maxBytes
		}
		return d.send(ctx, s, sending)
	})
	return nil
}

// visits are those that one Agent has open. Without the plugin there are none
// to keep, and the pointer is nil.
type visits struct {
	mu        sync.Mutex
	bySession map[string][]*Visit
}

func (open *visits) add(v *Visit) {
	if open == nil {
		return
	}
	open.mu.Lock()
	defer open.mu.Unlock()
	open.bySession[v.session.ID()] = append(open.bySession[v.session.ID()], v)
}

func (open *visits) remove(v *Visit) {
	if open == nil {
		return
	}
	open.mu.Lock()
	defer open.mu.Unlock()
	id := v.session.ID()
	open.bySession[id] = slices.DeleteFunc(open.bySession[id], func(other *Visit) bool { return other == v })
	if len(open.bySession[id]) == 0 {
		delete(open.bySession, id)
	}
}

func (open *visits) newest(sessionID string) *Visit {
	open.mu.Lock()
	defer open.mu.Unlock()
	if all := open.bySession[sessionID]; len(all) > 0 {
		return all[len(all)-1]
	}
	return nil
}
