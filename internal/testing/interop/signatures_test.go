package interop_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/session/remotesigner"
)

// An npmCheck is one input of verify.mjs.
type npmCheck struct {
	Kind     string          `json:"kind"`
	JWT      string          `json:"jwt"`
	JWKS     json.RawMessage `json:"jwks"`
	ClientID string          `json:"clientID"`
	Audience string          `json:"audience"`
	Method   string          `json:"method"`
	URL      string          `json:"url"`
	Token    string          `json:"token"`
	Headers  http.Header     `json:"headers"`
	Field    string          `json:"field"`

	name string
	// want is a pattern for the whole value, or for "refused: " and the reason.
	want string
}

// changed returns a copy of c that has to be refused for a reason that matches.
func (c npmCheck) changed(what, reason string, change func(*npmCheck)) npmCheck {
	c.name, c.want, c.Headers = c.name+", with another "+what, "refused: .*"+reason+".*", c.Headers.Clone()
	change(&c)
	return c
}

func runNPMChecks(t *testing.T, checks []npmCheck) {
	t.Helper()
	input, err := json.Marshal(checks)
	noError(t, err)
	cmd := scriptCommand(t, "verify.mjs")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), t.Output()
	output, err := cmd.Output()
	noError(t, err)
	var results []struct{ Value, Error string }
	noError(t, json.Unmarshal(output, &results))
	if len(results) != len(checks) || len(checks) == 0 {
		t.Fatalf("%d results for %d checks", len(results), len(checks))
	}
	for i, check := range checks {
		if got := cmp.Or(results[i].Value, "refused: "+results[i].Error); !regexp.MustCompile("^" + check.want + "$").MatchString(got) {
			t.Errorf("%s (%s): got %s, want %s", check.name, check.Kind, got, check.want)
		}
	}
}

func withWrongSignature(jwt string) string {
	dot := strings.LastIndex(jwt, ".") + 1
	signature, _ := base64.RawURLEncoding.DecodeString(jwt[dot:])
	signature[len(signature)-1] ^= 1
	return jwt[:dot] + base64.RawURLEncoding.EncodeToString(signature)
}

func delegationIn(t *testing.T, sessionJWT string) string {
	encoded, _, _ := strings.Cut(sessionJWT, ".")
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	noError(t, err)
	var header struct {
		Delegation string `json:"poppy_dlg"`
	}
	noError(t, json.Unmarshal(text, &header))
	return header.Delegation
}

// shopErrand browses signed out, signs in, and cancels an order with the User's
// approval.
func shopErrand(t *testing.T, edit func(*poppy.Config)) (*poppy.Agent, *poppytest.Company) {
	co := poppytest.Start(t, nil)
	agent := agenttest.New(t, co, edit)
	s := agenttest.Open(t, agent.User("alice"), co, &poppy.SessionOptions{
		OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) { return poppy.Yes(""), nil },
	})
	agenttest.Get(t, s, co.APIURL("/products?q=tea%20kettle"))
	agenttest.SignIn(t, s)
	_, _, err := agenttest.Do(t.Context(), s, http.MethodPost, co.APIURL("/orders/1001/cancel"), "{}")
	noError(t, err)
	return agent, co
}

// opaqueKey hides a key's type, as a KMS's crypto.Signer does.
type opaqueKey struct{ crypto.Signer }

func remoteKey(t *testing.T, private crypto.Signer, blind bool) crypto.Signer {
	hooks := remotesigner.Hooks{
		Authenticate: func(*http.Request) (string, error) { return "alice", nil },
		Limit:        func(context.Context, string) (time.Duration, error) { return 0, nil },
	}
	identity, err := session.NewIdentity(session.IdentityConfig{ClientID: agenttest.ClientID, Keys: []crypto.Signer{private}})
	noError(t, err)
	newKey := remotesigner.NewKey
	handler, err := remotesigner.NewHandler(identity, hooks, nil)
	if blind {
		newKey = remotesigner.NewBlindKey
		handler, err = remotesigner.NewBlindHandler([]crypto.Signer{private}, hooks)
	}
	noError(t, err)
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	key, err := newKey(remotesigner.KeyConfig{URL: server.URL, PublicKey: private.Public(), HTTPClient: server.Client()})
	noError(t, err)
	return key
}

func TestJoseVerifiesEveryKindOfJWT(t *testing.T) {
	t.Parallel()
	ec, rsa := agenttest.Key(), agentRSAKey()
	var checks []npmCheck
	for name, key := range map[string]crypto.Signer{
		"ES256 in memory": ec, "ES256 behind a Signer": opaqueKey{ec}, "ES256 remotely": remoteKey(t, ec, false),
		"PS384 in memory": rsa, "PS384 behind a Signer": opaqueKey{rsa}, "PS384 remotely": remoteKey(t, rsa, false),
		"PS384 blindly": remoteKey(t, rsa, true),
	} {
		agent, co := shopErrand(t, func(config *poppy.Config) { config.Keys = []crypto.Signer{key} })
		kinds := map[string]bool{}
		for _, r := range co.Requests() {
			_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
			add := func(kind, jwt, algorithm string) {
				if jwt == "" {
					return
				}
				kinds[kind] = true
				check := npmCheck{
					name: name + " at " + r.URL.Path, want: algorithm, Kind: kind, JWT: jwt, Method: r.Method, URL: r.URL.String(), Token: token,
					JWKS: []byte(served(agent, "https://agent.example/jwks.json").Body), ClientID: agenttest.ClientID, Audience: co.Identifier(),
				}
				checks = append(checks, check, check.changed("signature", "signature verification failed", func(c *npmCheck) { c.JWT = withWrongSignature(jwt) }))
				if kind == "session" || kind == "proof" {
					checks = append(checks,
						check.changed("token", "wrong ath", func(c *npmCheck) { c.Token += "x" }),
						check.changed("method", "wrong target", func(c *npmCheck) { c.Method = http.MethodPut }))
				}
			}
			form, _ := url.ParseQuery(string(r.Body))
			add("assertion", form.Get("client_assertion"), name[:5])
			add("proof", r.Header.Get("DPoP"), "ES256")
			if jwt := r.Header.Get("Poppy-Session"); jwt != "" {
				add("session", jwt, "ES256")
				add("delegation", delegationIn(t, jwt), name[:5])
			}
		}
		if len(kinds) != 4 {
			t.Errorf("%s signed only %v", name, kinds)
		}
	}
	runNPMChecks(t, checks)
}

const operatorDirectory = "https://agent.example/.well-known/http-message-signatures-directory"

func operatorKeys(t *testing.T) map[string]crypto.Signer {
	_, edwards, err := ed25519.GenerateKey(rand.Reader)
	noError(t, err)
	p256, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	noError(t, err)
	return map[string]crypto.Signer{"Ed25519": edwards, "P-256": p256}
}

func TestWebBotAuthVerifiesTheOperatorSignature(t *testing.T) {
	t.Parallel()
	var checks []npmCheck
	for curve, key := range operatorKeys(t) {
		// That package reads only this form of Signature-Agent.
		agent, co := shopErrand(t, func(config *poppy.Config) {
			config.Operator = &session.OperatorConfig{Key: key, DirectoryURL: operatorDirectory, Form: session.SignatureAgentString}
		})
		signedIn := 0
		for _, r := range co.Requests() {
			if r.Caller == nil {
				continue
			}
			check := npmCheck{
				name: curve + " at " + r.URL.Path, want: curve, Kind: "operator",
				Method: r.Method, URL: r.URL.String(), Headers: r.Header, JWKS: []byte(served(agent, operatorDirectory).Body),
			}
			const reason = "(invalid|wrong) signature"
			checks = append(checks, check,
				check.changed("host", reason, func(c *npmCheck) { c.URL = strings.Replace(c.URL, "shop.", "other.", 1) }),
				check.changed("Session", reason, func(c *npmCheck) { c.Headers.Set("Poppy-Session", "other") }))
			if r.Caller.Account != "" {
				signedIn++
				checks = append(checks, check.changed("token", reason, func(c *npmCheck) { c.Headers.Set("Authorization", "DPoP other") }))
			}
		}
		if signedIn == 0 {
			t.Errorf("%s: no request had a token", curve)
		}
	}
	runNPMChecks(t, checks)
}

func TestStructuredHeadersParsesOurFields(t *testing.T) {
	t.Parallel()
	var checks []npmCheck
	for form, agentField := range map[session.SignatureAgentForm]struct{ kind, parse, covered string }{
		session.SignatureAgentDirectory: {"dictionary", `{"sig1":["` + operatorDirectory + `",{}]}`, `{"key":"sig1"}`},
		session.SignatureAgentOrigin:    {"dictionary", `{"sig1":["https://agent.example",{}]}`, `{"key":"sig1"}`},
		session.SignatureAgentString:    {"item", `["https://agent.example",{}]`, `{}`},
	} {
		_, co := shopErrand(t, func(config *poppy.Config) {
			config.Operator = &session.OperatorConfig{Key: operatorKeys(t)["Ed25519"], DirectoryURL: operatorDirectory, Form: form}
		})
		requests, approval := co.Requests(), co.Approvals()[0]
		// In a parse, * stands for any text.
		add := func(header, kind, parse string) {
			check := npmCheck{
				name: header, Kind: kind, Field: requests[len(requests)-1].Header.Get(header),
				want: strings.ReplaceAll(regexp.QuoteMeta(parse), `\*`, ".*"),
			}
			checks = append(checks, check, check.changed("ending", "Parse error", func(c *npmCheck) { c.Field += `"` }))
		}
		add("Poppy-Extensions", "list", `[["operations",{"v":"3"}]]`)
		add("Poppy-Approval", "dictionary", fmt.Sprintf(`{"operation_id":[%q,{}],"revision":[%q,{}],"approver":["user",{}],"approved_at":[%d,{}],"reference":[%q,{}]}`,
			approval.OperationID, approval.Revision, approval.ApprovedAt, approval.Reference))
		add("Signature-Agent", agentField.kind, agentField.parse)
		add("Signature", "dictionary", `{"sig1":[{"bytes":64},{}]}`)
		add("Signature-Input", "dictionary", `{"sig1":[[*["@authority",{}]*["signature-agent",`+agentField.covered+
			`]*["poppy-session",{}],["authorization",{}]*],{"created":*,"expires":*,"keyid":"*"tag":"web-bot-auth"*}]}`)
	}
	runNPMChecks(t, checks)
}
