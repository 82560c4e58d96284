package remotesigner_test

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"time"

	"golang.org/x/time/rate"

	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/session/remotesigner"
)

// Both sides of blind signing.
func Example() {
	// On the operator's server. A real one knows its Users, and limits each.
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		log.Fatal(err)
	}
	limiter := rate.NewLimiter(rate.Every(time.Second), 30)
	handler, err := remotesigner.NewBlindHandler([]crypto.Signer{private}, remotesigner.Hooks{
		Authenticate: func(*http.Request) (string, error) { return "alice", nil },
		Limit: func(_ context.Context, user string) (time.Duration, error) {
			fmt.Println(user, "asks for a signature")
			if !limiter.Allow() {
				return time.Second, nil
			}
			return 0, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewTLSServer(handler)
	defer server.Close()

	// On the User's device.
	key, err := remotesigner.NewBlindKey(remotesigner.KeyConfig{URL: server.URL, PublicKey: private.Public(), HTTPClient: server.Client()})
	if err != nil {
		log.Fatal(err)
	}
	identity, err := session.NewIdentity(session.IdentityConfig{ClientID: "https://agent.example/agent.json", Keys: []crypto.Signer{key}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(identity.Assertion(context.Background(), "https://id.shop.example", nil))
	// Output:
	// alice asks for a signature
	// [redacted] <nil>
}
