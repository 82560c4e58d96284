package poppytest_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

const ucpPlatformProfile = `{"ucp":{"version":"%s","services":{},"payment_handlers":{},"capabilities":{
	"dev.ucp.shopping.cart":[{"version":"%[1]s","spec":"https://ucp.dev/cart","schema":"%s"}]}}}`

// startUCPStore starts a store, and a host that serves platform profiles.
func startUCPStore(t *testing.T) *poppytest.Company {
	co := poppytest.Start(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true}})
	profiles := map[string]string{
		"/good":    fmt.Sprintf(ucpPlatformProfile, "2026-08-25", "https://ucp.dev/cart.json"),
		"/old":     fmt.Sprintf(ucpPlatformProfile, "2026-01-23", "https://ucp.dev/cart.json"),
		"/foreign": fmt.Sprintf(ucpPlatformProfile, "2026-08-25", "https://agent.example/cart.json"),
	}
	co.Network().Handle("agent.example", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if profiles[r.URL.Path] == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, profiles[r.URL.Path])
	}))
	return co
}

// postUCP sends a request without a Session. changes are header names and values.
func postUCP(t *testing.T, co *poppytest.Company, path, body string, changes ...string) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://shop.example"+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	const id = "6f1c2a34-0b1d-4c5e-8f60-718293a4b5c6"
	headers := append([]string{"UCP-Agent", `profile="https://agent.example/good"`, "Request-Id", id, "Idempotency-Key", id}, changes...)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := co.Client().Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	answer, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(answer)
}

func TestUCPStoreRecordsWhatNoCorrectAgentSends(t *testing.T) {
	co := startUCPStore(t)
	profile := func(path string) []string {
		return []string{"UCP-Agent", `profile="https://agent.example` + path + `"`}
	}
	for _, c := range []struct {
		path, body string
		headers    []string
		status     int
		words      string
	}{
		{headers: []string{"UCP-Agent", ""}, status: 400, words: "invalid_profile_url"},
		{headers: profile("/missing"), status: 424, words: "profile_unreachable"},
		{headers: profile("/foreign"), status: 422, words: "profile_malformed"},
		{headers: profile("/old"), status: 422, words: "version_unsupported"},
		{headers: []string{"Idempotency-Key", ""}, status: 400, words: "no Idempotency-Key"},
		{headers: []string{"Request-Id", "1"}, status: 400, words: "no Request-Id"},
		{headers: []string{"Content-Digest", "sha-256=:AAAA:"}, status: 400, words: "digest_mismatch"},
		{headers: []string{"Signature-Input", `sig1=("@method")`}, status: 401, words: "has to cover"},
		{body: `{"line_items":[],"totals":[]}`, status: 400, words: "sets totals"},
		{
			path: "/api/ucp/mcp", status: 400, words: "different profiles",
			body: `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"get_cart","arguments":{"meta":{"ucp-agent":{"profile":"https://agent.example/old"}}}}}`,
		},
	} {
		status, answer := postUCP(t, co, cmp.Or(c.path, "/ucp/v1/carts"), cmp.Or(c.body, `{"line_items":[]}`), c.headers...)
		if recorded := co.TakeViolations(poppytest.BadUCPRequest); status != c.status || !strings.Contains(answer, c.words) || len(recorded) != 1 {
			t.Errorf("want %d and %q, got %d, %s and %v", c.status, c.words, status, answer, recorded)
		}
	}
}

func TestUCPStoreAnswersAnIdempotencyKeyOnce(t *testing.T) {
	co := startUCPStore(t)
	status, first := postUCP(t, co, "/ucp/v1/carts", `{"line_items":[]}`)
	if _, again := postUCP(t, co, "/ucp/v1/carts", `{"line_items":[]}`); status != http.StatusCreated || again != first || !json.Valid([]byte(first)) {
		t.Errorf("got %d, %s and then %s", status, first, again)
	}
	status, _ = postUCP(t, co, "/ucp/v1/carts", `{"line_items":[],"buyer":{}}`)
	if status != http.StatusConflict || len(co.TakeViolations()) != 1 {
		t.Errorf("another payload got %d", status)
	}
}

func TestUCPStoreServesOnlySharedCapabilities(t *testing.T) {
	status, answer := postUCP(t, startUCPStore(t), "/ucp/v1/catalog/search", `{}`)
	if status != http.StatusOK || !strings.Contains(answer, "capabilities_incompatible") {
		t.Errorf("got %d, %s", status, answer)
	}
}
