package session

import (
	"context"
	"crypto"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/poppygo/poppy-go/internal/wire/jws"
)

const (
	directoryPath = "/.well-known/http-message-signatures-directory"

	signatureLabel    = "sig1"
	signatureLifetime = time.Minute
)

// coveredHeaders are signed when a request has them. Poppy needs the first two
// (§5.3). With the rest, the same signature serves UCP.
var coveredHeaders = []struct{ name, component string }{
	{"Poppy-Session", `"poppy-session"`},
	{"Authorization", `"authorization"`},
	{"Content-Digest", `"content-digest"`},
	{"Content-Type", `"content-type"`},
	{"Ucp-Agent", `"ucp-agent"`},
	{"Idempotency-Key", `"idempotency-key"`},
}

// A SignatureAgentForm is a way to write the Signature-Agent header. Revisions
// of Web Bot Auth disagree on it, and a verifier may accept only its own.
type SignatureAgentForm int

const (
	// SignatureAgentDirectory is sig1="<the directory's URL>", as in
	// draft-ietf-webbotauth-httpsig-protocol-01.
	SignatureAgentDirectory SignatureAgentForm = iota
	// SignatureAgentOrigin is sig1="<the directory's origin>", as in the
	// revisions just before that one.
	SignatureAgentOrigin
	// SignatureAgentString is "<the directory's origin>" alone, as Cloudflare
	// documents it.
	SignatureAgentString
)

// OperatorConfig describes the operator signature (§5.3). It prints, logs and
// marshals without its keys.
type OperatorConfig struct {
	// Key signs requests. It is Ed25519, which the most bot defences accept, or
	// P-256, which UCP needs. Use it for nothing else, and for all Users alike.
	// It may be a [ContextSigner], which is then called for every request.
	Key crypto.Signer
	// StandbyKeys are listed in the directory and sign only that: a new key
	// before it is used, and an old one for a while afterwards.
	StandbyKeys []crypto.Signer
	// DirectoryURL is the HTTPS URL at which the [Operator] is served. An origin
	// alone means /.well-known/http-message-signatures-directory there, which is
	// the only path that every Form allows. It is required.
	DirectoryURL string
	// Form is how Signature-Agent is written. The default is
	// [SignatureAgentDirectory].
	Form SignatureAgentForm
}

// shownOperatorConfig is an OperatorConfig without its keys.
type shownOperatorConfig struct {
	Key          Secret
	StandbyKeys  int
	DirectoryURL string
	Form         SignatureAgentForm
}

func (c OperatorConfig) shown() shownOperatorConfig {
	return shownOperatorConfig{StandbyKeys: len(c.StandbyKeys), DirectoryURL: c.DirectoryURL, Form: c.Form}
}

// Format prints c without its keys.
func (c OperatorConfig) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "%+v", c.shown()) }

// LogValue returns c without its keys.
func (c OperatorConfig) LogValue() slog.Value { return slog.AnyValue(c.shown()) }

// MarshalJSON encodes c without its keys.
func (c OperatorConfig) MarshalJSON() ([]byte, error) { return json.Marshal(c.shown()) }

// An Operator signs requests under Web Bot Auth (§5.3, RFC 9421), so that bot
// defences can tell who runs the agent. As an [http.Handler] it serves the key
// directory. It is safe for concurrent use.
type Operator struct {
	key *key
	// agentHeader is Signature-Agent, and agent is how a signature covers it.
	agentHeader string
	agent       component
	directory   *directory
}

// NewOperator checks config and builds the key directory.
func NewOperator(config OperatorConfig) (*Operator, error) {
	o, err := newOperator(config)
	if err != nil {
		return nil, fmt.Errorf("operator signature: %w", err)
	}
	return o, nil
}

func newOperator(config OperatorConfig) (*Operator, error) {
	keys := keySet{algorithms: []string{jws.EdDSA, jws.ES256}, wanted: "an Ed25519 or P-256 key"}
	if err := keys.addSigner("Key", config.Key); err != nil {
		return nil, err
	}
	for i, signer := range config.StandbyKeys {
		if err := keys.addSigner(fmt.Sprintf("StandbyKeys[%d]", i), signer); err != nil {
			return nil, err
		}
	}
	directory, err := newDirectory(config.DirectoryURL, keys)
	if err != nil {
		return nil, err
	}

	named := directory.url
	switch config.Form {
	case SignatureAgentDirectory:
	case SignatureAgentOrigin, SignatureAgentString:
		named = "https://" + directory.authority
		if directory.url != named+directoryPath {
			return nil, fmt.Errorf("this Form names only an origin, so verifiers will look for the keys at %s, not at the DirectoryURL %s", named+directoryPath, directory.url)
		}
	default:
		return nil, fmt.Errorf("there is no Form %d", config.Form)
	}
	quoted, err := httpsfv.Marshal(httpsfv.NewItem(named))
	if err != nil {
		return nil, fmt.Errorf("DirectoryURL %q cannot be sent in a header: %w", named, err)
	}

	o := &Operator{key: keys.keys[0], directory: directory}
	if config.Form == SignatureAgentString {
		o.agentHeader, o.agent = quoted, component{`"signature-agent"`, quoted}
	} else {
		o.agentHeader, o.agent = signatureLabel+"="+quoted, component{`"signature-agent";key="` + signatureLabel + `"`, quoted}
	}
	return o, nil
}

// Sign sets req's Signature-Agent, Signature-Input and Signature headers. Call
// it for every attempt, last of all. On an error req is unchanged.
//
// The signature lasts a minute. It covers the method, authority and path, and
// whichever of these req has: a query, Poppy-Session, Authorization,
// Content-Digest, Content-Type, UCP-Agent and Idempotency-Key. It protects a
// body only through a Content-Digest that the caller has set.
func (o *Operator) Sign(req *http.Request) error {
	target, err := targetOf(req)
	if err != nil {
		return err
	}
	components := append(make([]component, 0, 12),
		component{`"@method"`, target.Method},
		component{`"@authority"`, target.Authority},
		component{`"@path"`, target.Path})
	if req.URL.RawQuery != "" || req.URL.ForceQuery {
		components = append(components, component{`"@query"`, "?" + req.URL.RawQuery})
	}
	components = append(components, o.agent)
	for _, header := range coveredHeaders {
		if lines := req.Header[header.name]; len(lines) > 0 {
			components = append(components, component{header.component, fieldValue(lines)})
		}
	}

	now := time.Now()
	input, signature, err := o.key.signMessage(req.Context(), signatureLabel, "web-bot-auth", components, now, now.Add(signatureLifetime))
	if err != nil {
		return fmt.Errorf("operator signature: %w", err)
	}
	values := [...]string{o.agentHeader, input, signature}
	header := headerOf(req)
	header["Signature-Agent"], header["Signature-Input"], header["Signature"] = values[0:1:1], values[1:2:2], values[2:3:3]
	return nil
}

// DirectoryURL returns the URL at which o must be served.
func (o *Operator) DirectoryURL() string { return o.directory.url }

// JWKs returns the public keys, the signing one first, as for a UCP profile.
// Each kid is the keyid that signatures carry.
func (o *Operator) JWKs() []json.RawMessage {
	jwks := make([]json.RawMessage, len(o.directory.jwks))
	for i, jwk := range o.directory.jwks {
		jwks[i] = slices.Clone(jwk)
	}
	return jwks
}

// ServeHTTP serves the key directory, signed by each key in it.
func (o *Operator) ServeHTTP(w http.ResponseWriter, r *http.Request) { o.directory.serve(w, r) }

// String returns the directory's URL.
func (o *Operator) String() string { return o.directory.url }

// A component is one covered part of a message (RFC 9421 §2).
type component struct{ identifier, value string }

// fieldValue joins a header's lines as RFC 9421 §2.1 does.
func fieldValue(lines []string) string {
	value := strings.Trim(lines[0], " \t")
	for _, line := range lines[1:] {
		value += ", " + strings.Trim(line, " \t")
	}
	return value
}

// signMessage returns one member each of Signature-Input and Signature.
func (k *key) signMessage(ctx context.Context, label, tag string, components []component, created, expires time.Time) (input, signature string, err error) {
	size := 512
	for _, c := range components {
		// A line break would let one value pose as further components (RFC 9421 §2.5).
		if strings.IndexByte(c.value, '\n') >= 0 || strings.IndexByte(c.value, '\r') >= 0 {
			return "", "", errors.New("the value of " + c.identifier + " has a line break")
		}
		size += 2*len(c.identifier) + len(c.value)
	}
	base := make([]byte, 0, size)
	for _, c := range components {
		base = append(append(append(append(base, c.identifier...), ": "...), c.value...), '\n')
	}
	base = append(base, `"@signature-params": `...)

	params := len(base)
	base = append(base, '(')
	for _, c := range components {
		base = append(append(base, c.identifier...), ' ')
	}
	base[len(base)-1] = ')'
	base = strconv.AppendInt(append(base, ";created="...), created.Unix(), 10)
	base = strconv.AppendInt(append(base, ";expires="...), expires.Unix(), 10)
	algorithm := "ed25519"
	if k.algorithm == jws.ES256 {
		algorithm = "ecdsa-p256-sha256"
	}
	for _, part := range [...]string{`;keyid="`, k.id, `";alg="`, algorithm, `";tag="`, tag, `"`} {
		base = append(base, part...)
	}
	input = label + "=" + string(base[params:])

	raw, err := k.sign(ctx, base)
	if err != nil {
		return "", "", err
	}
	return input, label + "=:" + base64.StdEncoding.EncodeToString(raw) + ":", nil
}
