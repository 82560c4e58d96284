package pages

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/signin"
)

const (
	// promptTimeout outlasts the lease of an instance that has died.
	promptTimeout = time.Minute
	// cancelCheck is how soon polling ends after its sign-in is cancelled, on any instance.
	cancelCheck = 2 * time.Second
)

// A devicePoll is one instance's wait for the outcome of a Device Sign-In. It outlasts the
// page, to which the person may never come back. err is set before done is closed.
type devicePoll struct {
	done chan struct{}
	err  error
}

func pendingSignIn(ctx context.Context, user *poppy.User, id string) (*poppy.SignInRequest, error) {
	for request, err := range user.SignIns(ctx) {
		if err != nil || request.ID == id {
			return request, err
		}
	}
	return nil, poppy.ErrNotFound
}

// needsDevice prefers Direct Sign-In, which no one can be talked into for another (RFC 10027 §2).
func (v *visit) needsDevice(request *poppy.SignInRequest) bool {
	company, err := v.agent.Discover(v.r.Context(), request.Company)
	if err != nil {
		return false // The link then says what is wrong.
	}
	wanted := signin.Request{Scopes: request.Scopes, Resources: request.Resources}
	_, noDirect := signin.Rank(company, wanted, signin.Direct{})
	_, noDevice := signin.Rank(company, wanted, signin.Device{})
	return noDirect != nil && noDevice == nil
}

func (v *visit) showDevice(request *poppy.SignInRequest) {
	prompt, err := v.devicePrompt()
	if err != nil {
		v.leave(v.afterFailedStart(err))
		return
	}
	if prompt == nil {
		v.redirect(v.root)
		return
	}
	request.Scopes = prompt.Scopes // Those that are held are asked for again.
	v.render(http.StatusOK, &Page{Name: "device", Device: prompt, SignIns: []*SignIn{v.signIn(request)}})
}

// devicePrompt reads the prompt from the store, since another instance may be the one that polls.
func (v *visit) devicePrompt() (*signin.DevicePrompt, error) {
	ctx, cancel := context.WithTimeout(v.r.Context(), promptTimeout)
	defer cancel()
	prompts, err := hook.Of(v.user).SecretRecords(ctx, "device-prompt")
	if err != nil {
		return nil, err
	}
	at := prompts.Named(v.id)
	var poll *devicePoll
	for range lease.Attempts(ctx) {
		prompt, err := vault.Get[signin.DevicePrompt](ctx, at)
		if err != nil {
			return nil, err
		}
		shown := prompt != nil && time.Now().Before(prompt.ExpiresAt)
		if !shown && v.r.Header.Get(refreshHeader) != "" {
			return nil, nil // The code was declined or has expired, and only the person asks for another.
		}
		if poll == nil {
			poll = v.startPolling(at, shown)
		}
		if shown {
			return prompt, nil
		}
		select {
		case <-poll.done:
			return nil, cmp.Or(poll.err, poppy.ErrNotFound)
		default:
		}
	}
	return nil, ctx.Err()
}

// startPolling returns this instance's poll. If a code has been shown, it asks for no other,
// and stands by in case the instance that polls for that one stops.
func (v *visit) startPolling(at vault.Path, shown bool) *devicePoll {
	poll := &devicePoll{done: make(chan struct{})}
	if running, loaded := v.polling.LoadOrStore(v.id, poll); loaded {
		return running.(*devicePoll)
	}
	var flow signin.Device
	if !shown {
		flow.Show = func(ctx context.Context, prompt signin.DevicePrompt) error {
			return vault.Put(ctx, at, &prompt, prompt.ExpiresAt)
		}
	}
	ctx, cancel := context.WithCancel(v.untilShutdown())
	go func() {
		defer cancel()
		for clock.Pause(ctx, cancelCheck) == nil {
			if _, err := pendingSignIn(ctx, v.user, v.id); errors.Is(err, poppy.ErrNotFound) {
				return
			}
		}
	}()
	go func() {
		defer close(poll.done)
		defer v.polling.Delete(v.id)
		defer cancel()
		poll.err = v.user.SignIn(ctx, v.id, flow)
		if poll.err != nil && ctx.Err() == nil {
			v.logger.InfoContext(ctx, "a device sign-in failed", "error", poll.err)
			_ = vault.Delete(ctx, at) // Otherwise the next visit replaces it.
		}
	}()
	return poll
}
