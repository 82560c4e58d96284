package sessions

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/copies"
)

// reviewEvery is how often a Session in use catches up with its Company's
// documents, and keeps its record from expiring.
const reviewEvery = time.Hour

// A Session is an open Session, which outlasts the sids that the Company ends.
// It is safe for concurrent use, and has no goroutine.
type Session struct {
	manager *Manager
	user    string
	folder  vault.Path
	view    atomic.Pointer[View]
}

// A View is a Session under one sid and one copy of the Company's documents.
type View struct {
	*destination.Site
	Spec Spec
	SID  string
	// Account is nil where there is no signing in: without an issuer, or anonymous.
	Account  *grants.Account
	Protocol Protocol
	// Tokens is nil except in drafts 0.1 and 0.2.
	Tokens TokenSession

	session  *Session
	wire     declaredIdentity
	reviewAt atomic.Int64
	signing  atomic.Pointer[signing]
}

// User is the application's name for the User.
func (s *Session) User() string { return s.user }

// Folder holds all that is stored for the User. Once they have been forgotten, it
// stays empty for this Session.
func (s *Session) Folder() vault.Path { return s.folder }

// View returns the Session as it is now.
func (s *Session) View() *View { return s.view.Load() }

// UserID is the User's ID at the Company.
func (v *View) UserID() string { return v.wire.UserID }

// Declares reports whether the Session declares an extension.
func (v *View) Declares(e discovery.Extension) bool { return v.Spec.declares(v.Company, e) }

// Session returns the Session that v is, or was, the View of.
func (v *View) Session() *Session { return v.session }

// Reviewed returns the View for a new request. Once an hour one caller looks at
// the Company and the store again; if that fails, the Session goes on as it is.
func (s *Session) Reviewed(ctx context.Context) *View {
	v := s.View()
	due, now := v.reviewAt.Load(), time.Now()
	if now.UnixNano() < due || !v.reviewAt.CompareAndSwap(due, now.Add(time.Minute).UnixNano()) {
		return v
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	company, err := s.manager.Sites.Discovery.Discover(copies.ForSession(ctx), v.Company.Domain)
	if err == nil {
		// A new version would cost the cart. It can wait until the old one is refused.
		if company.Version != v.Company.Version && company.Identifier == v.Company.Identifier {
			company = v.Company
		}
		err = s.move(ctx, v, company, "")
	}
	if errors.Is(err, vault.ErrForgotten) {
		v.reviewAt.Store(now.Add(reviewEvery).UnixNano())
	} else if err != nil {
		s.manager.Logger.WarnContext(ctx, "a Session could not be reviewed", "company", v.Company.Domain, "error", err)
	}
	return s.View()
}

// RecheckSoon brings the next review forward to the expiry of the Company's documents.
// A Company that has changed its issuer says no more than invalid_session.
func (v *View) RecheckSoon() {
	v.reviewAt.Store(min(v.reviewAt.Load(), v.Company.ExpiresAt.UnixNano()))
}

// Replace gives the Session a new sid, unless it has already left the one that
// the Company ended (§5.5).
func (s *Session) Replace(ctx context.Context, ended string) error {
	for v := s.View(); v.SID == ended; v = s.View() {
		if err := s.move(ctx, v, v.Company, ended); err != nil {
			return fmt.Errorf("replacing the Session that %s ended: %w", v.Company.Domain, err)
		}
	}
	return nil
}

// Rediscover chooses a version again after the Company refused that of v, and
// reports whether the choice changed (§3.4).
func (s *Session) Rediscover(ctx context.Context, v *View) (bool, error) {
	company, err := s.manager.Sites.Discovery.Refresh(ctx, v.Company)
	if err != nil || company.Version == v.Company.Version {
		return false, err
	}
	for now := s.View(); now.Company.Version == v.Company.Version; now = s.View() {
		if err := s.move(ctx, now, company, ""); err != nil {
			return false, fmt.Errorf("moving the Session at %s to version %s: %w", company.Domain, company.Version, err)
		}
	}
	return true, nil
}

// move makes a new View, unless another caller has already replaced from.
func (s *Session) move(ctx context.Context, from *View, company *discovery.Company, ended string) error {
	// The application chose the Company, and may not want the one that it redirects to now.
	if company.Domain != from.Company.Domain && company.Identifier != from.Company.Identifier {
		return fmt.Errorf("%s now redirects to another Company, %s: open a new Session to use that", from.Company.Domain, company.Domain)
	}
	to, err := s.newView(ctx, company, from.Spec, false, ended)
	if err != nil {
		return err
	}
	if to.SID == from.SID {
		to.signing.Store(from.signing.Load())
	}
	if s.view.CompareAndSwap(from, to) && to.SID != from.SID {
		s.manager.Logger.InfoContext(ctx, "Session replaced", "company", company.Domain, "version", company.Version)
	}
	return nil
}
