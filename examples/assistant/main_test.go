package main

import (
	"bufio"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

const clientID = "https://agent.example/agent.json"

// A turn is what the scripted model expects to have just been told, and its answer.
type turn struct{ told, tool, arguments, text string }

// A script is a vendor's endpoint that plays its turns in order.
type script struct {
	t     *testing.T
	mu    sync.Mutex
	turns []turn
	seen  strings.Builder
}

func (s *script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	s.seen.Write(body)
	type object struct{ Type string }
	var request struct {
		Messages []json.RawMessage
		Tools    []struct {
			InputSchema object `json:"input_schema"`
			Function    struct{ Parameters object }
		}
	}
	if err := json.Unmarshal(body, &request); err != nil || len(s.turns) == 0 || len(request.Tools) == 0 {
		http.Error(w, "not in the script", http.StatusBadRequest)
		return
	}
	for _, tool := range request.Tools {
		if tool.InputSchema.Type+tool.Function.Parameters.Type != "object" {
			s.t.Errorf("a tool has no object for a schema: %s", body)
		}
	}
	next, id := s.turns[0], fmt.Sprint("call_", len(s.turns))
	last := string(request.Messages[len(request.Messages)-1])
	if !strings.Contains(last, next.told) || len(request.Messages) > 2 && !strings.Contains(last, fmt.Sprint("call_", len(s.turns)+1)) {
		s.t.Errorf("the model should be told %q, for its last call, and is told %s", next.told, last)
	}
	s.turns = s.turns[1:]

	w.Header().Set("Content-Type", "application/json")
	switch messages := r.URL.Path == "/v1/messages"; {
	case messages && next.tool != "":
		fmt.Fprintf(w, `{"role":"assistant","content":[{"type":"tool_use","id":%q,"name":%q,"input":%s}]}`, id, next.tool, next.arguments)
	case messages:
		fmt.Fprintf(w, `{"role":"assistant","content":[{"type":"text","text":%q}]}`, next.text)
	case next.tool != "":
		fmt.Fprintf(w, `{"choices":[{"message":{"role":"assistant","tool_calls":[{"id":%q,"type":"function","function":{"name":%q,"arguments":%q}}]}}]}`,
			id, next.tool, next.arguments)
	default:
		fmt.Fprintf(w, `{"choices":[{"message":{"role":"assistant","content":%q}}]}`, next.text)
	}
}

// A screen is the terminal's output, with a person who opens the sign-in link on it.
type screen struct {
	t  *testing.T
	co *poppytest.Company
	strings.Builder
}

var signInLink = regexp.MustCompile(`https://id\.shop\.example/\S+`)

func (s *screen) Write(text []byte) (int, error) {
	if link := signInLink.Find(text); link != nil {
		if err := s.co.Consent(s.t.Context(), string(link)); err != nil {
			return 0, err
		}
	}
	return s.Builder.Write(text)
}

// publish makes an agent that co knows, and returns its key file.
func publish(t *testing.T, co *poppytest.Company) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	agent, err := poppy.New(poppy.Config{ClientID: clientID, Keys: []crypto.Signer{key}})
	if err != nil {
		t.Fatal(err)
	}
	co.AddAgent(clientID, agent.Handler())
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(t.TempDir(), "key.pem")
	if err := os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestTheLoopGoesThroughSignInAndApproval(t *testing.T) {
	for _, vendor := range []string{"anthropic", "openai"} {
		for _, c := range []struct {
			name, answer, told, shown string
			noOperations              bool
			performed                 int
		}{
			{"the Company's terms", "yes", "The user approved it", "18.50", false, 1},
			{"a confirmation", "yes", "The user approved it", "/v1/orders/1001/cancel", true, 1},
			{"a no", "no", "the user said no", "18.50", false, 0},
		} {
			t.Run(vendor+"/"+c.name, func(t *testing.T) {
				co := poppytest.Start(t, &poppytest.Options{NoOperations: c.noOperations})
				model := &script{t: t, turns: []turn{
					{told: "Cancel order 1001", tool: "searchProducts", arguments: `{"q":"teapot"}`},
					{told: "Glass teapot", tool: "cancelOrder", arguments: `{"order_id":"1001","body":{"reason":"ordered twice"}}`},
					{told: c.told, text: "That is settled."},
				}}
				endpoint := httptest.NewServer(model)
				defer endpoint.Close()
				for _, prefix := range []string{"ANTHROPIC", "OPENAI"} {
					t.Setenv(prefix+"_BASE_URL", endpoint.URL)
					t.Setenv(prefix+"_API_KEY", "scripted")
				}

				out := &screen{t: t, co: co}
				user := &terminal{bufio.NewScanner(strings.NewReader("Cancel order 1001\nyes\n" + c.answer + "\n")), out}
				network := poppy.Network{RootCAs: co.RootCAs(), DialContext: co.DialContext, InsecureAllowAnyAddress: true}
				args := []string{"-vendor", vendor, "-model", "scripted", "-client-id", clientID, "-key", publish(t, co), "-state", t.TempDir()}
				if err := run(t.Context(), append(args, co.Domain()), network, user); err != nil {
					t.Fatalf("%v\n%s", err, out)
				}

				if got := co.TimesPerformed("cancelOrder"); got != c.performed || co.Stats().SignIns != 1 {
					t.Errorf("cancelled %d times after %d sign-ins", got, co.Stats().SignIns)
				}
				if !strings.Contains(out.String(), c.shown) || !strings.Contains(out.String(), "That is settled.") {
					t.Errorf("the User saw:\n%s", out)
				}
				for _, secret := range append(co.Secrets(), "apr_", "id.shop.example") {
					if strings.Contains(model.seen.String(), secret) {
						t.Errorf("the model saw %q", secret)
					}
				}

				kept := co.Stats().LiveGrants
				err := run(t.Context(), append(args, "-sign-out", co.Domain()), network, user)
				if err != nil || kept != 1 || co.Stats().LiveGrants != 0 {
					t.Errorf("%d grants before a run with -sign-out, and %d after: %v", kept, co.Stats().LiveGrants, err)
				}
			})
		}
	}
}
