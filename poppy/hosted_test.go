package poppy_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

// hostedByHeader knows its users by a header.
func hostedByHeader(c *poppy.Config) {
	c.HostedSignIn.IdentifyUser = func(r *http.Request) (string, error) {
		if name := r.Header.Get("X-User"); name != "" {
			return name, nil
		}
		return "", errors.New("not logged in")
	}
}

// visit opens one of the agent's URLs in user's browser, and checks the status.
func (r *replica) visit(link, user string, want int) *httptest.ResponseRecorder {
	r.fixture.Helper()
	req, page := httptest.NewRequestWithContext(r.fixture.ctx, http.MethodGet, link, nil), httptest.NewRecorder()
	req.Header.Set("X-User", user)
	r.Handler().ServeHTTP(page, req)
	if page.Code != want {
		r.fixture.Fatalf("%s got %d from %s, want %d: %s", user, page.Code, req.URL.Path, want, page.Body)
	}
	return page
}

// link returns the link for the sign-in that s needs to read orders.
func (x *sessionFixture) link(s *poppy.Session) string {
	x.Helper()
	link, err := s.User().SignInLink(x.ctx, x.needsSignIn(s, "/orders").Request.ID)
	x.Must(err)
	return link
}

// consent follows Alice's link to the Company, and returns where that sends person back to.
func (r *replica) consent(link string, person poppytest.Person) string {
	r.fixture.Helper()
	person.Company = r.fixture.Company
	callback, err := person.Callback(r.fixture.ctx, r.visit(link, "alice", http.StatusSeeOther).Header().Get("Location"))
	r.fixture.Must(err)
	return callback.String()
}

func TestAHostedSignInIsBegunOnOneInstanceAndFinishedOnAnother(t *testing.T) {
	withSessionFixture(t, poppytest.Options{Name: "<b>Kettles</b>"}, func(x *sessionFixture) {
		a, b, c := x.start(hostedByHeader), x.start(hostedByHeader), x.start(hostedByHeader)
		s := a.open(nil)
		link := x.link(s)
		x.sent("*/par", 0)
		time.Sleep(12 * time.Hour)
		callback := b.consent(link, poppytest.Person{})
		page := c.visit(callback, "alice", http.StatusOK)
		if body := page.Body.String(); !strings.Contains(body, "&lt;b&gt;Kettles") || page.Header().Get("Referrer-Policy") != "no-referrer" {
			x.Errorf("the page is %s, with %v", body, page.Header())
		}
		x.get(s, "/orders")
		if form, _ := url.ParseQuery(string(x.last("*/par").Body)); form.Get("prompt") != "consent" || strings.Contains(link+callback, "alice") {
			x.Errorf("it pushed %v, for the link %s", form, link)
		}

		a.visit(callback, "alice", http.StatusBadRequest)
		a.visit(link, "alice", http.StatusBadRequest)
		x.sent("*/token", 1)
		if pending := agenttest.All(x, a.alice.SignIns(x.ctx)); len(pending) > 0 {
			x.Errorf("still pending: %+v", pending[0])
		}
	})
}

func TestAnothersBrowserIsRefusedAtBothEnds(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a, b := x.start(hostedByHeader), x.start(hostedByHeader)
		s := a.open(nil)
		link := x.link(s)
		for _, other := range []string{"bob", "Alice", ""} {
			a.visit(link, other, http.StatusForbidden)
			// Alice forwards the Company's page instead, and then tries the code herself.
			callback := a.consent(link, poppytest.Person{Account: "bob"})
			b.visit(callback, other, http.StatusForbidden)
			b.visit(callback, "alice", http.StatusBadRequest)
		}
		x.sent("*/par", 3)
		x.sent("*/token", 0)
		b.visit(a.consent(link, poppytest.Person{}), "alice", http.StatusOK)
		if caller := x.get(s, "/orders"); caller.Account != "alice" {
			x.Errorf("the Company saw %+v", caller)
		}
	})
}

func TestACallbackThatComesTwiceAtOnceIsRedeemedOnce(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		replicas := []*replica{x.start(hostedByHeader), x.start(hostedByHeader)}
		s := replicas[0].open(nil)
		callback, statuses := replicas[0].consent(x.link(s), poppytest.Person{}), make([]int, 2)
		x.atOnce(2, func(i int) error {
			replicas[i].store.intercept(func(c storeCall) error {
				time.Sleep(time.Millisecond)
				return c.do()
			})
			req, page := httptest.NewRequestWithContext(x.ctx, http.MethodGet, callback, nil), httptest.NewRecorder()
			req.Header.Set("X-User", "alice")
			replicas[i].Handler().ServeHTTP(page, req)
			statuses[i] = page.Code
			return nil
		})
		slices.Sort(statuses)
		if !slices.Equal(statuses, []int{http.StatusOK, http.StatusBadRequest}) {
			x.Errorf("the browsers got %v", statuses)
		}
		x.sent("*/token", 1)
		x.get(s, "/orders")
	})
}

func TestAStaleOrAlteredCallbackRedeemsNothing(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start(hostedByHeader)
		s := a.open(nil)
		link := x.link(s)
		_, token, _ := strings.Cut(link, "=")
		superseded := a.consent(link, poppytest.Person{})
		for _, callback := range []string{
			strings.Replace(a.consent(link, poppytest.Person{}), "id.shop.example", "id.tea.example", 1),
			superseded,
			"https://agent.example/signin/callback",
			"https://agent.example/signin/callback?code=c&state=" + token,
			"https://agent.example/signin/start?link=%00",
		} {
			a.visit(callback, "alice", http.StatusBadRequest)
		}
		late := a.consent(link, poppytest.Person{})
		time.Sleep(16 * time.Minute)
		a.visit(late, "alice", http.StatusBadRequest)

		cancelled := a.consent(link, poppytest.Person{})
		x.Must(a.alice.CancelSignIn(x.ctx, x.needsSignIn(s, "/orders").Request.ID))
		a.visit(cancelled, "alice", http.StatusBadRequest)
		a.visit(link, "alice", http.StatusBadRequest)
		x.sent("*/token", 0)
	})
}

func TestDoneHearsHowAHostedSignInEnded(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		var result poppy.SignInResult
		a := x.start(hostedByHeader, func(c *poppy.Config) {
			c.HostedSignIn.Done = func(w http.ResponseWriter, _ *http.Request, r poppy.SignInResult) {
				result = r
				w.WriteHeader(http.StatusNoContent)
			}
		})
		s := a.open(nil)
		link := x.link(s)
		a.visit(link, "bob", http.StatusNoContent)
		x.is(result.Err, poppy.ErrWrongUser)
		if result.User != "" || result.Request != nil {
			x.Errorf("a stranger's result tells %+v", result)
		}
		a.visit(a.consent(link, poppytest.Person{Deny: true}), "alice", http.StatusNoContent)
		x.is(result.Err, signin.ErrDenied)
		x.holds(s, nil, []string{"orders:read"})

		// Anyone can write this in their address bar, so it must not hold up others.
		a.visit(strings.Replace(a.consent(link, poppytest.Person{Deny: true}), "access_denied", "unauthorized_client", 1), "alice", http.StatusNoContent)
		x.is(result.Err, signin.ErrFlowRefused)

		a.visit(a.consent(link, poppytest.Person{}), "alice", http.StatusNoContent)
		if result.Err != nil || result.User != "alice" || result.Request.Company != "shop.example" {
			x.Errorf("the result is %+v", result)
		}
	})
}

func TestACodeIsRedeemedEvenIfTheBrowserLeaves(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start(hostedByHeader)
		s := a.open(nil)
		ctx, cancel := context.WithTimeout(x.ctx, time.Second)
		defer cancel()
		req := httptest.NewRequestWithContext(ctx, http.MethodGet, a.consent(x.link(s), poppytest.Person{}), nil)
		req.Header.Set("X-User", "alice")
		x.slowIssuer(2 * time.Second)
		a.Handler().ServeHTTP(httptest.NewRecorder(), req)
		x.get(s, "/orders")
	})
}

func TestThereIsNoLinkWithoutAWayToKnowTheBrowser(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		_, err := a.alice.SignInLink(x.ctx, x.needsSignIn(a.open(nil), "/orders").Request.ID)
		x.says(err, "IdentifyUser")

		careless := x.start(func(c *poppy.Config) { c.HostedSignIn.InsecureSkipUserCheck = true })
		link := x.link(careless.open(nil))
		a.visit(link, "alice", http.StatusNotFound)
		x.Must(x.Company.Consent(x.ctx, link))
		a.joined()
	})
}

func TestTheHandlerServesWhatDocumentsReturns(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start(hostedByHeader, func(c *poppy.Config) {
			c.ClientID, c.RedirectURIs = "https://agent.example/poppy/agent.json", []string{}
		})
		documents := a.Documents()
		for location, content := range documents {
			if got := a.visit(location, "", http.StatusOK).Body.String(); got != string(content) || strings.Contains(got, `"d"`) {
				x.Errorf("%s serves %s", location, got)
			}
		}
		var metadata struct {
			RedirectURIs []string `json:"redirect_uris"`
		}
		x.Must(json.Unmarshal(documents["https://agent.example/poppy/agent.json"], &metadata))
		if len(documents) != 2 || !slices.Equal(metadata.RedirectURIs, []string{"https://agent.example/poppy/signin/callback"}) {
			x.Errorf("%d documents, which list %q", len(documents), metadata.RedirectURIs)
		}
		a.visit("https://agent.example/agent.json", "", http.StatusNotFound)
	})
}
