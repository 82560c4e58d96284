package remotesigner

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/cloudflare/circl/blindsign/blindrsa"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/jws"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/session"
)

const defaultTimeout = 10 * time.Second

var errBadSignature = errors.New("the remote signer's signature does not verify under PublicKey")

// KeyConfig says how a device reaches the operator's handler.
type KeyConfig struct {
	// URL is the handler's HTTPS URL. It is required.
	URL string
	// PublicKey is the public half of the operator's key: built into the
	// application, or from [FetchKeys]. It is required. Never take it from a
	// source that knows the User, since a key of their own would mark all that is
	// signed for them, blindly or not.
	PublicKey crypto.PublicKey
	// HTTPClient is the application's own client for its server, which
	// authenticates the User by its Transport or its Jar. It is required. A copy
	// is used that follows no redirect.
	HTTPClient *http.Client
	// Timeout bounds each signature. The default is 10 s.
	Timeout time.Duration
}

// NewKey returns a key that has [NewHandler] sign in the clear, for the agent's
// Keys. PublicKey is P-256 or RSA.
//
// The key verifies each signature that it gets. It does not retry, and reports
// a refusal as an [*Error]. It is safe for concurrent use.
func NewKey(config KeyConfig) (session.ContextSigner, error) {
	r, err := newRemote(config)
	if err != nil {
		return nil, err
	}
	return r.key(func(ctx context.Context, message []byte) ([]byte, error) {
		return r.ask(ctx, request{SigningInput: string(message)})
	}), nil
}

// NewBlindKey is like [NewKey], but has [NewBlindHandler] sign without seeing
// what it signs (RFC 9474, RSABSSA-SHA384-PSS-Deterministic). PublicKey is RSA.
// Companies get an ordinary PS384 signature.
func NewBlindKey(config KeyConfig) (session.ContextSigner, error) {
	r, err := newRemote(config)
	if err != nil {
		return nil, err
	}
	public, ok := config.PublicKey.(*rsa.PublicKey)
	if !ok {
		return nil, errors.New("remote signer: PublicKey is a P-256 key, and only RSA can sign blindly")
	}
	client, err := blindrsa.NewClient(variant, public)
	if err != nil {
		return nil, fmt.Errorf("remote signer: %w", err)
	}
	return r.key(func(ctx context.Context, message []byte) ([]byte, error) {
		// This variant's Prepare step leaves a message as it is.
		blinded, state, err := client.Blind(rand.Reader, message)
		if err != nil {
			return nil, fmt.Errorf("blinding a message: %w", err)
		}
		blindSignature, err := r.ask(ctx, request{Blinded: base64url.EncodeToString(blinded)})
		if err != nil {
			return nil, err
		}
		signature, err := client.Finalize(state, blindSignature)
		if err != nil {
			return nil, errBadSignature
		}
		return signature, nil
	}), nil
}

// A remote is one of the operator's keys, as a device knows it.
type remote struct {
	url, keyID string
	public     crypto.PublicKey
	client     http.Client
	timeout    time.Duration
}

func newRemote(config KeyConfig) (*remote, error) {
	u, err := guard.ParseHTTPS(strings.TrimSpace(config.URL))
	if err != nil {
		return nil, fmt.Errorf("remote signer: URL: %w", err)
	}
	if config.HTTPClient == nil {
		return nil, errors.New("remote signer: HTTPClient is nil: give the client with which the application authenticates to its server")
	}
	if config.Timeout < 0 {
		return nil, errors.New("remote signer: Timeout is negative")
	}
	if algorithm, kind := jws.Classify(config.PublicKey); algorithm != jws.ES256 && algorithm != jws.PS384 {
		return nil, fmt.Errorf("remote signer: PublicKey is %s: give a P-256 key, or an RSA key of 2048 bits or more", kind)
	}
	keyID, err := jws.Thumbprint(config.PublicKey)
	if err != nil {
		return nil, fmt.Errorf("remote signer: %w", err)
	}
	r := &remote{url: u.String(), keyID: keyID, public: config.PublicKey, client: *config.HTTPClient, timeout: cmp.Or(config.Timeout, defaultTimeout)}
	// A redirect would take the JWT, and perhaps the User's credentials, elsewhere.
	r.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return r, nil
}

// key returns a key that signs with sign, and checks the result.
func (r *remote) key(sign func(ctx context.Context, message []byte) ([]byte, error)) session.ContextSigner {
	return session.ExternalKey(r.public, func(ctx context.Context, req session.SignRequest) ([]byte, error) {
		if req.Message.IsZero() {
			return nil, errors.New("a remote key signs whole JWTs, not digests: put it in the agent's Keys unwrapped")
		}
		message := []byte(req.Message.Reveal())
		signature, err := sign(ctx, message)
		if err != nil {
			return nil, err
		}
		if !jws.Verify(r.public, message, signature) {
			return nil, errBadSignature
		}
		return signature, nil
	})
}

// ask sends one request, and returns the signature in its answer.
func (r *remote) ask(ctx context.Context, question request) ([]byte, error) {
	question.KeyID = r.keyID
	body, err := json.Marshal(question)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, r.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", headers.Product)
	resp, err := r.client.Do(req) //nolint:bodyclose // bounded.Body closes it
	if err != nil {
		return nil, fmt.Errorf("reaching the remote signer at %s: %w", req.URL.Host, guard.WithoutURL(err))
	}

	var got answer
	text, err := bounded.Body(resp, maxMessageBytes, "it")
	if err == nil {
		err = strictjson.Unmarshal(text, &got)
	}
	if resp.StatusCode != http.StatusOK {
		wait, _ := headers.RetryAfter(resp.Header)
		return nil, &Error{Status: resp.StatusCode, Code: got.Code, Description: got.Description, RetryAfter: wait}
	}
	if err != nil {
		return nil, fmt.Errorf("reading the remote signer's answer: %w", err)
	}
	signature, err := base64url.DecodeString(got.Signature)
	if err != nil || len(signature) == 0 {
		return nil, errors.New("the remote signer's answer has no signature: check that URL is the handler's")
	}
	return signature, nil
}
