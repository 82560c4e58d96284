package poppy_test

import (
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/session"
)

func (x *sessionFixture) refused(err error, code string) *session.RefusalError {
	x.Helper()
	refusal := errorOfType[*session.RefusalError](x, err)
	if refusal.Code != code {
		x.Fatalf("got %v, want %s", err, code)
	}
	x.is(err, operations.ErrNotPerformed, "shop.example")
	return refusal
}

func TestARejectedTokenIsRefreshedTwiceAtMost(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start().signedIn()
		x.Company.Inject(poppytest.Fault{Kind: poppytest.ExpireToken, Times: 3})
		_ = x.refused(x.try(s, "/orders"), session.CodeInvalidToken)
		x.sent("/v1/orders", 1+3)
		if refreshes := x.Company.Stats().Refreshes; refreshes != 2 {
			x.Errorf("%d refreshes", refreshes)
		}
		x.get(s, "/orders")
	})
}

func TestATokenIsRefreshedBeforeItExpires(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start().signedIn()
		time.Sleep(15*time.Minute - 10*time.Second)
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Unavailable, Path: "*/token"})
		x.get(s, "/orders") // The old token still serves.
		x.get(s, "/orders")
		time.Sleep(time.Minute)
		x.get(s, "/orders")
		x.sent("/v1/orders", 4)
		x.sent("*/token", 3)
	})
}

func TestATokenForTheWrongServiceHasItsMetadataReadAgain(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start().signedIn()
		x.Company.Reconfigure(func(o *poppytest.Options) { o.APIResource = true })
		x.get(s, "/orders")
		x.sent("/v1/orders", 3)
	})
}

func TestNonceChallengesAreAnsweredThreeTimesAtMost(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start().signedIn()
		var nonce atomic.Int64
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Times: poppytest.Always, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", `DPoP error="use_dpop_nonce"`)
			w.Header().Set("DPoP-Nonce", strconv.FormatInt(nonce.Add(1), 10))
			w.WriteHeader(http.StatusUnauthorized)
		})})
		_ = x.refused(x.try(s, "/orders"), session.CodeUseDPoPNonce)
		x.sent("/v1/orders", 1+4)
	})
}

func TestAnEndedSessionIsReplacedOnceAndKeepsItsSignIn(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s, other := x.start().signedIn(), x.start().joined()
		id, before := s.ID(), x.get(s, "/orders")
		x.Company.EndSessions()
		x.atOnce(20, func(i int) error { return x.try([]*poppy.Session{s, other}[i%2], "/orders") })
		after := x.get(s, "/orders")
		if after.SessionID == before.SessionID || after.SessionID != s.SID() || other.SID() != s.SID() || after.UserID != before.UserID || s.ID() != id {
			x.Errorf("from %+v to %+v", before, after)
		}

		x.Company.Inject(poppytest.Fault{Kind: poppytest.EndSession, Times: 2})
		_ = x.refused(x.try(s, "/cart"), session.CodeSessionEnded)
		x.get(s, "/cart")
		x.sent("/v1/cart", 3)
	})
}

func TestAnUnsupportedVersionIsChosenAgainInANewSession(t *testing.T) {
	withSessionFixture(t, poppytest.Options{Version: "0.4"}, func(x *sessionFixture) {
		s := x.start().signedIn()
		sid := s.SID()
		x.Company.SetVersion("1.0")
		x.atOnce(20, func(int) error { return x.try(s, "/orders") })
		if caller := x.get(s, "/orders"); caller.Version != "1.0" || caller.SessionID == sid || x.Company.Stats().Sessions != 2 {
			x.Errorf("the Company saw %+v", caller)
		}
		x.sent("/.well-known/poppy.json", 2)
		if got := x.last("/.well-known/poppy.json").Header.Get("Cache-Control"); got != "no-cache" {
			x.Errorf("the document was fetched with Cache-Control %q", got)
		}
	})
}

func TestAnUnsupportedVersionStandsIfTheChoiceIsTheSame(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start().open(nil)
		x.answer("", 1, http.StatusBadRequest, `{"error":"version_unsupported"}`)
		_ = x.refused(x.try(s, "/cart"), session.CodeVersionUnsupported)
		x.sent("/v1/cart", 1)

		time.Sleep(time.Minute)
		x.Company.SetVersion("2.0")
		x.is(x.try(s, "/cart"), discovery.ErrUnsupportedVersion, "2.0")
	})
}

func TestARequiredExtensionIsNamed(t *testing.T) {
	withSessionFixture(t, poppytest.Options{RequireOperations: true}, func(x *sessionFixture) {
		s := x.start().open(&poppy.SessionOptions{NoOperations: true})
		agenttest.SignIn(x, s)
		_, _, err := agenttest.Do(x.ctx, s, http.MethodPost, x.Company.APIURL("/orders/1001/cancel"), "{}")
		if refusal := x.refused(err, session.CodeExtensionRequired); refusal.Extension != operations.Extension().Name {
			x.Errorf("it names %q", refusal.Extension)
		}
		x.sent("*/cancel", 1)
	})
}

func TestARefusalSaysWhenOurClockIsOff(t *testing.T) {
	for skew, words := range map[time.Duration]string{10 * time.Minute: "10m0s behind", -10 * time.Minute: "10m0s ahead of"} {
		withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
			s := x.start().signedIn()
			sid := s.SID()
			x.Company.Inject(poppytest.Fault{Kind: poppytest.ClockSkew, Duration: skew, Path: "/v1/cart"})
			x.says(x.refused(x.try(s, "/cart"), session.CodeInvalidSession), words, "set the clock")
			x.sent("/v1/cart", 1)
			if caller := x.get(s, "/orders"); caller.SessionID != sid {
				x.Error("invalid_session cost the Session")
			}
		})
	}
}

func TestTheAPIsOwnErrorsPassThroughUntouched(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start().signedIn()
		for _, c := range []struct {
			status          int
			body, challenge string
		}{
			{400, `{"error":"bad_sku"}`, ""},
			{400, strings.Repeat("x", 5<<20), ""},
			{401, `{"error":"who"}`, `Basic realm="shop", error="invalid_token"`},
			{403, `{"error":"forbidden"}`, ""},
			{403, `not JSON`, `Bearer realm="shop"`},
			{404, `{"error":"session_ended"}`, ""},
			{409, `{"error":"conflict"}`, ""},
		} {
			x.answer("", 1, c.status, c.body, "WWW-Authenticate", c.challenge)
			status, body, err := agenttest.Do(x.ctx, s, http.MethodPost, x.Company.APIURL("/cart/items"), "{}")
			if status != c.status || body != c.body || err != nil {
				x.Errorf("%d %.30s came back as %d %.30s, %v", c.status, c.body, status, body, err)
			}
		}
		x.sent("/v1/cart/items", 7)
	})
}

func TestARefusalWhoseBodyNeverEndsHoldsNoCallForLong(t *testing.T) {
	overBothProtocols(t, func(x *sessionFixture) {
		s := x.start().open(nil)
		for _, status := range []int{http.StatusBadRequest, http.StatusBadGateway} {
			x.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.WriteHeader(status)
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			})})
			x.takes(0, 11*time.Second, func() {
				if err := x.try(s, "/cart"); (err == nil) != (status == http.StatusBadGateway) {
					x.Errorf("after a %d: %v", status, err)
				}
			})
		}
	})
}
