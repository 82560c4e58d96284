package poppy_test

import (
	"errors"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// afterFirstSignIn runs test in fake time, with Alice signed in to read her orders.
func afterFirstSignIn(t *testing.T, issuer poppytest.IssuerOptions, test func(*testing.T, *poppytest.Company, *poppy.Session)) {
	synctest.Test(t, func(t *testing.T) {
		co := poppytest.Start(t, &poppytest.Options{InMemory: true, Issuer: issuer})
		s := agenttest.Open(t, agenttest.New(t, co).User("alice"), co, nil)
		agenttest.SignIn(t, s, "orders:read")
		test(t, co, s)
	})
}

// wantSignInToLast checks that the sign-in refreshes, and that a sign-out leaves nothing.
func wantSignInToLast(t *testing.T, co *poppytest.Company, s *poppy.Session) {
	t.Helper()
	co.ExpireTokens()
	agenttest.Get(t, s, co.APIURL("/orders"))
	co.Reconfigure(func(o *poppytest.Options) { o.Issuer.RevokeTogether = false }) // Each has to be named.
	if err := s.SignOut(t.Context()); err != nil || len(co.Grants()) != 0 {
		t.Errorf("after a sign-out: %v, and the Company has %+v", err, co.Grants())
	}
}

func wantSignInLost(t *testing.T, co *poppytest.Company, s *poppy.Session) {
	t.Helper()
	_, _, err := agenttest.Do(t.Context(), s, http.MethodGet, co.APIURL("/orders"), "")
	if _, ok := errors.AsType[*poppy.SignInRequiredError](err); !ok {
		t.Fatalf("got %v, want a need to sign in", err)
	}
}

var likeOpenID = poppytest.IssuerOptions{NeedOfflineAccess: true, RevokeTogether: true}

func TestAReplacedTokenIsRevokedAtOnceWhereThatIsSafe(t *testing.T) {
	afterFirstSignIn(t, poppytest.IssuerOptions{}, func(t *testing.T, co *poppytest.Company, s *poppy.Session) {
		agenttest.SignIn(t, s, "orders:write")
		co.ExpireTokens()
		agenttest.Get(t, s, co.APIURL("/orders"))

		// The new token has worked since, so this is not blamed on the revocation.
		co.Disconnect("alice")
		wantSignInLost(t, co, s)
		agenttest.SignIn(t, s, "orders:read")
		agenttest.SignIn(t, s, "orders:write")
		if stats := co.Stats(); stats.Revocations != 2 || stats.LiveGrants != 1 {
			t.Errorf("got %+v", stats)
		}
	})
}

func TestAtAnOpenIDProviderAReplacedTokenWaitsForSignOut(t *testing.T) {
	afterFirstSignIn(t, likeOpenID, func(t *testing.T, co *poppytest.Company, s *poppy.Session) {
		agenttest.SignIn(t, s, "orders:write")
		wantSignInToLast(t, co, s)
	})
}

func TestAnUnfinishedSignOutDoesNotEndTheNextSignIn(t *testing.T) {
	afterFirstSignIn(t, likeOpenID, func(t *testing.T, co *poppytest.Company, s *poppy.Session) {
		co.Inject(poppytest.Fault{Kind: poppytest.Conflict, Path: "*/revoke"})
		if s.SignOut(t.Context()) == nil {
			t.Fatal("the revocation did not fail")
		}
		agenttest.SignIn(t, s)
		wantSignInToLast(t, co, s)
	})
}

func TestARefreshOvertakenByASignInDoesNotEndIt(t *testing.T) {
	afterFirstSignIn(t, likeOpenID, func(t *testing.T, co *poppytest.Company, s *poppy.Session) {
		co.ExpireTokens()
		co.Inject(poppytest.Fault{Kind: poppytest.Delay, Path: "*/token", Duration: 2 * time.Second})
		done := make(chan error)
		go func() {
			_, _, err := agenttest.Do(t.Context(), s, http.MethodGet, co.APIURL("/orders"), "")
			done <- err
		}()
		time.Sleep(time.Second)
		agenttest.SignIn(t, s, "orders:write")
		if err := <-done; err != nil {
			t.Error(err)
		}
		wantSignInToLast(t, co, s)
	})
}

func TestAnIssuerThatRevokesTogetherUnannouncedCostsOneSignIn(t *testing.T) {
	afterFirstSignIn(t, poppytest.IssuerOptions{RevokeTogether: true}, func(t *testing.T, co *poppytest.Company, s *poppy.Session) {
		agenttest.SignIn(t, s, "orders:write")
		wantSignInLost(t, co, s)
		agenttest.SignIn(t, s, "orders:read")
		agenttest.SignIn(t, s, "orders:write")
		wantSignInToLast(t, co, s)
	})
}

func TestWaitingTokensAreRevokedWhenTheCompanyEndsTheSignIn(t *testing.T) {
	afterFirstSignIn(t, likeOpenID, func(t *testing.T, co *poppytest.Company, s *poppy.Session) {
		agenttest.SignIn(t, s, "orders:write")
		co.Disconnect("alice")
		wantSignInLost(t, co, s)
		if got := len(co.RequestsTo(http.MethodPost, "*/revoke")); got != 1 {
			t.Errorf("%d revocations, want one of the replaced token", got)
		}
	})
}
