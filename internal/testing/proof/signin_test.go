package proof

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/signin"
)

// seed fixes rapid's seed and number of cases, unless -rapid.seed is given.
func seed(t *testing.T, checks int) {
	if flag.Lookup("rapid.seed").Value.String() != "0" {
		return
	}
	for name, value := range map[string]string{"rapid.seed": "8", "rapid.checks": fmt.Sprint(checks), "rapid.nofailfile": "true"} {
		old := flag.Lookup(name).Value.String()
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = flag.Set(name, old) })
	}
}

// check runs property on fake time, and gives its error to rapid to shrink.
func check(t *testing.T, r *rapid.T, property func(*testing.T) error) {
	var err error
	synctest.Test(t, func(t *testing.T) { err = property(t) })
	if err != nil {
		r.Fatal(err)
	}
}

// An event is something that happens to a User's sign-in.
type event struct {
	Do       string
	Instance int
	Scope    string
	// Fault strikes at Path for the length of the event.
	Fault poppytest.FaultKind
	Path  string
	Times int
}

var modelScopes = []string{"gifts", "points", "returns"}

// A signInModel is what the User may expect, beside two instances of an agent.
type signInModel struct {
	t        *testing.T
	company  *poppytest.Company
	store    store.Store
	sessions [2]*poppy.Session
	rotates  bool
	// slowIssuer holds back the token endpoint's answers, after it has acted.
	slowIssuer atomic.Bool

	// scopes are those of the sign-in that stands, or nil.
	scopes []string
	// forfeit means that a refresh's answer was lost, which may have cost the sign-in.
	forfeit bool
	// refused means that the issuer may have refused a grant. The agent can then take
	// it for one that revokes sign-ins together, and put off revoking until the sign-out.
	refused bool
	// signedOut means that no token may be sent at all.
	signedOut bool
	// strays counts the grants whose tokens never reached the agent.
	strays int
	seen   int // requests
}

func TestSignInFollowsItsModelUnderRandomFaults(t *testing.T) {
	seed(t, 40)
	events := rapid.SliceOfN(rapid.Custom(func(r *rapid.T) event {
		return event{
			Do: rapid.SampledFrom([]string{
				"sign in", "call", "call on both", "expire", "call", "sign in", "wait", "disconnect", "sign out", "restart",
				"sign out during a refresh",
			}).Draw(r, "do"),
			Instance: rapid.IntRange(0, 1).Draw(r, "instance"), Scope: rapid.SampledFrom(modelScopes).Draw(r, "scope"),
			Fault: rapid.SampledFrom([]poppytest.FaultKind{
				"", "", "", poppytest.HangUp, poppytest.LoseAnswer, poppytest.Unavailable, poppytest.ExpireToken, poppytest.EndSession, poppytest.Delay,
			}).Draw(r, "fault"),
			Path:  rapid.SampledFrom([]string{"/token", "/revoke", "/v1/scoped/*"}).Draw(r, "path"),
			Times: rapid.SampledFrom([]int{1, 2, poppytest.Always}).Draw(r, "times"),
		}
	}), 10, 25)
	var total poppytest.Stats
	rapid.Check(t, func(r *rapid.T) {
		issuer := poppytest.IssuerOptions{
			DPoP:       rapid.SampledFrom([]poppytest.DPoPMode{poppytest.DPoPOffered, poppytest.DPoPNonces, poppytest.DPoPOff}).Draw(r, "dpop"),
			NoRotation: rapid.IntRange(0, 3).Draw(r, "rotation") == 3,
		}
		events := events.Draw(r, "events")
		check(t, r, func(t *testing.T) error {
			m := newSignInModel(t, issuer)
			defer func() {
				stats := m.company.Stats()
				total.Refreshes += stats.Refreshes
				total.Revocations += stats.Revocations
				total.Faults += stats.Faults
			}()
			for i, e := range append(events, event{Do: "sign out"}) {
				if err := errors.Join(m.apply(e), m.audit()); err != nil {
					return fmt.Errorf("event %d, %+v: %w", i, e, err)
				}
			}
			return nil
		})
	})
	if total.Refreshes == 0 || total.Revocations == 0 || total.Faults == 0 {
		t.Errorf("the cases reach too little: %+v", total)
	}
}

func newSignInModel(t *testing.T, issuer poppytest.IssuerOptions) *signInModel {
	m := &signInModel{t: t, store: store.NewMemory(), rotates: !issuer.NoRotation, signedOut: true}
	m.company = poppytest.Start(t, &poppytest.Options{InMemory: true, Issuer: issuer, OnRequest: func(r poppytest.Request) {
		if r.URL.Path == "/token" && m.slowIssuer.Load() {
			time.Sleep(8 * time.Second)
		}
	}})
	for _, scope := range modelScopes {
		m.company.HandleAPI(poppytest.Route{Path: "/scoped/" + scope, Scopes: []string{scope}, Handler: func(http.ResponseWriter, *http.Request) {}})
	}
	m.start(0)
	m.start(1)
	return m
}

func (m *signInModel) start(instance int) {
	agent := agenttest.New(m.t, m.company, func(c *poppy.Config) { c.Store = m.store })
	m.sessions[instance] = agenttest.Open(m.t, agent.User("alice"), m.company, nil)
}

func (m *signInModel) apply(e event) error {
	if e.Fault != "" {
		m.company.Inject(poppytest.Fault{Kind: e.Fault, Path: e.Path, Times: e.Times})
		defer time.Sleep(time.Minute) // Whatever backs off is over by then.
		defer m.company.ClearFaults()
	}
	switch e.Do {
	case "sign in":
		return m.signIn(e)
	case "call":
		return m.call(e, e.Instance)
	case "call on both":
		m.company.ExpireTokens()
		return m.call(e, 0, 1, 0, 1)
	case "expire":
		m.company.ExpireTokens()
		return m.call(e, e.Instance)
	case "wait":
		time.Sleep(20 * time.Minute)
	case "disconnect":
		m.company.Disconnect("alice")
		m.scopes, m.strays, m.refused = nil, 0, true
	case "sign out":
		return m.signOut(e)
	case "sign out during a refresh":
		return m.signOutDuringRefresh(e)
	case "restart":
		m.start(e.Instance)
	}
	return nil
}

func (m *signInModel) signIn(e event) error {
	s := m.sessions[e.Instance]
	m.signedOut = false
	if err := s.SignIn(m.t.Context(), agenttest.Flow(poppytest.Alice), signin.Request{Scopes: []string{e.Scope}}); err != nil {
		if e.Fault == "" {
			return err
		}
		return nil // The earlier sign-in stands, which later calls show.
	}
	account, err := s.Account(m.t.Context())
	if err != nil {
		return err
	}
	want := []string{e.Scope}
	if !m.forfeit {
		want = append(want, m.scopes...)
	}
	for _, scope := range want {
		if !slices.Contains(account.Scopes, scope) {
			return fmt.Errorf("after the sign-in the scopes are %v, without %s", account.Scopes, scope)
		}
	}
	m.scopes, m.forfeit = account.Scopes, false
	if live := m.company.Stats().LiveGrants; e.Fault == "" && !m.refused && live > 1+m.strays {
		return fmt.Errorf("%d grants are live after the sign-in, and only %d never reached the agent", live, m.strays)
	}
	return nil
}

func (m *signInModel) signOut(e event) error {
	err := m.sessions[e.Instance].SignOut(m.t.Context())
	if err != nil && e.Fault == "" {
		return err
	}
	time.Sleep(5 * time.Second) // for the other instance to learn of it
	m.scopes, m.forfeit, m.signedOut = nil, false, true
	if live := m.company.Stats().LiveGrants; err == nil && live > m.strays {
		return fmt.Errorf("%d grants outlive the sign-out, and only %d never reached the agent", live, m.strays)
	}
	return nil
}

// signOutDuringRefresh leaves it to the audit to find any token that the refresh brings into use.
func (m *signInModel) signOutDuringRefresh(e event) error {
	m.company.ExpireTokens()
	m.slowIssuer.Store(true)
	defer m.slowIssuer.Store(false)
	var call sync.WaitGroup
	defer call.Wait()
	call.Go(func() {
		_, _, _ = agenttest.Do(m.t.Context(), m.sessions[1-e.Instance], http.MethodGet, m.company.APIURL("/scoped/"+e.Scope), "")
	})
	synctest.Wait()
	if err := m.audit(); err != nil {
		return err
	}
	return m.signOut(e)
}

func (m *signInModel) call(e event, instances ...int) error {
	statuses, errs := make([]int, len(instances)), make([]error, len(instances))
	var calls sync.WaitGroup
	for i, instance := range instances {
		calls.Go(func() {
			statuses[i], _, errs[i] = agenttest.Do(m.t.Context(), m.sessions[instance], http.MethodGet, m.company.APIURL("/scoped/"+e.Scope), "")
		})
	}
	calls.Wait()
	if err := m.audit(); err != nil {
		return err
	}
	granted := slices.Contains(m.scopes, e.Scope)
	for i, err := range errs {
		_, needsSignIn := errors.AsType[*poppy.SignInRequiredError](err)
		switch {
		case statuses[i] == http.StatusOK && !granted:
			return fmt.Errorf("the call succeeded with the scopes %v", m.scopes)
		case needsSignIn && granted && !m.forfeit:
			return fmt.Errorf("the User was asked to sign in for nothing: %w", err)
		case e.Fault == "" && statuses[i] != http.StatusOK && !needsSignIn:
			return fmt.Errorf("without any fault, the call got status %d: %w", statuses[i], err)
		}
	}
	return nil
}

// audit reads what the Company has seen since the last time.
func (m *signInModel) audit() error {
	requests := m.company.Requests()
	for _, r := range requests[m.seen:] {
		if m.signedOut && r.Header.Get("Authorization") != "" {
			return fmt.Errorf("a token went to %s after the sign-out", r.URL.Path)
		}
		if r.URL.Path == "/token" && r.Status == http.StatusOK && slices.Contains(r.Faults, poppytest.LoseAnswer) {
			if strings.Contains(string(r.Body), "grant_type=refresh_token") {
				m.forfeit, m.refused = m.rotates, m.refused || m.rotates
			} else {
				m.strays++
			}
		}
	}
	m.seen = len(requests)
	if violations := m.company.TakeViolations(); len(violations) > 0 {
		return fmt.Errorf("violations: %v", violations)
	}
	if m.company.Stats().RefreshReuses > 0 {
		return errors.New("a refresh token was used again, though its replacement had arrived")
	}
	return nil
}
