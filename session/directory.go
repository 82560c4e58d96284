package session

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// Verifiers may cache the directory for an hour, and its signatures are
	// renewed as often, so a copy always has most of their day left.
	directoryMaxAge            = time.Hour
	directorySignatureLifetime = 24 * time.Hour
	// directoryBackdating keeps created out of the future of a verifier whose
	// clock is behind.
	directoryBackdating = time.Minute
	// directoryRetry bounds an attempt to sign, and is the least time before the next.
	directoryRetry = 10 * time.Second
)

// A directory is the operator's published key set under Web Bot Auth.
type directory struct {
	url, authority string
	keys           []*key
	jwks           []json.RawMessage
	body           []byte
	digest         string

	// signed holds the one current value, and taking it is the lock. Anyone can
	// fetch the directory, so fetching must not cost a call to a KMS.
	signed chan directorySignatures
}

type directorySignatures struct {
	inputs, signatures string
	made, failed       time.Time
}

func newDirectory(rawURL string, keys keySet) (*directory, error) {
	rawURL = strings.TrimSpace(rawURL)
	if rawURL == "" {
		return nil, errors.New("DirectoryURL is empty: give the origin that will serve the keys, such as https://agent.example")
	}
	u, err := parseOwnURL("DirectoryURL", rawURL)
	if err != nil {
		return nil, err
	}
	if u.Host, err = authority(u.Host); err != nil {
		return nil, err
	}
	if u.Path == "" || u.Path == "/" {
		u.Path = directoryPath
	}
	d := &directory{url: u.String(), authority: u.Host, keys: keys.keys, signed: make(chan directorySignatures, 1)}
	if d.jwks, d.body, err = keys.jwks(); err != nil {
		return nil, err
	}
	sum := sha256.Sum256(d.body)
	d.digest = "sha-256=:" + base64.StdEncoding.EncodeToString(sum[:]) + ":"
	d.signed <- directorySignatures{}
	return d, nil
}

func (d *directory) serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "use GET", http.StatusMethodNotAllowed)
		return
	}
	signed, ok := d.signatures(r.Context())
	if !ok {
		http.Error(w, "the key directory cannot be signed just now", http.StatusServiceUnavailable)
		return
	}
	header.Set("Content-Type", "application/http-message-signatures-directory+json")
	header.Set("Content-Length", strconv.Itoa(len(d.body)))
	header.Set("Content-Digest", d.digest)
	// Compressing the body on the way would break its digest.
	header.Set("Cache-Control", "no-transform, max-age="+strconv.Itoa(int(directoryMaxAge.Seconds())))
	header.Set("Signature-Input", signed.inputs)
	header.Set("Signature", signed.signatures)
	if r.Method == http.MethodGet {
		_, _ = w.Write(d.body)
	}
}

// signatures returns recent signatures or, if new ones cannot be made, any that
// will outlast a verifier's cache.
func (d *directory) signatures(ctx context.Context) (current directorySignatures, ok bool) {
	select {
	case current = <-d.signed:
		defer func() { d.signed <- current }()
	case <-ctx.Done():
		return current, false
	}
	if time.Since(current.made) >= directoryMaxAge && time.Since(current.failed) >= directoryRetry {
		// A visitor who hangs up must not waste the call.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), directoryRetry)
		defer cancel()
		if renewed, err := d.sign(ctx); err == nil {
			current = renewed
		} else {
			current.failed = time.Now()
		}
	}
	return current, time.Since(current.made) <= directorySignatureLifetime-directoryMaxAge
}

// sign vouches for the configured authority and never the request's, or anyone
// could point a domain at this server and have the keys vouch for that.
func (d *directory) sign(ctx context.Context) (directorySignatures, error) {
	now := time.Now()
	components := []component{{`"@authority";req`, d.authority}, {`"content-digest"`, d.digest}}
	inputs, signatures := make([]string, len(d.keys)), make([]string, len(d.keys))
	for i, k := range d.keys {
		var err error
		inputs[i], signatures[i], err = k.signMessage(ctx, "binding"+strconv.Itoa(i), "http-message-signatures-directory",
			components, now.Add(-directoryBackdating), now.Add(directorySignatureLifetime))
		if err != nil {
			return directorySignatures{}, err
		}
	}
	return directorySignatures{inputs: strings.Join(inputs, ", "), signatures: strings.Join(signatures, ", "), made: now}, nil
}
