package poppy

import (
	"context"
	"errors"
	"net/url"

	"github.com/poppygo/poppy-go/internal/lifecycle/signins"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// StartSignIn begins a pending sign-in for a native app, whose system browser has no
// login cookie. It returns the Company's page, for the app to open at once. The Company
// sends the browser to signin/callback beside the client ID: the app catches that URL,
// and its server passes it to [User.FinishSignIn]. Each call voids the one before.
//
// It needs [Config.HostedSignIn], which publishes the callback.
func (u *User) StartSignIn(ctx context.Context, id string) (string, error) {
	if !u.agent.hosted.on() {
		return "", errors.New("StartSignIn needs Config.HostedSignIn.IdentifyUser, without which the agent publishes no callback")
	}
	request, s, err := u.openPending(ctx, func(r *signins.Request) bool { return r.ID == id })
	if err != nil {
		return "", err
	}
	page, err := u.agent.startHosted(ctx, s, id, request.Wanted.Request())
	if err != nil {
		return "", problem.At(request.Domain, err)
	}
	return page, nil
}

// FinishSignIn ends a sign-in with the URL that the Company sent the browser back to. Call it
// on the User whom you have authenticated as the sender of that URL. It looks only among
// that User's own sign-ins: any other callback, like one that has been used, fails with
// [ErrNotFound] and changes nothing.
//
// If next is not empty, the User is not signed in yet. The issuer wants the sign-in
// again with a resource named, and next is the page to open for that.
func (u *User) FinishSignIn(ctx context.Context, callbackURL string) (next string, err error) {
	callback, err := url.Parse(callbackURL)
	if err != nil {
		return "", signins.ErrNoTicket // The parser's error would quote the code.
	}
	query := callback.Query()
	state := query.Get("state")
	_, s, err := u.openPending(ctx, func(r *signins.Request) bool { return state != "" && r.State == state })
	if err != nil {
		return "", err
	}
	_, request, err := u.agent.signIns.Take(ctx, state)
	if err != nil {
		return "", err
	}
	next, err = u.agent.finishHosted(ctx, s, request, query)
	if err != nil {
		return "", problem.At(request.Domain, err)
	}
	return next, nil
}

// openPending returns the User's pending sign-in that matches, and a Session for it.
func (u *User) openPending(ctx context.Context, matches func(*signins.Request) bool) (*signins.Request, *Session, error) {
	requests, err := u.agent.signIns.List(ctx, u.name)
	if err != nil {
		return nil, nil, err
	}
	for _, request := range requests {
		if matches(request) {
			s, err := u.openToSignIn(ctx, request)
			return request, s, err
		}
	}
	return nil, nil, signins.ErrNoTicket
}
