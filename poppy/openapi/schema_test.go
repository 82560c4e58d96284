package openapi

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/apidoc/schema"
)

// withBody has the operation post_a, whose body is the component Body.
func withBody(t *testing.T, version, schemas string) *Client {
	t.Helper()
	return client(t, "openapi: "+version+`
paths: {/a: {post: {requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Body"}}}}}}}
components:
  schemas:
    `+strings.ReplaceAll(strings.ReplaceAll(schemas, "\n", "\n    "), "@", "#/components/schemas/"))
}

func TestSchemasBecomeSelfContainedJSONSchema(t *testing.T) {
	for _, test := range []struct{ name, version, schemas, want string }{
		{"nullable", "3.0.3", `Body: {type: string, nullable: true, enum: [a], example: a, xml: {name: b}, x-note: 1}`,
			`{"type":["string","null"],"enum":["a",null],"examples":["a"]}`},
		{"nullable reference", "3.0.3", "Body: {nullable: true, description: Mine, allOf: [{$ref: '@B'}]}\nB: {type: integer, description: Its}",
			`{"type":["integer","null"],"description":"Mine"}`},
		{"nullable choice", "3.0.3", `Body: {nullable: true, oneOf: [{type: string}]}`,
			`{"anyOf":[{"anyOf":[{"type":"string"}]},{"type":"null"}]}`},
		{"exclusive flags", "3.0.3", `Body: {minimum: 0, exclusiveMinimum: true, maximum: 9007199254740993, exclusiveMaximum: false}`,
			`{"exclusiveMinimum":0,"maximum":9007199254740993}`},
		{"beside a $ref in 3.0", "3.0.3", "Body: {$ref: '@B', maxLength: 1}\nB: {type: string}", `{"type":"string"}`},
		{"beside a $ref in 3.1", "3.1.0", "Body: {$ref: '@B', maxLength: 1}\nB: {type: string}", `{"maxLength":1,"allOf":[{"type":"string"}]}`},
		{"pasted $defs", "3.1.0", "Body: {items: {$ref: '#/$defs/x'}, $id: 'file:///x', $schema: 'file:///y', $defs: {x: {$ref: '#/$defs/y'}, y: {const: 1}}}",
			`{"items":{"const":1}}`},
		{"recursion", "3.1.0", "Body: {type: object, properties: {z: true, next: {$ref: '@Body'}}}",
			`{"type":"object","properties":{"z":{},"next":{"type":"object","description":"Has the same form as the value that encloses it."}}}`},
		{"only itself", "3.1.0", "Body: {$ref: '@Body'}", `{}`},
		{"mistakes", "3.0.3", `Body: {type: string, enum: [1, true], required: true, minLength: -1, multipleOf: 0, maximum: 1e99999999, default: 5, pattern: "/^a$/"}`,
			`{"type":"string","enum":["1","true"]}`},
	} {
		var got struct {
			Properties struct{ Body json.RawMessage }
		}
		op := operation(t, withBody(t, test.version, test.schemas), "post_a")
		if err := json.Unmarshal(op.InputSchema(), &got); err != nil {
			t.Fatal(err)
		}
		equal(t, test.name, string(got.Properties.Body), test.want)
		if _, err := op.plan.validator(); err != nil {
			t.Errorf("%s: %v", test.name, err)
		}
	}
}

func TestBodiesAreCheckedAndNeverTooStrictly(t *testing.T) {
	for _, test := range []struct{ name, schemas, good, bad, want string }{
		{"const", `Body: {properties: {v: {const: 2}}}`, `{"v":2}`, `{"v":3}`, "/body/v"},
		{"type list", `Body: {items: {type: [string, "null"]}}`, `["a",null]`, `[1]`, "/body/0"},
		{"readOnly", "Body: {allOf: [{$ref: '@B'}, {required: [id, name]}]}\nB: {required: [id], properties: {id: {$ref: '@Id'}}}\nId: {readOnly: true}",
			`{"name":"a"}`, `{"id":1}`, "/body/name"},
		{"lookahead", `Body: {pattern: "^(?!x)", minLength: 2}`, `"ab"`, `"a"`, "/body"},
		{"lookahead under not", `Body: {not: {pattern: "^(?=x)"}, type: string}`, `"ab"`, `1`, "/body"},
		{"lookahead in a name", `Body: {patternProperties: {"^(?!x)": {}}, additionalProperties: false, minProperties: 1}`, `{"a":1}`, `{}`, "/body"},
		{"not", `Body: {not: {required: [a]}}`, `{}`, `{"a":1}`, "/body"},
		{"overlapping choices", `Body: {oneOf: [{type: object, properties: {a: {type: string}}}, {type: object, required: [b]}]}`, `{"b":1}`, `{"a":1}`, "/body"},
		{"the choice of that type", `Body: {anyOf: [{type: "null"}, {type: object, required: [a, b]}]}`, `{"a":1,"b":2}`, `{}`, "/body/a /body/b"},
		{"unevaluated", `Body: {allOf: [{properties: {a: {}}}], unevaluatedProperties: false}`, `{"a":1}`, `{"b":1}`, "/body/b"},
		{"condition", `Body: {if: {required: [a]}, then: {required: [b]}}`, `{}`, `{"a":1}`, "/body/b"},
		{"large integers", `Body: {maximum: 9007199254740992}`, `9007199254740992`, `9007199254740993`, "/body"},
		{"absurd numbers", `Body: {items: {minimum: 0}}`, `[1e3]`, `[1e999999999]`, "/body/0"},
		{"below the cut", `Body: {type: object, required: [v], properties: {next: {$ref: '@Body'}}}`, `{"v":1,"next":{"next":{}}}`, `{"v":1,"next":3}`, "/body/next"},
	} {
		c := withBody(t, "3.1.0", test.schemas)
		equal(t, test.name, problems(t, c, "post_a", `{"body":`+test.good+`}`, nil), "none")
		equal(t, test.name, problems(t, c, "post_a", `{"body":`+test.bad+`}`, nil), test.want)
	}
}

func TestOutsizeSchemasAreCutToTheirBound(t *testing.T) {
	for _, link := range []string{
		"{type: object, properties: {a: {$ref: '@S%[1]d'}, b: {$ref: '@S%[1]d'}, c: {$ref: '@S%[1]d'}}}",
		"{allOf: [{$ref: '@S%[1]d'}, {$ref: '@S%[1]d'}, {required: [n]}]}",
		"{not: {anyOf: [{$ref: '@S%[1]d'}, {$ref: '@S%[1]d'}]}}",
	} {
		schemas := "Body: {properties: {n: {type: integer}, s: {$ref: '@S0'}}}\nS100: {$ref: '@S0'}"
		for i := range 100 {
			schemas += fmt.Sprintf("\nS%d: ", i) + fmt.Sprintf(link, i+1)
		}
		c := withBody(t, "3.1.0", schemas)
		if text := operation(t, c, "post_a").InputSchema(); len(text) > schema.MaxBytes || strings.Contains(string(text), "$ref") {
			t.Errorf("%d bytes: %.200s", len(text), text)
		}
		equal(t, "the top is still checked", problems(t, c, "post_a", `{"body":{"n":"x"}}`, nil), "/body/n")
	}
}

func FuzzSchemasCompileAndCheck(f *testing.F) {
	f.Add(`{type: [object, null], required: [a, a], properties: {a: {$ref: "#/x", nullable: true}}, dependentRequired: {a: [b]}}`, `{"a":{"a":null}}`)
	f.Add(`{items: [{enum: [{a: 1}, [2]], nullable: true}, false], contains: {multipleOf: 0.1}, uniqueItems: true}`, `[{"a":1},1e5]`)
	f.Add(`{oneOf: [{pattern: "(?<a>b)"}], anyOf: [{}], propertyNames: {maxLength: 1}, if: false, else: {title: 3}}`, `{"ab":1}`)
	f.Fuzz(func(t *testing.T, text, value string) {
		c, err := loadTexts(t, map[string]string{origin: `openapi: 3.1.0
paths: {"/a/{p}": {post: {operationId: a, requestBody: {content: {application/json: {schema: {$ref: "#/x"}}}},
  parameters: [{name: q, in: query, schema: {$ref: "#/x"}}, {name: h, in: header}, {name: d, in: query, style: deepObject}]}}}
x: ` + text})
		if err != nil {
			return
		}
		for op := range c.Operations() {
			if _, err := op.plan.validator(); err != nil {
				t.Fatalf("%s: %v", op.InputSchema(), err)
			}
			args := fmt.Sprintf(`{"body":%[1]s,"p":%[1]s,"q":%[1]s,"h":%[1]s,"d":%[1]s}`, value)
			req, err := c.NewRequest(t.Context(), op.Name, []byte(args), nil)
			if err == nil && (strings.Count(req.URL.EscapedPath(), "/") != 2 || req.URL.Fragment != "") {
				t.Fatalf("the URL is %s", req.URL)
			}
		}
	})
}
