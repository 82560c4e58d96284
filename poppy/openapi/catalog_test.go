package openapi

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
)

func TestOperationsCarryScopesAndHints(t *testing.T) {
	c := client(t, `
security: [{oauth: [orders:read]}]
paths:
  /orders:
    summary: Orders
    get: {operationId: list, description: "Lists\e[2J them.", tags: [orders]}
    post: {operationId: place, summary: "Place\nit", security: [{key: []}, {oauth: [pay, "orders:write"]}], deprecated: true}
    put: {operationId: draft, x-openai-isConsequential: false, security: [{bearer: []}]}
    delete: {operationId: clear, security: [{basic: []}]}
  /search: {get: {operationId: search, security: [{}, {oauth: [history]}]}}
  /unsubscribe: {get: {operationId: leave, security: [], x-openai-isConsequential: true}}
components:
  securitySchemes: {oauth: {type: oauth2}, key: {type: apiKey}, basic: {type: http, scheme: basic}, bearer: {type: http, scheme: bearer}}`)
	for name, want := range map[string]string{
		"list":   "GET /orders Orders [orders:read] sign-in read-only idempotent",
		"place":  "POST /orders Place it [orders:write pay] destructive deprecated",
		"draft":  "PUT /orders Orders [] sign-in idempotent",
		"clear":  "DELETE /orders Orders [] idempotent destructive",
		"search": "GET /search  [history] read-only idempotent",
		"leave":  "GET /unsubscribe  [] destructive",
	} {
		op := operation(t, c, name)
		got := fmt.Sprint(op.Method, " ", op.Path, " ", op.Summary, " ", op.Scopes)
		for i, set := range []bool{op.NeedsSignIn, op.ReadOnly, op.Idempotent, op.Destructive, op.Deprecated} {
			if set {
				got += " " + []string{"sign-in", "read-only", "idempotent", "destructive", "deprecated"}[i]
			}
		}
		equal(t, name, got, want)
	}
	equal(t, "description", operation(t, c, "list").Description, "Lists[2J them.")
}

func TestNamesAreUniqueAndDoNotDependOnOrder(t *testing.T) {
	paths := []string{
		"  /orders/{id}: {get: {}}\n", "  /a: {get: {operationId: twin}}\n", "  /b: {get: {operationId: twin}}\n",
		"  /c: {get: {}}\n", "  /d: {get: {operationId: get_c}}\n", "  /e-f: {get: {}}\n", "  /e/f: {get: {}}\n",
	}
	byName := func(c *Client) map[string]string {
		found := map[string]string{}
		for op := range c.Operations() {
			found[op.Name] = operation(t, c, op.Name).Path
		}
		return found
	}
	c := client(t, "paths:\n"+strings.Join(paths, ""))
	first := byName(c)
	slices.Reverse(paths)
	if len(first) != len(paths) || !maps.Equal(first, byName(client(t, "paths:\n"+strings.Join(paths, "")))) {
		t.Errorf("the names are %v", first)
	}
	equal(t, "made up", first["get_orders_id"], "/orders/{id}")
	equal(t, "an operationId wins", first["get_c"], "/d")

	twin := names(c)[1]
	if _, err := c.Operation("twin"); !errors.Is(err, ErrNoOperation) || !strings.Contains(err.Error(), twin) {
		t.Errorf("an ambiguous name: %v", err)
	}
	equal(t, "after its rival has gone", operation(t, client(t, "paths: {/a: {get: {operationId: twin}}}"), twin).Path, "/a")
}

func TestPathsThatLookAlikeStillGetTheirOwnNames(t *testing.T) {
	all := names(client(t, `paths: {"/a b": {get: {}}, "/a  b": {get: {}}, "/a   b": {get: {}}}`))
	slices.Sort(all)
	equal(t, "distinct names", len(slices.Compact(all)), 3)
}

func TestSeveralDescriptionsShareOneClient(t *testing.T) {
	c, err := loadTexts(t, map[string]string{
		origin + "/a.yaml": "openapi: 3.1.0\npaths: {/a: {get: {operationId: search}, post: {operationId: buy}}}",
		origin + "/b.yaml": "openapi: 3.0.3\npaths: {/a: {get: {operationId: search}}}",
		origin + "/c.yaml": "swagger: '2.0'",
	})
	if err != nil {
		t.Fatal(err)
	}
	all := names(c)
	if len(all) != 3 || all[0] == all[2] || all[1] != "buy" || operation(t, c, all[2]).API != origin+"/b.yaml" {
		t.Errorf("the names are %v", all)
	}
	if skipped := slices.Collect(c.Skipped()); len(skipped) != 1 || !strings.Contains(skipped[0].Reason, "Swagger 2") {
		t.Errorf("skipped %v", skipped)
	}
	if _, err := loadTexts(t, map[string]string{origin + "/c.yaml": "swagger: '2.0'"}); err == nil {
		t.Error("no error though nothing loaded")
	}
}

func TestProtocolHeadersAreNotArguments(t *testing.T) {
	c := client(t, `
paths:
  /a:
    parameters: [{$ref: "#/components/parameters/PoppyVersion"}]
    get:
      parameters:
        - {name: poppy-session, in: header, required: true}
        - {name: POPPY-EXTENSIONS, in: header}
        - {name: Poppy-Approval, in: header}
        - {name: authorization, in: header, required: true}
        - {name: DPOP, in: header}
        - {name: Host, in: header}
        - {name: X-HTTP-Method-Override, in: header}
        - {$ref: "#/components/parameters/Page"}
components:
  parameters:
    PoppyVersion: {name: Poppy-Version, in: header, required: true, schema: {type: string}}
    Page: {name: page, in: query, schema: {type: integer}}`)
	equal(t, "schema", string(operation(t, c, "get_a").InputSchema()), `{"type":"object","properties":{"page":{"type":"integer"}},"additionalProperties":false}`)
	equal(t, "problems", problems(t, c, "get_a", `{"Poppy-Approval":"yes"}`, nil), "/Poppy-Approval")
}

func TestAFaultCostsOnlyTheOperationsThatItTouches(t *testing.T) {
	// A schema on disk, which would load if file references were followed.
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte(`{"type":"string"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	c := client(t, `
paths:
  /good: {get: {responses: {200: {$ref: "#/nowhere"}}, parameters: [{name: q, in: query, schema: {type: text, required: true}}]}}
  /file: {get: {parameters: [{name: q, in: query, schema: {$ref: "file://`+filepath.ToSlash(file)+`"}}]}}
  /remote: {get: {parameters: [{$ref: "https://other.example/p.json"}]}}
  /cycle1: {post: {requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/A"}}}}}}
  /cycle2: {post: {requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/B"}}}}}}
  /loop: {post: {requestBody: {$ref: "#/paths/~1loop/post/requestBody"}}}
  /item: {$ref: "items.yaml"}
  /http: {get: {servers: [{url: "http://shop.example"}]}}
  /swagger: {post: {parameters: [{name: b, in: formData}]}}
  /header: {get: {parameters: [{name: "a b", in: header}]}}
  /a/../b: {get: {}}
  /{open: {get: {}}
  /echo: {trace: {}}
  /parts: {post: {requestBody: {content: {multipart/form-data: {schema: {type: array}}}}}}
components:
  schemas:
    A: {properties: {b: {$ref: "#/components/schemas/B"}, c: {$ref: "#/components/schemas/Gone"}}}
    B: {items: {$ref: "#/components/schemas/A"}}`)
	equal(t, "usable", names(c), "[get_good]")
	request(t, c, "get_good", `{"q":1}`, nil)
	want := map[string]string{
		"/file": "outside", "/remote": "outside", "/cycle1": "Gone", "/cycle2": "Gone", "/loop": "circle", "/item": "outside",
		"/http": "not an HTTPS URL", "/swagger": "formData", "/header": "HTTP does not allow", "/a/../b": "for another",
		"/{open": "braces", "/echo": "TRACE", "/parts": "needs an object",
	}
	for skipped := range c.Skipped() {
		_, err := c.Operation(skipped.Name)
		if !strings.Contains(skipped.Reason, want[skipped.Path]) || !errors.Is(err, ErrNoOperation) || !strings.Contains(err.Error(), skipped.Reason) {
			t.Errorf("%s: %q and %v, want %q", skipped.Path, skipped.Reason, err, want[skipped.Path])
		}
		delete(want, skipped.Path)
	}
	equal(t, "dropped in silence", want, "map[]")
}

func TestWorkThatReferencesMultiplyIsBounded(t *testing.T) {
	var text strings.Builder
	text.WriteString("openapi: 3.1.0\npaths:\n  /a:\n    get:\n      parameters:\n")
	for i := range 500 {
		fmt.Fprintf(&text, "        - {name: p%d, in: query}\n", i)
	}
	for i := range 1000 {
		fmt.Fprintf(&text, "  /b%d: {$ref: '#/paths/~1a'}\n", i)
	}
	if _, err := loadTexts(t, map[string]string{origin: text.String()}); !errors.Is(err, bounded.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}
