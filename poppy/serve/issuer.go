package serve

import (
	"cmp"
	"context"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/go-jose/go-jose/v4"
)

const (
	issuerTimeout     = 10 * time.Second
	maxIssuerDocument = 1 << 20
	// keysFresh is how long a key that the issuer has withdrawn can go unnoticed, and
	// keysUsable how long its keys serve while it cannot be reached.
	keysFresh  = 5 * time.Minute
	keysUsable = 6 * time.Hour
	// refetchPause bounds the fetches that tokens with unknown keys can cause.
	refetchPause = 10 * time.Second
	minRSABits   = 2048
)

var errNoKeys = errors.New("the issuer's keys cannot be fetched")

// An issuer is the authorization server that the operator names.
type issuer struct {
	issuerMetadata
	client *http.Client
	logger *slog.Logger

	keys atomic.Pointer[keySet]
	// fetching guards triedAt and failed, and is held during a fetch.
	fetching sync.Mutex
	triedAt  time.Time
	failed   bool
}

type issuerMetadata struct {
	ID           string   `json:"issuer"`
	KeysURL      string   `json:"jwks_uri"`
	AuthorizeURL string   `json:"authorization_endpoint"`
	TokenURL     string   `json:"token_endpoint"`
	SubjectTypes []string `json:"subject_types_supported"`
	// NamesItself means that every callback has an iss (RFC 9207).
	NamesItself bool `json:"authorization_response_iss_parameter_supported"`
}

type keySet struct {
	keys      []jose.JSONWebKey
	fetchedAt time.Time
}

// discoverIssuer reads an issuer's metadata and keys. Its client follows no redirect,
// which could leave HTTPS or carry the login's secret elsewhere.
func discoverIssuer(ctx context.Context, id string, given *http.Client, logger *slog.Logger) (*issuer, error) {
	client := *cmp.Or(given, http.DefaultClient)
	client.Timeout = issuerTimeout
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	i := &issuer{client: &client, logger: logger, triedAt: time.Now()}
	if err := i.fetchMetadata(ctx, id); err != nil {
		return nil, fmt.Errorf("reading the issuer's metadata: %w", err)
	}
	if i.ID != id { // RFC 8414 §3.3
		return nil, fmt.Errorf("the issuer %s calls itself %.200q, and has to be named exactly so", id, i.ID)
	}
	if !isSafeURL(i.KeysURL) {
		return nil, errors.New("the issuer's metadata has no https jwks_uri")
	}
	if err := i.fetchKeys(ctx); err != nil {
		return nil, fmt.Errorf("reading the issuer's keys: %w", err)
	}
	if len(i.keys.Load().keys) == 0 {
		return nil, errors.New("the issuer publishes no RSA, ECDSA or Ed25519 key for signatures")
	}
	return i, nil
}

// fetchMetadata looks in the three places that MCP's authorization names. OpenID
// Connect's come first, since only they have to describe the login.
func (i *issuer) fetchMetadata(ctx context.Context, id string) error {
	u, err := url.Parse(id)
	if err != nil {
		return err
	}
	const openID, oauth = "/.well-known/openid-configuration", "/.well-known/oauth-authorization-server"
	origin, path := u.Scheme+"://"+u.Host, strings.TrimSuffix(u.EscapedPath(), "/")
	var failures error
	for _, location := range slices.Compact([]string{origin + path + openID, origin + openID + path, origin + oauth + path}) {
		i.issuerMetadata = issuerMetadata{}
		if err = i.get(ctx, location, &i.issuerMetadata); err == nil {
			return nil
		}
		failures = errors.Join(failures, err)
	}
	return failures
}

func (i *issuer) get(ctx context.Context, location string, document any) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return err
	}
	req.Header.Set("Accept", "application/json")
	resp, err := i.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %d", location, resp.StatusCode)
	}
	body, err := bounded.ReadAll(resp.Body, maxIssuerDocument, location)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(body, document); err != nil {
		return fmt.Errorf("%s: %w", location, err)
	}
	return nil
}

// fetchKeys passes over a key that it cannot use (RFC 7517 §5).
func (i *issuer) fetchKeys(ctx context.Context) error {
	var published struct{ Keys []json.RawMessage }
	if err := i.get(ctx, i.KeysURL, &published); err != nil {
		return err
	}
	if published.Keys == nil {
		return fmt.Errorf("%s is no key set", i.KeysURL)
	}
	set := &keySet{fetchedAt: time.Now()}
	for _, text := range published.Keys {
		var key jose.JSONWebKey
		if key.UnmarshalJSON(text) != nil || !key.IsPublic() || key.Use != "" && key.Use != "sig" {
			continue
		}
		if public, isRSA := key.Key.(*rsa.PublicKey); !isRSA || public.N.BitLen() >= minRSABits {
			set.keys = append(set.keys, key)
		}
	}
	i.keys.Store(set)
	return nil
}

// currentKeys returns the keys, fetched anew if they are old. Only one caller waits for
// that, unless they are too old to use.
func (i *issuer) currentKeys(ctx context.Context) (*keySet, error) {
	age := time.Since(i.keys.Load().fetchedAt)
	if age > keysUsable {
		i.refetch(ctx)
	} else if age > keysFresh && i.fetching.TryLock() {
		i.refetchLocked(ctx)
		i.fetching.Unlock()
	}
	set := i.keys.Load()
	if time.Since(set.fetchedAt) > keysUsable {
		return nil, errNoKeys
	}
	return set, nil
}

// refetch fetches the keys, unless that has just been tried.
func (i *issuer) refetch(ctx context.Context) {
	i.fetching.Lock()
	defer i.fetching.Unlock()
	i.refetchLocked(ctx)
}

func (i *issuer) refetchLocked(ctx context.Context) {
	if time.Since(i.triedAt) < refetchPause {
		return
	}
	// A caller who leaves must not use up the try.
	err := i.fetchKeys(context.WithoutCancel(ctx))
	if err != nil {
		i.logger.WarnContext(ctx, "the issuer's keys could not be fetched", "error", err)
	}
	i.triedAt, i.failed = time.Now(), err != nil
}

// lookForKey fetches the keys for a token that none of them fits. If the token may be newer
// than they are, it waits until a fetch is allowed. It fails if the issuer could not be
// asked, since a client takes a 401 for the end of its token.
func (i *issuer) lookForKey(ctx context.Context, issuedAt time.Time) error {
	i.fetching.Lock()
	pause := time.Until(i.triedAt.Add(refetchPause))
	i.fetching.Unlock()
	if issuedAt.After(i.keys.Load().fetchedAt.Add(-clockLeeway)) && clock.Pause(ctx, pause) != nil {
		return errNoKeys
	}
	i.fetching.Lock()
	defer i.fetching.Unlock()
	i.refetchLocked(ctx)
	if i.failed {
		return errNoKeys
	}
	return nil
}
