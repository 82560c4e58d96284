package session_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"log"
	"maps"
	"net/http"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/session"
)

// From an identity to a signed request.
func Example() {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader) // a real agent loads its key: see ReadKey
	if err != nil {
		log.Fatal(err)
	}
	identity, err := session.NewIdentity(session.IdentityConfig{
		ClientID: "https://agent.example/agent.json",
		Name:     "Errand",
		Keys:     []crypto.Signer{key},
	})
	if err != nil {
		log.Fatal(err)
	}

	// One User ID, and so one delegation, for each User at each Company.
	delegation, err := identity.Delegate(context.Background(), session.NewID(), nil)
	if err != nil {
		log.Fatal(err)
	}
	signer, err := delegation.Signer(session.Claims{Audience: "https://shop.example", SID: session.NewID(), Version: "1.0"})
	if err != nil {
		log.Fatal(err)
	}

	req, err := http.NewRequest(http.MethodGet, "https://api.shop.example/v1/products?q=kettle", nil)
	if err != nil {
		log.Fatal(err)
	}
	if err := signer.Sign(req, nil); err != nil {
		log.Fatal(err)
	}
	fmt.Println(identity.JWKSURI())
	fmt.Println(slices.Sorted(maps.Keys(req.Header)))
	// Output:
	// https://agent.example/jwks.json
	// [Poppy-Session Poppy-Version User-Agent]
}

// A key in a KMS. Here a local key stands in for the service's client.
func ExampleExternalKey() {
	kms, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		log.Fatal(err)
	}
	key := session.ExternalKey(kms.Public(), func(_ context.Context, req session.SignRequest) ([]byte, error) {
		fmt.Println("the KMS signs", len(req.Digest), "bytes for", req.Algorithm)
		return kms.Sign(rand.Reader, req.Digest, req.Options)
	})

	identity, err := session.NewIdentity(session.IdentityConfig{ClientID: "https://agent.example/agent.json", Keys: []crypto.Signer{key}})
	if err != nil {
		log.Fatal(err)
	}
	assertion, err := identity.Assertion(context.Background(), "https://id.shop.example", nil)
	fmt.Println(assertion, err)
	// Output:
	// the KMS signs 32 bytes for ES256
	// [redacted] <nil>
}

func ExampleDPoPKey() {
	key, err := session.NewDPoPKey()
	if err != nil {
		log.Fatal(err)
	}
	req, err := http.NewRequest(http.MethodPost, "https://id.shop.example/token", nil)
	if err != nil {
		log.Fatal(err)
	}

	// Show the key each response's header. Its next proof there has the nonce.
	fmt.Println(key.Observe(req.URL, http.Header{"Dpop-Nonce": {"n-1"}}))
	fmt.Println(key.Sign(req, nil), req.Header.Get("DPoP") != "")
	// Output:
	// true
	// <nil> true
}

func ExampleOperator() {
	_, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		log.Fatal(err)
	}
	operator, err := session.NewOperator(session.OperatorConfig{Key: key, DirectoryURL: "https://agent.example"})
	if err != nil {
		log.Fatal(err)
	}
	req, err := http.NewRequest(http.MethodGet, "https://shop.example/kettles", nil)
	if err != nil {
		log.Fatal(err)
	}
	if err := operator.Sign(req); err != nil {
		log.Fatal(err)
	}
	fmt.Println(req.Header.Get("Signature-Agent"))
	// Output: sig1="https://agent.example/.well-known/http-message-signatures-directory"
}

func ExampleFormatExtensions() {
	header, err := session.FormatExtensions([]discovery.Extension{{Name: "operations", Version: "3"}, {Name: "links", Version: "1"}})
	fmt.Println(header, err)
	// Output: "links";v="1", "operations";v="3" <nil>
}
