package tools_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// echoing adds an operation and an MCP tool that take a "body" of that schema, and answer with it.
func (w *fixture) echoing(name, schema string) (names []string) {
	w.Company.HandleAPI(poppytest.Route{
		Method: "POST", Path: "/" + name, Name: name,
		OpenAPI: map[string]any{"requestBody": map[string]any{"content": map[string]any{"application/json": map[string]any{"schema": json.RawMessage(schema)}}}},
		Handler: func(rw http.ResponseWriter, r *http.Request) {
			rw.Header().Set("Content-Type", "application/json")
			_, _ = io.Copy(rw, r.Body)
		},
	})
	w.Company.HandleMCP(poppytest.MCPTool{
		Tool: mcp.Tool{Name: name + "ByMCP", InputSchema: json.RawMessage(`{"type":"object","properties":{"body":` + schema + `}}`)},
		Handler: func(_ context.Context, _ *poppytest.Caller, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			var args struct{ Body json.RawMessage }
			err := json.Unmarshal(req.Params.Arguments, &args)
			return &mcp.CallToolResult{IsError: args.Body == nil, Content: []mcp.Content{&mcp.TextContent{Text: string(args.Body)}}}, err
		},
	})
	return []string{name, name + "ByMCP"}
}

func members(properties string) string { return `{"type":"object","properties":{` + properties + `}}` }

func closed(properties string) string {
	return `{"type":"object","additionalProperties":false,"properties":{` + properties + `}}`
}

func TestArguments_SentAsMeant(t *testing.T) {
	const text, number = `{"type":"string"}`, `{"type":"integer"}`
	cases := []struct{ name, schema, given, want string }{
		{"an object as text", members(`"a":` + text), `"{\"a\":\"b\"}"`, `{"a":"b"}`},
		{"scalars as text", members(`"n":` + number + `,"f":{"type":"number"},"b":{"type":"boolean"}`), `{"n":"9007199254740993","f":"1.5","b":"True"}`, `{"n":9007199254740993,"f":1.5,"b":true}`},
		{"text within text", members(`"l":{"type":"array","items":` + members(`"n":`+number) + `}`), `{"l":"[{\"n\":\"2\"},\"{\\\"n\\\":3}\"]"}`, `{"l":[{"n":2},{"n":3}]}`},
		{"text in a choice, a map and a tuple", members(`"c":{"oneOf":[{"type":"null"},` + number + `]},"m":{"additionalProperties":` + number + `},"t":{"prefixItems":[` + number + `]}`),
			`{"c":"1","m":{"x":"2"},"t":["3","4"]}`, `{"c":1,"m":{"x":2},"t":[3,"4"]}`},
		{"text that fits", members(`"s":` + text + `,"e":{"type":["integer","string"]},"c":{"anyOf":[` + number + `,` + text + `]},"u":{}`), `{"s":"{}","e":"1","c":"2","u":"[3]"}`, ""},
		{"null for what is optional", members(`"a":` + text + `,"l":{"items":{"allOf":[` + members(`"b":{"enum":[1]}`) + `]}}`), `{"a":null,"l":[{"b":null}]}`, `{"l":[{}]}`},
		{"null that is allowed", members(`"a":{"type":["string","null"]},"u":{}`), `{"a":null,"u":null}`, ""},
		{"closed parts", `{"allOf":[` + closed(`"a":`+number) + `,` + closed(`"b":`+number) + `]}`, `{"a":1,"b":"2"}`, `{"a":1,"b":2}`},
		{"a closed whole", `{"additionalProperties":false,"oneOf":[` + members(`"a":`+number) + `,` + members(`"b":`+number) + `]}`, `{"a":1}`, ""},
		{"a closed choice", `{"properties":{"a":` + number + `},"anyOf":[` + closed(`"b":`+number) + `]}`, `{"a":1,"b":2}`, ""},
		{"closed members of parts", `{"allOf":[` + members(`"m":`+closed(`"a":{}`)) + `,` + members(`"m":`+closed(`"b":{}`)) + `]}`, `{"m":{"a":1,"b":2}}`, ""},
		{"a part with nothing unevaluated", `{"allOf":[{"properties":{"a":{}},"unevaluatedProperties":false},` + members(`"b":{}`) + `]}`, `{"a":1,"b":2}`, ""},
		{"enums of another type", members(`"n":{"type":"integer","enum":["1","2"]},"b":{"type":"boolean","enum":["true"]},"s":{"type":["string","null"],"enum":[1]},` +
			`"c":{"type":"number","const":"1.5"},"p":{"allOf":[` + number + `,{"enum":["7"]}]},"l":{"type":"array","enum":["x"]},"w":{"type":"integer","enum":["LOW"]}`),
			`{"n":"2","b":true,"s":"1","c":1.5,"p":7,"l":["x"],"w":0}`, `{"n":2,"b":true,"s":"1","c":1.5,"p":7,"l":["x"],"w":0}`},
		{"cleaned values", members(`"e":{"items":{"enum":["a\u200cb"]}},"c":{"const":"<b>"},"d":{"type":"string","default":"c\u200dd"},"free":` + text),
			`{"e":["ab"],"c":"\\u003cb>","d":"cd","free":"ab"}`, `{"e":["a\u200cb"],"c":"<b>","d":"c\u200dd","free":"ab"}`},
		{"a cleaned choice", members(`"c":{"anyOf":[` + text + `,{"enum":["a\u200cb"]}]}`), `{"c":"ab"}`, `{"c":"a\u200cb"}`},
		{"a cleaned name", closed(`"a\u200cb":` + members(`"c\u200cd":`+number)), `{"ab":{"cd":"1"}}`, `{"a\u200cb":{"c\u200cd":1}}`},
		{"a value that needed no cleaning", members(`"e":{"enum":["a\u200cb","ab"]}`), `{"e":"ab"}`, ""},
	}
	w := newFixture(t, nil)
	var names [][]string
	for i, tc := range cases {
		names = append(names, w.echoing(fmt.Sprint("echo", i), tc.schema))
	}
	w.echoing("untyped", `{}`)
	w.echoing("text", text)
	set := w.open(nil, &tools.Options{Confirm: tools.NeverConfirm})
	for i, tc := range cases {
		if tc.want == "" {
			tc.want = tc.given
		}
		for _, name := range names[i] {
			r := w.call(set, name, `{"body":`+tc.given+`}`)
			if r.Err != nil || approvals.Canonical(r.Value) != approvals.Canonical([]byte(tc.want)) {
				t.Errorf("%s, by %s: the Company got %s, want %s: %v", tc.name, name, r.Value, tc.want, r.Err)
			}
		}
	}
	if got := w.succeed(set, "untyped", `{"body":"{\"a\":1}"}`).Value; string(got) != `{"a":1}` {
		t.Errorf("a body of no type was sent as %s", got)
	}
	if got := w.succeed(set, "text", `{"body":"[1]"}`).Value; string(got) != `"[1]"` {
		t.Errorf("a body that is a string was sent as %s", got)
	}
}

func TestArguments_StillChecked(t *testing.T) {
	w := newFixture(t, nil)
	w.echoing("echo", `{"required":["r"],"allOf":[`+closed(`"r":{"type":"string"},"n":{"type":"integer","enum":["1"]}`)+`,`+closed(`"p":{"pattern":"^\\p{L}+$"},"t":{"items":false}`)+`]}`)
	set := w.open(nil, nil)
	for _, body := range []string{`{"r":null}`, `{"r":"","n":2}`, `{"r":"","n":"01"}`, `{"r":"","n":"1e999999"}`, `{"r":"","x":1}`, `{"r":"","p":"1"}`, `{"r":"","t":[1]}`, `"{\"r\":\"a\",\"r\":\"b\"}"`} {
		if r := w.call(set, "echo", `{"body":`+body+`}`); !strings.Contains(r.Text, "the arguments are wrong") {
			t.Errorf("%s: %s", body, r.Text)
		}
	}
}

func TestArguments_OfOurOwnTools(t *testing.T) {
	w := newFixture(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true}})
	set := w.open(nil, nil)
	w.succeed(set, "poppy_create_cart", `{"line_items":"[{\"variant_id\":\"gid://shop/ProductVariant/tea-green\",\"quantity\":\"2\"}]","context":null}`)
	w.succeed(set, "poppy_search_catalog", `"{\"query\":\"tea\"}"`)
	if r := w.succeed(set, "poppy_search_tools", `{"query":"order","limit":"1"}`); strings.Count(r.Text, `"name"`) != 1 {
		t.Error(r.Text)
	}
}

func TestArguments_ConfirmedAsSent(t *testing.T) {
	w := newFixture(t, &noOperations)
	names := w.echoing("echo", members(`"n":{"type":"integer"},"gone":{"type":"string"}`))
	set := w.signedIn(nil, nil)
	for _, name := range names {
		a := w.wait(set, name, `{"body":"{\"n\":\"2\",\"gone\":null}"}`)
		if sent := string(w.approve(a).Value); sent != `{"n":2}` || !strings.Contains(approvals.Canonical(a.Terms), sent) {
			t.Errorf("%s sent %s, and showed %s", name, sent, a.Terms)
		}
	}
}

func TestArguments_UnknownNameListsTheKnown(t *testing.T) {
	w := newFixture(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true}})
	w.echoing("echo", members(`"a/b c":{"allOf":[`+closed(`"colour":{},"size":{}`)+`,{"minProperties":1}]}`))
	set := w.open(nil, nil)
	for _, tc := range [][3]string{
		{"searchProducts", `{"query":"tea"}`, "known ones: q"},
		{"echo", `{"body":{"a/b c":{"color":1}}}`, "known ones: colour, size"},
		{"echoByMCP", `{"body":{"a/b c":{"color":1}}}`, "known ones: colour, size"},
		{"echoByMCP", `{"payload":1}`, "\nbody\n"},
		{"poppy_get_cart", `{"cart_id":"1","basket":1}`, "known ones: cart_id"},
		{"poppy_search_tools", `{"q":"tea"}`, "known ones: limit, query"},
		{"poppy_call_tool", `{"name":"searchProducts","query":"tea"}`, "known ones: arguments, name"},
	} {
		w.contains(w.call(set, tc[0], tc[1]).Text, tc[2])
	}
}

func TestTools_ShownAsVendorsTakeThem(t *testing.T) {
	w := newFixture(t, nil)
	refused := []string{`^\p{L}+$`, `\PL`, `a\z`, `\Qa\E`, `[[:alpha:]]`, `(?i)a`, `(?P<n>a)`, `\x{41}`, `[\w-.]`, `^*a`, `[^\0]`}
	properties := `"kept":{"pattern":"^(?:[^?\\w.-]\\d{2}\\\\p)+$"},"any":{"type":"array","items":true},"pair":{"prefixItems":[{},true],"items":false},` +
		`"rest":{"unevaluatedItems":false},"never":false,"keys":{"patternProperties":{"\\p{L}":{}},"additionalProperties":false},"not":{"not":{"pattern":"\\pL"}}`
	for i, pattern := range refused {
		quoted, _ := json.Marshal(pattern)
		properties += fmt.Sprintf(`,"p%d":{"items":{"pattern":%s}}`, i, quoted)
	}
	w.echoing("3ds", members(properties))
	w.mcpTool(mcp.Tool{Name: "-odd", InputSchema: json.RawMessage(members(`"2fa":{},"a-b":{},"a.b":{},"a_b":{}`))}, "")
	set := w.open(nil, &tools.Options{MaxTools: 100})
	offered := w.tools(set)
	checkForVendors(t, offered)
	shown := []string{w.succeed(set, "poppy_describe_tool", `{"name":"3ds"}`).Text}
	for _, tool := range offered {
		if strings.HasPrefix(tool.Name, "_3ds") {
			shown = append(shown, string(tool.InputSchema))
		}
	}
	for _, schema := range shown {
		w.contains(schema, `"kept":{"pattern"`, `"items":{},"maxItems":2`, `"not":{}`)
		rest := strings.NewReplacer(`"additionalProperties":false`, "", `"read_only":false`, "", `"destructive":true`, "").Replace(schema)
		if len(shown) != 3 || strings.Count(rest, `"pattern`) != 1 || strings.Contains(rest, "true") || strings.Contains(rest, "false") {
			t.Errorf("of %d schemas, one is %s", len(shown), schema)
		}
	}
}
