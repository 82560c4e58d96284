package drafts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// A record outlasts the Session that it belongs to, which can be resumed for 30
// days, or for one if it is anonymous.
const (
	recordLifetime    = 32 * 24 * time.Hour
	anonymousLifetime = 3 * 24 * time.Hour
	touchEvery        = 24 * time.Hour
)

// A tokenSession is a Session in 0.1 or 0.2. The Company names it, and every request
// carries one of its Session Tokens (§4.2). Those that are signed out are kept
// here. Those that are signed in come from refreshing the Account Token, so the
// account keeps them, under the lease that all instances share.
type tokenSession struct {
	translator
	view     *sessions.View
	identity *session.Identity
	key      *session.DPoPKey

	record atomic.Pointer[record]
	// renewing is the lock for requesting a signed-out token.
	renewing chan struct{}
}

// A record is what is stored for one sid. It never changes, and holds secrets.
type record struct {
	// ID is the Company's session_id, once the Session has started.
	ID string `json:"id,omitempty"`
	// Key is the DPoP key of an anonymous Session, which goes when that does.
	Key string `json:"key,omitempty"`
	// Tokens are signed out, and by resource.
	Tokens  map[string]token `json:"tokens,omitempty"`
	Touched time.Time        `json:"touched"`
}

type token struct {
	Type    string    `json:"type"`
	Value   string    `json:"value"`
	RenewAt time.Time `json:"renew_at"`
}

type storedKey struct {
	Key string `json:"key"`
}

// load resumes the Session from the store. It sends nothing to the Company.
func (s *tokenSession) load(ctx context.Context) (err error) {
	// This key is kept only if the store has none.
	if s.key, err = session.NewDPoPKey(); err != nil {
		return err
	}
	r, err := s.update(ctx, func(r *record) bool { return time.Since(r.Touched) >= touchEvery })
	if err != nil {
		return err
	}
	stored := &storedKey{r.Key}
	if stored.Key == "" {
		// One key serves a User ID, and no other (§4.3).
		stored, err = vault.Update(ctx, s.view.Session().Folder().Kind("draft-key").Named(s.view.UserID()), func(k *storedKey) (*storedKey, time.Time, error) {
			if k != nil {
				return nil, time.Time{}, vault.ErrUnchanged
			}
			return &storedKey{s.key.Export().Reveal()}, time.Time{}, nil
		})
	}
	if err == nil {
		s.key, err = session.ImportDPoPKey(session.NewSecret(stored.Key))
	}
	return err
}

// update reads the record, and writes it if change says so.
func (s *tokenSession) update(ctx context.Context, change func(*record) bool) (*record, error) {
	r, err := vault.Update(ctx, s.view.Session().Folder().Kind("draft-session").Named(s.view.SID), func(r *record) (*record, time.Time, error) {
		known := r != nil
		if !known {
			r = &record{}
		}
		if !change(r) && known {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		r.Touched = time.Now()
		if s.view.Spec.Anonymous {
			r.Key = cmp.Or(r.Key, s.key.Export().Reveal())
			return r, r.Touched.Add(anonymousLifetime), nil
		}
		return r, r.Touched.Add(recordLifetime), nil
	})
	if err == nil {
		s.record.Store(r)
	}
	return r, err
}

// Secrets implements [sessions.TokenSession].
func (s *tokenSession) Secrets() (secrets []session.Secret) {
	if r := s.record.Load(); r != nil {
		for _, t := range r.Tokens {
			secrets = append(secrets, session.NewSecret(t.Value))
		}
	}
	return secrets
}

// AdaptIssuer implements [sessions.TokenSession].
func (s *tokenSession) AdaptIssuer(client *signin.Client) {
	client.Identity, client.DPoPKey = s.identity, s.key
	adaptIssuer(client, s)
}

// Resource implements [sessions.TokenSession]. poppy.json names each one, and no
// service's metadata is read (§4.3).
func (s *tokenSession) Resource(to destination.Destination) string {
	if s.isMCP(to.Listing) {
		return to.Listing
	}
	return s.resources[to.Listing]
}

func (t translator) isMCP(url string) bool {
	return slices.ContainsFunc(t.company.APIs, func(api discovery.API) bool { return api.Type == discovery.TypeMCP && api.URL == url })
}

// Credential implements [sessions.Protocol]. Only a Session's newest token may be
// used (§4.3), so no one request can be signed out. What was proposed signed out can
// still be confirmed in it (Operations 1 §3.2), but a conversation has to wait.
func (s *tokenSession) Credential(ctx context.Context, to destination.Destination, signedOut bool, rejected *grants.Credential) (*grants.Credential, error) {
	if to.Kind < destination.Endpoint {
		return nil, nil
	}
	if s.company.Issuer == nil {
		return nil, lacks(s.company, "start a Session without an issuer", "use its website")
	}
	c, err := s.credential(ctx, s.Resource(to), rejected)
	if err != nil || !signedOut || to.Purpose.Name != forConversation || s.view.Account == nil {
		return c, err
	}
	state, err := s.view.Account.State(ctx)
	if err == nil && state.SignedIn() {
		return nil, fmt.Errorf("under Poppy %s the request would let %s act on what an AI wrote signed out, so %w: Conversation.Reply asks for that",
			s.company.Version, s.company.Domain, pipeline.ErrHeld)
	}
	return c, err
}

func (s *tokenSession) credential(ctx context.Context, resource string, rejected *grants.Credential) (*grants.Credential, error) {
	if _, err := s.id(ctx); err != nil {
		return nil, err
	}
	if account := s.view.Account; account != nil {
		if c, err := account.Credential(ctx, s.view, resource, rejected); c != nil || err != nil {
			return c, err
		}
		if c := s.held(resource, rejected); c != nil {
			return c, nil
		}
		// Renewing signed out has no agreed effect on a Session that another
		// instance has just signed in.
		if _, err := account.Reload(ctx); err != nil {
			return nil, err
		}
		if c, err := account.Credential(ctx, s.view, resource, rejected); c != nil || err != nil {
			return c, err
		}
	}
	if c := s.held(resource, rejected); c != nil {
		return c, nil
	}
	if err := s.renewUnless(ctx, resource, func() bool { return s.held(resource, rejected) != nil }); err != nil {
		return nil, err
	}
	// It is the newest there is, even if the Company has given the same one again.
	return s.ready(s.record.Load().Tokens[resource])
}

// id returns the Company's name for the Session, which it starts if need be.
func (s *tokenSession) id(ctx context.Context) (string, error) {
	if s.record.Load().ID == "" {
		if err := s.renewUnless(ctx, "", func() bool { return s.record.Load().ID != "" }); err != nil {
			return "", err
		}
	}
	return s.record.Load().ID, nil
}

// held returns the signed-out token for resource if it is still worth sending.
func (s *tokenSession) held(resource string, rejected *grants.Credential) *grants.Credential {
	t := s.record.Load().Tokens[resource]
	if !time.Now().Before(t.RenewAt) || rejected != nil && rejected.Token.Value().Reveal() == t.Value {
		return nil
	}
	c, _ := s.ready(t)
	return c
}

func (s *tokenSession) ready(t token) (*grants.Credential, error) {
	access, err := session.NewAccessToken(t.Type, session.NewSecret(t.Value))
	if err != nil {
		return nil, fmt.Errorf("%s gave no usable Session Token: %w", s.company.Domain, err)
	}
	return &grants.Credential{Token: access, Key: s.key}, nil
}

// renewUnless gets a signed-out token, unless done says that another caller or
// instance has made that needless.
func (s *tokenSession) renewUnless(ctx context.Context, resource string, done func() bool) error {
	select {
	case s.renewing <- struct{}{}:
		defer func() { <-s.renewing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if done() {
		return nil
	}
	r, err := s.update(ctx, func(*record) bool { return false })
	// Of two instances that start the Session at once, the one that saves second
	// leaves its own unused, and renews the other's.
	for range 2 {
		if err != nil || done() {
			return err
		}
		id, t, err := s.requestToken(ctx, r.ID, resource)
		if err != nil {
			return err
		}
		if r, err = s.update(ctx, func(r *record) bool { return r.keep(id, resource, t) }); err != nil || r.ID == id {
			return err
		}
	}
	return errors.New("the Session kept changing while its token was renewed; try again")
}

func (r *record) keep(id, resource string, t token) bool {
	if r.ID != "" && r.ID != id {
		return false
	}
	tokens := map[string]token{}
	maps.Copy(tokens, r.Tokens)
	tokens[resource] = t
	r.ID, r.Tokens = id, tokens
	return true
}

// Sign implements [sessions.Protocol].
func (s *tokenSession) Sign(req *http.Request, c *grants.Credential) error {
	req.Header.Set("Authorization", c.Token.Type()+" "+c.Token.Value().Reveal())
	if !c.Token.IsDPoP() {
		return nil
	}
	return c.Key.Sign(req, c.Token)
}
