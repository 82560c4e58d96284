package session

import (
	"crypto/ecdsa"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/poppygo/poppy-go/internal/wire/jws"
)

const (
	// One key serves one sign-in, so it meets an issuer and a few services.
	maxNonces      = 16
	maxNonceLength = 4096

	// The two headers as net/http spells them, which spares converting them.
	dpopHeader  = "Dpop"
	nonceHeader = "Dpop-Nonce"
)

// A DPoPKey proves possession of one sign-in's tokens (§4.5, RFC 9449). Keep it
// as long as the refresh token, and never use it for a second User ID. It is
// safe for concurrent use.
type DPoPKey struct {
	encoder    *jws.Encoder
	thumbprint string

	mu sync.RWMutex
	// nonces has the most recently given last. They are the key's own, because a
	// nonce that two Users sent would link them.
	nonces []nonce
}

type nonce struct {
	origin string
	value  Secret
}

// NewDPoPKey makes a P-256 key.
func NewDPoPKey() (*DPoPKey, error) {
	private, err := jws.GenerateKey()
	if err != nil {
		return nil, err
	}
	return newDPoPKey(private)
}

// ImportDPoPKey reverses [DPoPKey.Export].
func ImportDPoPKey(exported Secret) (*DPoPKey, error) {
	private, err := jws.ImportKey(exported.Reveal())
	if err != nil {
		return nil, fmt.Errorf("importing a DPoP key: %w", err)
	}
	return newDPoPKey(private)
}

func newDPoPKey(private *ecdsa.PrivateKey) (*DPoPKey, error) {
	id, err := jws.Thumbprint(&private.PublicKey)
	if err != nil {
		return nil, err
	}
	encoder, err := jws.NewEncoder(private, struct {
		Type      string          `json:"typ"`
		Algorithm string          `json:"alg"`
		Key       jose.JSONWebKey `json:"jwk"`
	}{"dpop+jwt", jws.ES256, jose.JSONWebKey{Key: &private.PublicKey}})
	if err != nil {
		return nil, err
	}
	return &DPoPKey{encoder: encoder, thumbprint: id}, nil
}

// Export returns the private key, without its nonces.
func (k *DPoPKey) Export() Secret { return NewSecret(jws.ExportKey(k.encoder.Key())) }

// Thumbprint returns the public key's thumbprint (RFC 7638), which is dpop_jkt.
func (k *DPoPKey) Thumbprint() string { return k.thumbprint }

// String names the key by its thumbprint.
func (k *DPoPKey) String() string { return "DPoP key " + k.thumbprint }

// Sign sets req's DPoP header to a new proof, with the newest nonce from req's
// origin. token is the access token that req carries, or nil at the issuer.
// Call it for every attempt. On an error req is unchanged.
func (k *DPoPKey) Sign(req *http.Request, token *AccessToken) error {
	claims, err := targetOf(req)
	if err != nil {
		return err
	}
	claims.IssuedAt, claims.Nonce = time.Now(), k.nonce(originOf(req.URL))
	if token != nil {
		claims.TokenHash = token.hash
	}
	proof, err := k.encoder.Sign(&claims)
	if err != nil {
		return err
	}
	headerOf(req)[dpopHeader] = []string{proof}
	return nil
}

// Observe remembers the DPoP-Nonce in the header of a response from u, and
// reports whether there was a usable one. Call it for every response, since a
// server can change its nonce at any time (RFC 9449 §8.2). The key keeps the
// nonces of the last 16 origins, each of up to 4 KiB.
func (k *DPoPKey) Observe(u *url.URL, header http.Header) bool {
	value := strings.TrimSpace(header.Get(nonceHeader))
	from := originOf(u)
	if from == "" || value == "" || len(value) > maxNonceLength || !visibleASCII(value) {
		return false
	}
	if k.nonce(from) == value {
		return true
	}
	// Copies, so that neither the URL nor the response is kept alive.
	latest := nonce{strings.Clone(from), NewSecret(strings.Clone(value))}

	k.mu.Lock()
	defer k.mu.Unlock()
	k.nonces = slices.DeleteFunc(k.nonces, func(n nonce) bool { return n.origin == from })
	if len(k.nonces) == maxNonces {
		k.nonces = slices.Delete(k.nonces, 0, 1)
	}
	k.nonces = append(k.nonces, latest)
	return true
}

func (k *DPoPKey) nonce(from string) string {
	k.mu.RLock()
	defer k.mu.RUnlock()
	for _, n := range k.nonces {
		if n.origin == from {
			return n.value.Reveal()
		}
	}
	return ""
}
