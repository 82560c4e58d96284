package poppy

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/signins"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/signin"
)

// A SignInRequest is a sign-in that waits for the User. Any instance can finish
// it, by [User.SignIn] or [User.SignInLink].
type SignInRequest struct {
	// ID names the stored request. It is empty where no sign-in is possible.
	ID string `json:"id"`
	// Company is the Company's domain. CompanyName is what it calls itself.
	Company     string `json:"company"`
	CompanyName string `json:"company_name"`
	// Account is the label from [SessionOptions.Account].
	Account string `json:"account,omitempty"`
	// Origin is that of the call that first needed it. See [WithOrigin].
	Origin string `json:"origin,omitempty"`
	// Scopes are those needed, beyond any that are held. A service may name none;
	// choose some from [discovery.Company.Scopes] then.
	Scopes []string `json:"scopes"`
	// Resources is empty unless the issuer wants a sign-in for each service.
	Resources []string  `json:"resources,omitempty"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

func signInRequest(r *signins.Request) *SignInRequest {
	return &SignInRequest{
		ID: r.ID, Company: r.Domain, CompanyName: plaintext.Line(r.CompanyName), Account: r.Account, Origin: r.Origin,
		Scopes: slices.Clone(r.Wanted.Scopes), Resources: slices.Clone(r.Wanted.Resources), ExpiresAt: r.ExpiresAt,
	}
}

func newSignIn(view *sessions.View, req signin.Request) *signins.Request {
	return &signins.Request{
		Domain: view.Company.Domain, Identifier: view.Company.Identifier, CompanyName: view.Company.Name,
		Account: view.Spec.Account, Wanted: signins.Want(req),
	}
}

// RequestSignIn stores a sign-in to be finished later or elsewhere, as a call
// that needs the account does. It waits for a day.
func (s *Session) RequestSignIn(ctx context.Context, req signin.Request) (*SignInRequest, error) {
	view := s.core.View()
	if err := s.canSignIn(view); err != nil {
		return nil, err
	}
	if err := signin.Available(view.Company, req); err != nil {
		return nil, err
	}
	state, err := view.Account.Reload(ctx)
	if err != nil {
		return nil, err
	}
	request := newSignIn(view, req)
	request.Origin, request.NextRevision = s.originOf(ctx), state.NextRevision()
	stored, err := s.agent.signIns.Add(vault.Bind(ctx, s.core.Folder()), s.core.User(), request)
	if err != nil {
		return nil, err
	}
	return signInRequest(stored), nil
}

// SignIns yields the User's pending sign-ins, oldest first.
func (u *User) SignIns(ctx context.Context) iter.Seq2[*SignInRequest, error] {
	return listed(func() ([]*signins.Request, error) { return u.agent.signIns.List(ctx, u.name) }, signInRequest)
}

// CancelSignIn removes a pending sign-in. Its link stops working.
func (u *User) CancelSignIn(ctx context.Context, id string) error {
	removed, err := u.agent.signIns.End(ctx, u.name, signins.Cancelled, func(r *signins.Request) bool { return r.ID == id })
	if err == nil && removed == 0 {
		err = vault.NotFound("sign-in", id)
	}
	return err
}

// SignIn finishes a pending sign-in by flow, as [Session.SignIn] would. If an
// earlier call got as far as a device code or a one-time code, on this instance
// or another, it goes on from there. So a [signin.Mediated] whose Code returns
// an error can be finished when the User has the code.
func (u *User) SignIn(ctx context.Context, id string, flow signin.Flow) error {
	ctx, leave, err := appcode.Enter(ctx, id)
	if err != nil {
		return err
	}
	defer leave()
	request, release, err := u.agent.signIns.Hold(ctx, u.name, id)
	if err != nil {
		return err
	}
	defer release()
	s, err := u.openToSignIn(ctx, request)
	if err != nil {
		return err
	}
	view := s.core.View()
	asked, err := s.withHeldScopes(ctx, view, request.Wanted.Request())
	if err != nil {
		return err
	}
	f := &resumableFlow{user: u, view: view, request: request, asked: asked}
	grant, err := f.run(ctx, flow)
	if err != nil {
		return s.failed(ctx, view, f.asked, err)
	}
	return s.adopt(ctx, view, f.asked, grant, id)
}

func (u *User) openToSignIn(ctx context.Context, request *signins.Request) (*Session, error) {
	// A stored request does not bring back a User who has been forgotten meanwhile.
	folder, err := u.agent.vault.Known(ctx, u.name)
	if err != nil {
		return nil, err
	}
	s, err := u.Open(vault.Bind(ctx, folder), request.Domain, &SessionOptions{Account: request.Account, Origin: request.Origin})
	if err == nil && s.Company().Identifier != request.Identifier {
		err = fmt.Errorf("%s has changed its issuer since this sign-in was requested; request another", request.Domain)
	}
	return s, err
}
