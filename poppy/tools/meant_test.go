package tools_test

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func (w *fixture) shownSchema(set *tools.Set, name string) json.RawMessage {
	w.Helper()
	var described struct {
		Schema json.RawMessage `json:"input_schema"`
	}
	if err := json.Unmarshal(w.succeed(set, "poppy_describe_tool", `{"name":"`+name+`"}`).Value, &described); err != nil {
		w.Fatal(err)
	}
	return described.Schema
}

func (w *fixture) wantSent(set *tools.Set, name, given, want string) {
	w.Helper()
	if got := w.succeed(set, name, `{"body":`+given+`}`).Value; approvals.Canonical(got) != approvals.Canonical([]byte(want)) {
		w.Errorf("%s sent %s, want %s", name, got, want)
	}
}

func TestArguments_InASchemaThatContainsItself(t *testing.T) {
	const self = `{"$ref":"#/$defs/N"}`
	holding := func(node string) string { return `{"$ref":"#/$defs/N","$defs":{"N":` + node + `}}` }
	node := members(`"v":{"type":"integer"},"s":{"type":"string"},"n":` + self + `,"or":{"anyOf":[` + self + `,` + closed(`"v":{"type":"string"}`) + `]}`)
	filter := `{"oneOf":[` + closed(`"all":{"type":"array","items":`+self+`}`) + `,` + closed(`"max":{"type":"number"}`) + `]}`
	w := newFixture(t, nil)
	nodes, filters := w.echoing("node", holding(node)), w.echoing("filter", holding(filter))
	// Each level multiplies the work by 40.
	wide := w.echoing("wide", holding(`{"allOf":[`+strings.Repeat(members(`"n":`+self)+",", 39)+members(`"n":`+self)+`]}`))
	set := w.open(nil, &tools.Options{Confirm: tools.NeverConfirm})
	deep := strings.Repeat(`{"n":`, 12) + "{}" + strings.Repeat("}", 12)
	for i := range nodes {
		w.wantSent(set, nodes[i], `{"n":{"v":"2","s":null,"n":"{\"v\":\"3\",\"s\":\"4\"}"},"or":{"v":"5"}}`, `{"n":{"v":2,"n":{"v":3,"s":"4"}},"or":{"v":"5"}}`)
		w.wantSent(set, filters[i], `{"all":[{"max":"1"},{"all":["{\"max\":\"2\"}"]}]}`, `{"all":[{"max":1},{"all":[{"max":2}]}]}`)
		w.wantSent(set, wide[i], deep, deep)
	}
}

func TestArguments_NullInAMergePatch(t *testing.T) {
	const text = `{"type":"string"}`
	schema := members(`"phone":` + text + `,"home":` + members(`"floor":{"enum":[1]}`) + `,"tags":{"additionalProperties":` + text + `},"list":{"items":` + members(`"a":`+text) + `}`)
	w := newFixture(t, nil)
	w.Company.HandleAPI(poppytest.Route{
		Method: http.MethodPatch, Path: "/profile", Name: "patch",
		OpenAPI: map[string]any{"requestBody": json.RawMessage(`{"content":{"application/merge-patch+json":{"schema":` + schema + `}}}`)},
		Handler: func(rw http.ResponseWriter, r *http.Request) { _, _ = io.Copy(rw, r.Body) },
	})
	set := w.open(nil, nil)
	// An array is replaced whole, so a null in it removes nothing.
	const removals = `"phone":null,"home":{"floor":null},"tags":{"a":null}`
	w.wantSent(set, "patch", `{`+removals+`,"list":[{"a":null}]}`, `{`+removals+`,"list":[{}]}`)
	w.contains(string(w.shownSchema(set, "patch")), `"phone":{"type":["string","null"]}`)
}

func TestArguments_ThatDifferOnlyInvisibly(t *testing.T) {
	w := newFixture(t, nil)
	names := w.echoing("echo", members(`"e":{"items":{"enum":["a\u200cb","a\u200db","x\u200cy","xy"]}},"k\u200c":{"type":"integer"},"k":{"type":"string"}`))
	set := w.open(nil, &tools.Options{Confirm: tools.NeverConfirm})
	for _, tool := range names {
		shown := string(w.shownSchema(set, tool))
		values, name := regexp.MustCompile(`\["ab.*?\]`).FindString(shown), regexp.MustCompile(`"k[^"]+"`).FindString(shown)
		w.wantSent(set, tool, `{"e":`+values+`,`+name+`:"1","k":"2"}`, `{"e":["a\u200cb","a\u200db","x\u200cy","xy"],"k\u200c":1,"k":"2"}`)
	}
	w.contains(w.call(set, "echo", `{"body":{"e":["ab"]}}`).Text, "Nothing was sent")
}

func TestArguments_NamedInAnotherScript(t *testing.T) {
	w := newFixture(t, nil)
	w.mcpTool(mcp.Tool{Name: "register", InputSchema: json.RawMessage(closed(`"名前":{"type":"string"},"адрес":{"title":"Home","type":"object","default":[]}`))}, "")
	set := w.open(nil, nil)
	w.contains(string(w.shownSchema(set, "register")), `"title":"名前"`, `{"type":"object","title":"адрес: Home"}`)
	w.contains(w.succeed(set, "poppy_search_tools", `{"query":"register"}`).Text, "名前?: string", "адрес?: object")
	w.succeed(set, "register", `{"名前":"Kim"}`)
}
