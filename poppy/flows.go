package poppy

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/signin"
)

// refusedFor is how long a kind of sign-in that an issuer has refused this agent
// is left alone, so that no User is sent into it in vain.
const refusedFor = 10 * time.Minute

type refusedFlow struct {
	issuer string
	kind   signin.Kind
}

func kindOf(flow signin.Flow) signin.Kind {
	switch flow.(type) {
	case signin.Device:
		return signin.KindDevice
	case signin.Mediated:
		return signin.KindMediated
	}
	return signin.KindDirect
}

// unlessRefused runs a step of a sign-in, unless its kind has lately been refused.
func (a *Agent) unlessRefused(view *sessions.View, kind signin.Kind, step func() error) error {
	key := refusedFlow{view.Company.Identifier, kind}
	if _, refused := a.refusedFlows.Fresh(key); refused {
		return fmt.Errorf("%s sign-in at %s: %w, as it said a few minutes ago: try another flow, or carry on signed out",
			kind, view.Company.Domain, signin.ErrFlowRefused)
	}
	err := step()
	// A refusal with no status came through a browser, whose User could have forged it.
	if refusal, ok := errors.AsType[*signin.Error](err); ok && refusal.Status != 0 && errors.Is(err, signin.ErrFlowRefused) {
		a.refusedFlows.Put(key, cache.Entry[struct{}]{Expires: time.Now().Add(refusedFor)})
	}
	return err
}

// firstThatWorks runs flows in turn, for as long as they cannot be used at all.
func (a *Agent) firstThatWorks(ctx context.Context, view *sessions.View, flows []signin.Flow,
	run func(signin.Flow) (*signin.Grant, error),
) (grant *signin.Grant, err error) {
	for _, flow := range flows {
		err = a.unlessRefused(view, kindOf(flow), func() (err error) {
			grant, err = run(a.notingDevicePage(containedFlow(flow)))
			return err
		})
		if !errors.Is(err, signin.ErrFlowRefused) && !errors.Is(err, signin.ErrUnavailable) {
			break
		}
	}
	return grant, err
}
