package conformance

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

func TestTheIssuersPagesAreTheUsersWithoutDirectSignInToo(t *testing.T) {
	withFixture(t, poppytest.Options{Issuer: poppytest.IssuerOptions{NoDirect: true}}, func(x fixture) {
		x.Company.Handle("GET id.shop.example/ask", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `<html><form method=post action=/allow><button>Allow</button></form>`)
		}))
		client := web.New(x.s, nil)
		page := must(client.Fetch(x.Context(), "https://id.shop.example/ask"))(x)
		_, err := client.Submit(x.Context(), page.Forms[0], web.Input{})
		if _, ok := errors.AsType[*web.UserStepError](err); !ok {
			x.Errorf("got %v", err)
		}
	})
}

func TestAChallengeCannotNameAnotherIssuer(t *testing.T) {
	withFixture(t, poppytest.Options{UCP: poppytest.ShopifyLike().UCP}, func(x fixture) {
		x.Company.Network().Handle("other.example", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { x.Error("another issuer was contacted") }))
		s := agenttest.Open(x, x.s.User(), x.Company, &poppy.SessionOptions{OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
			return agenttest.Flow(poppytest.Alice), nil
		}})
		client := must(ucp.Connect(x.Context(), s, nil))(x)
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", `Bearer scope="orders:read", realm="https://other.example", resource_metadata="https://other.example/metadata"`)
			w.WriteHeader(http.StatusUnauthorized)
		})})
		must(client.Search(x.Context(), ucp.SearchRequest{}))(x)
		if grants := x.Company.Grants(); len(grants) != 1 {
			x.Errorf("the Company's own issuer has the grants %+v", grants)
		}
	}, ucp.Plugin(nil))
}

func TestAServicesChallengeLeadsToASignInThatNamesNoResource(t *testing.T) {
	for name, read := range map[string]func(fixture, *poppy.Session){
		"API": func(x fixture, s *poppy.Session) { agenttest.Get(x, s, x.Company.APIURL("/orders")) },
		"MCP": func(x fixture, s *poppy.Session) {
			client := must(mcpclient.Connect(x.Context(), s, nil))(x)
			defer func() { _ = client.Close() }()
			must(mcpclient.Call[any](x.Context(), client, "listOrders", nil))(x)
		},
	} {
		withFixture(t, poppytest.Options{APIResource: true}, func(x fixture) {
			device := signin.Device{Show: func(ctx context.Context, p signin.DevicePrompt) error {
				return x.Company.ConsentDevice(ctx, p.URL, p.UserCode)
			}}
			read(x, agenttest.Open(x, x.s.User(), x.Company, &poppy.SessionOptions{
				OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) { return device, nil },
			}))
			form := must(url.ParseQuery(string(x.Company.RequestsTo(http.MethodPost, "/device_authorization")[0].Body)))(x)
			if form.Has("resource") || form.Get("scope") != "orders:read" {
				x.Errorf("the %s led to a sign-in for %q at %q", name, form["scope"], form["resource"])
			}
		})
	}
}

func TestCredentialsAreNotSentAgainBeforeARetryAfterIsOver(t *testing.T) {
	for step := range 2 {
		withFixture(t, poppytest.Options{}, func(x fixture) {
			pending := must(x.s.RequestSignIn(x.Context(), signin.Request{Scopes: []string{"orders:read"}}))(x)
			signIn := func() error { return x.s.User().SignIn(x.Context(), pending.ID, agenttest.Flow(poppytest.Bob)) }
			x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Path: "/token", Skip: step, Duration: 2 * time.Minute})
			for range 2 {
				err := signIn()
				if _, limited := errors.AsType[*session.RateLimitError](err); !limited || len(x.Company.RequestsTo("", "/token")) != step+1 {
					x.Errorf("at step %d, after %d requests: %v", step+1, len(x.Company.RequestsTo("", "/token")), err)
				}
				time.Sleep(time.Minute)
			}
			if err := signIn(); err != nil {
				x.Errorf("at step %d, after the wait: %v", step+1, err)
			}
		})
	}
}
