package poppy_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

// appCallback begins a sign-in as a native app does, and returns the URL that the app catches.
func (x *sessionFixture) appCallback(s *poppy.Session, person poppytest.Person) string {
	x.Helper()
	page, err := s.User().StartSignIn(x.ctx, x.needsSignIn(s, "/orders").Request.ID)
	x.Must(err)
	person.Company = x.Company
	callback, err := person.Callback(x.ctx, page)
	x.Must(err)
	return callback.String()
}

func TestFinishSignIn_OnlyForItsOwnUser(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a, b := x.start(hostedByHeader), x.start(hostedByHeader)
		alice, bob := a.open(nil), agenttest.Open(x, a.User("bob"), x.Company, nil)
		alices, bobs := x.appCallback(alice, poppytest.Person{}), x.appCallback(bob, poppytest.Person{Account: "bob"})
		for _, wrong := range [][2]string{{"bob", alices}, {"alice", bobs}, {"carol", alices}, {"alice", ""}, {"alice", "%zz?code=hidden"}} {
			if _, err := b.User(wrong[0]).FinishSignIn(x.ctx, wrong[1]); !errors.Is(err, poppy.ErrNotFound) || strings.Contains(err.Error(), "hidden") {
				x.Errorf("%v: got %v", wrong, err)
			}
		}
		if _, err := b.User("bob").StartSignIn(x.ctx, agenttest.All(x, a.alice.SignIns(x.ctx))[0].ID); !errors.Is(err, poppy.ErrNotFound) {
			x.Errorf("Bob began Alice's sign-in: %v", err)
		}
		x.sent("*/token", 0)

		for s, callback := range map[*poppy.Session]string{alice: alices, bob: bobs} {
			user := b.User(s.User().Name())
			if next, err := user.FinishSignIn(x.ctx, callback); next != "" || err != nil {
				x.Fatalf("got %q, %v", next, err)
			}
			if caller := x.get(s, "/orders"); caller.Account != user.Name() {
				x.Errorf("for %s the Company saw %+v", user.Name(), caller)
			}
			if _, err := user.FinishSignIn(x.ctx, callback); !errors.Is(err, poppy.ErrNotFound) {
				x.Errorf("a second use gave %v", err)
			}
		}
	})
}

func TestFinishSignIn_Declined(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start(hostedByHeader)
		if _, err := a.alice.FinishSignIn(x.ctx, x.appCallback(a.open(nil), poppytest.Person{Deny: true})); !errors.Is(err, signin.ErrDenied) {
			x.Errorf("got %v", err)
		}
	})
}
