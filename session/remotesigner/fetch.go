package remotesigner

import (
	"context"
	"crypto"
	"encoding/json"
	"fmt"
	"net/http"

	"github.com/go-jose/go-jose/v4"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/jws"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// FetchKeys returns the P-256 and RSA keys at the agent's jwks_uri, so that
// devices follow a rotation without a new release. There is at least one. An
// Identity lists the key that it prefers first: use that as
// [KeyConfig.PublicKey], and the others as the agent's PublishedKeys.
//
// client must not identify the User: see KeyConfig.PublicKey. nil is a client
// that reaches only public addresses. The fetch is bounded to 1 MiB and 10 s,
// and follows no redirect.
func FetchKeys(ctx context.Context, client *http.Client, jwksURI string) ([]crypto.PublicKey, error) {
	doc, err := guard.Get(ctx, client, jwksURI, guard.GetOptions{What: "the agent's JWKS", Accept: "application/json", MaxRedirects: -1})
	if err != nil {
		return nil, err
	}
	if doc.Status != http.StatusOK {
		return nil, fmt.Errorf("%s answered %d for the agent's JWKS", doc.URL.Host, doc.Status)
	}
	// One by one, because go-jose refuses a whole set for one key of a new type.
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := strictjson.Unmarshal(doc.Body, &set); err != nil {
		return nil, fmt.Errorf("reading the agent's JWKS at %s: %w", doc.URL.Host, err)
	}
	var keys []crypto.PublicKey
	for _, member := range set.Keys {
		var jwk jose.JSONWebKey
		if jwk.UnmarshalJSON(member) != nil {
			continue
		}
		if algorithm, _ := jws.Classify(jwk.Key); algorithm == jws.ES256 || algorithm == jws.PS384 {
			keys = append(keys, jwk.Key)
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("the agent's JWKS at %s has no public P-256 or RSA key", doc.URL.Host)
	}
	return keys, nil
}
