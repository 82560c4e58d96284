// Package agenttest sets up Agents for this module's tests, against poppytest.
package agenttest

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"io"
	"iter"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// ClientID is that of every Agent made here.
const ClientID = "https://agent.example/agent.json"

// Key returns the key of every Agent made here, so that two of them with one
// store are instances of one agent.
var Key = sync.OnceValue(func() crypto.Signer {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		panic(err)
	}
	return key
})

// Config returns the Config of an Agent that reaches co's Network, with a memory store of its own.
func Config(co *poppytest.Company) poppy.Config {
	return poppy.Config{
		ClientID: ClientID, Name: "Errand", Keys: []crypto.Signer{Key()},
		Store:   store.NewMemory(),
		Network: poppy.Network{RootCAs: co.RootCAs(), DialContext: co.DialContext, InsecureAllowAnyAddress: true},
	}
}

// New returns an Agent that co knows, and that closes when the test ends.
func New(t testing.TB, co *poppytest.Company, edits ...func(*poppy.Config)) *poppy.Agent {
	t.Helper()
	config := Config(co)
	for _, edit := range edits {
		edit(&config)
	}
	agent, err := poppy.New(config)
	if err != nil {
		t.Fatal(err)
	}
	co.AddAgent(config.ClientID, agent.Handler())
	t.Cleanup(func() {
		if err := agent.Close(context.Background()); err != nil {
			t.Errorf("closing the Agent: %v", err)
		}
	})
	return agent
}

// Open opens user's Session at co.
func Open(t testing.TB, user *poppy.User, co *poppytest.Company, opts *poppy.SessionOptions) *poppy.Session {
	t.Helper()
	s, err := user.Open(t.Context(), co.Domain(), opts)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Flow signs in to an account at once, with no browser, socket or wait.
func Flow(account poppytest.Account) signin.Flow {
	return signin.Mediated{
		Credentials: func(context.Context, signin.CredentialPrompt) (map[string]session.Secret, error) {
			return map[string]session.Secret{"email": session.NewSecret(account.Email), "password": session.NewSecret(account.Password)}, nil
		},
		Code: func(context.Context, signin.CodePrompt) (session.Secret, error) {
			return session.NewSecret(account.OneTimeCode), nil
		},
	}
}

// SignIn signs s in to Alice's account, by default to read and change orders.
func SignIn(t testing.TB, s *poppy.Session, scopes ...string) {
	t.Helper()
	if len(scopes) == 0 {
		scopes = []string{"orders:read", "orders:write"}
	}
	if err := s.SignIn(t.Context(), Flow(poppytest.Alice), signin.Request{Scopes: scopes}); err != nil {
		t.Fatal(err)
	}
}

// Do sends a request in s, with a JSON body unless that is empty, and returns
// the response's status and body.
func Do(ctx context.Context, s *poppy.Session, method, url, body string) (int, string, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	if body != "" {
		req.Header.Set("Content-Type", "application/json")
	}
	resp, err := s.Client().Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text), err
}

// Get returns the body at url, and fails the test unless the status is 200.
func Get(t testing.TB, s *poppy.Session, url string) string {
	t.Helper()
	status, body, err := Do(t.Context(), s, http.MethodGet, url, "")
	if err != nil || status != http.StatusOK {
		t.Fatalf("GET %s: status %d, %v: %s", url, status, err, body)
	}
	return body
}

// All gathers a list, and fails the test on an error.
func All[T any](t testing.TB, list iter.Seq2[T, error]) []T {
	t.Helper()
	var items []T
	for item, err := range list {
		if err != nil {
			t.Fatal(err)
		}
		items = append(items, item)
	}
	return items
}
