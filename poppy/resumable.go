package poppy

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/signins"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/signin"
)

// A resumableFlow stores a flow between its steps.
type resumableFlow struct {
	user    *User
	view    *sessions.View
	request *signins.Request
	asked   signin.Request
}

func (f *resumableFlow) run(ctx context.Context, flow signin.Flow) (*signin.Grant, error) {
	flows, err := signin.Rank(f.view.Company, f.asked, flow)
	if err != nil {
		return nil, err
	}
	// The User may already have the code of a flow in progress, so that comes first.
	if i := slices.IndexFunc(flows, func(flow signin.Flow) bool { return f.request.Resumable(kindOf(flow)) != nil }); i > 0 {
		flows = slices.Concat(flows[i:i+1], flows[:i], flows[i+1:])
	}
	return f.user.agent.firstThatWorks(ctx, f.view, flows, func(flow signin.Flow) (*signin.Grant, error) {
		return f.runOne(ctx, flow)
	})
}

func (f *resumableFlow) runOne(ctx context.Context, flow signin.Flow) (*signin.Grant, error) {
	client := f.view.Issuer()
	switch flow := flow.(type) {
	case signin.Device:
		return f.inSteps(ctx, signin.KindDevice, func() (*signin.Grant, *signin.Pending, error) {
			if flow.Show == nil {
				return nil, nil, errors.New("signin.Device.Show is nil, and the User has not been shown a code yet: set it")
			}
			pending, err := client.StartDevice(ctx, f.asked)
			return nil, pending, err
		}, func(pending *signin.Pending) (*signin.Grant, error) {
			return client.FinishDevice(ctx, flow, pending)
		})
	case signin.Mediated:
		return f.inSteps(ctx, signin.KindMediated, func() (*signin.Grant, *signin.Pending, error) {
			return client.StartMediated(ctx, flow, f.asked)
		}, func(pending *signin.Pending) (*signin.Grant, error) {
			return client.FinishMediated(ctx, flow, pending)
		})
	}
	// A loopback listener cannot move to another instance.
	return client.SignIn(ctx, flow, f.asked)
}

func (f *resumableFlow) inSteps(ctx context.Context, kind signin.Kind,
	start func() (*signin.Grant, *signin.Pending, error), finish func(*signin.Pending) (*signin.Grant, error),
) (grant *signin.Grant, err error) {
	pending := f.request.Resumable(kind)
	if pending != nil {
		f.asked = f.request.Asked.Request()
	} else {
		grant, pending, err = start()
		if pending == nil {
			return grant, err
		}
		if err := f.save(ctx, pending); err != nil {
			return nil, err
		}
	}
	if grant, err = finish(pending); err == nil {
		return grant, nil
	}
	if ended(err) {
		pending = nil
	}
	if saveErr := f.save(context.WithoutCancel(ctx), pending); errors.Is(saveErr, vault.ErrUnavailable) {
		err = errors.Join(err, saveErr)
	}
	return nil, err
}

// ended reports whether a flow that failed with err cannot be taken up again.
func ended(err error) bool {
	if refusal, ok := errors.AsType[*signin.Error](err); ok && refusal.Status != 0 {
		return refusal.Status < http.StatusInternalServerError && refusal.Status != http.StatusRequestTimeout
	}
	return slices.ContainsFunc([]error{signin.ErrDenied, signin.ErrExpired, signin.ErrInvalidGrant, signin.ErrNoRefreshToken, signin.ErrMismatch},
		func(kind error) bool { return errors.Is(err, kind) })
}

func (f *resumableFlow) save(ctx context.Context, pending *signin.Pending) error {
	return f.user.agent.signIns.Save(ctx, f.user.name, f.request.ID, f.asked, pending, "")
}
