package sessions

import (
	"context"
	"fmt"
	"net/http"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/session"
)

// Standard is the [Protocol] of 1.0 and 0.4.
type Standard struct{ View *View }

// Credential implements [Protocol].
func (s Standard) Credential(ctx context.Context, to destination.Destination, signedOut bool, rejected *grants.Credential) (*grants.Credential, error) {
	v := s.View
	if v.Account == nil || !to.TakesToken() || signedOut {
		return nil, nil
	}
	state, err := v.Account.State(ctx)
	if err != nil || !state.SignedIn() {
		return nil, err
	}
	resource, err := v.Resource(ctx, to)
	if err != nil {
		return nil, err
	}
	return v.Account.Credential(ctx, v, resource, rejected)
}

// Refusal implements [Protocol].
func (s Standard) Refusal(_ destination.Destination, resp *http.Response) *session.RefusalError {
	return session.ReadRefusal(s.View.Company.Domain, resp)
}

// Sign gives req the Session headers and, unless credential is nil, its token
// and proof. Each attempt needs its own.
func (s Standard) Sign(req *http.Request, credential *grants.Credential) error {
	v := s.View
	signer, err := v.signer(req.Context())
	if err != nil {
		return err
	}
	if credential == nil {
		return signer.Sign(req, nil)
	}
	if err := signer.Sign(req, credential.Token); err != nil || !credential.Token.IsDPoP() {
		return err
	}
	if credential.Key == nil {
		return fmt.Errorf("%s issued a DPoP token to a sign-in that has no DPoP key; sign in again", v.Company.Domain)
	}
	return credential.Key.Sign(req, credential.Token)
}
