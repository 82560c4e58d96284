package callargs

import (
	"encoding/json"
	"strings"
	"testing"
)

const testSchema = `{"type":"object","properties":{
"q":{"type":"string"},"limit":{"type":"integer"},"page[size]":{"type":"integer"},"a.b":{"type":"boolean"},
"size":{"enum":[1,2]},"ids":{"type":"array","items":{"type":"integer"}},"note":{"type":["number","null"]},
"tag":{"anyOf":[{"type":"string"},{"type":"array","items":{"type":"string"}}]},
"body":{"type":"object","properties":{"zip":{"type":"string"},"q":{"type":"integer"},
  "counts":{"type":"object","additionalProperties":{"type":"integer"}},
  "items":{"type":"array","items":{"allOf":[{"properties":{"sku":{"type":"string"},"n":{"type":"integer"}}}]}}}}}}`

func build(base, args string) (string, error) {
	var pairs []Pair
	for arg := range strings.FieldsSeq(args) {
		pair, err := ParsePair(arg)
		if err == nil {
			err = pair.Check()
		}
		if err != nil {
			return "", err
		}
		pairs = append(pairs, pair)
	}
	text, err := Build(json.RawMessage(base), pairs, json.RawMessage(testSchema))
	return strings.TrimSpace(string(text)), err
}

func TestBuild_TypesByTheSchema(t *testing.T) {
	for args, want := range map[string]string{
		`q=12 limit=12345678901234567890`:        `{"limit":12345678901234567890,"q":"12"}`,
		`zip=02134 body.q=7`:                     `{"body":{"q":7,"zip":"02134"}}`,
		`q=a=b&<c> other=true note=null`:         `{"note":null,"other":"true","q":"a=b&<c>"}`,
		`q= size=2 page[size]=3 a.b=TRUE`:        `{"a.b":true,"page[size]":3,"q":"","size":2}`,
		`ids=1 ids[]=2 ids[2]=3 ids.3=4`:         `{"ids":[1,2,3,4]}`,
		`ids=[1,2] q=[1] other:={"a":1.10}`:      `{"ids":[1,2],"other":{"a":1.10},"q":"[1]"}`,
		`tag=a tag=b`:                            `{"tag":["a","b"]}`,
		`items.sku=1 items.n=2 items[].sku=3`:    `{"body":{"items":[{"n":2,"sku":"1"},{"sku":"3"}]}}`,
		`body[items][0][n]=2 counts.0=1 tag=one`: `{"body":{"counts":{"0":1},"items":[{"n":2}]},"tag":"one"}`,
	} {
		if got, err := build("", args); got != want {
			t.Errorf("%s: got %s, %v; want %s", args, got, err, want)
		}
	}
	if got, err := build(`{"body":{"zip":"1","x":1.10}}`, "zip=2"); got != `{"body":{"x":1.10,"zip":"2"}}` {
		t.Errorf("over JSON: %s, %v", got, err)
	}
}

func TestBuild_Refuses(t *testing.T) {
	for args, want := range map[string]string{
		`limit=two`: "whole number", `limit=2.5`: "whole number", `limit=`: "whole number", `a.b=yes`: "true or false", `body=x`: "an object",
		`q=a q=b`: "twice", `q=a q.b=c`: "twice", `ids[9999999999]=1`: "before item 0", `a[=1`: "not a name", `q:=a`: "not JSON", `q:a`: "shell", `kettle`: "NAME=VALUE",
	} {
		if got, err := build("", args); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %s, %v; want an error with %q", args, got, err, want)
		}
	}
}

func TestObject_NamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"q\":1 // why\n}": "line 2, column 7, there is a comment", "# why\n{}": "comment", "{} /* why */": "comment", "```json\n{}\n```": "fence",
		`{“q”:“a”}`: "curly", `{"q":"a”}`: "curly", `{"q”:"a"}`: "curly", `{"q":"“a”",}`: "trailing comma", `{"q":[1, ]}`: "trailing comma",
		`{q:kettle}`: "shell", `'{q:kettle}'`: "single quotes", `{\"q\":1}`: "backslash", `{"q":"steel`: "ends early", `{"q":kettle}`: "no double quotes",
		"{\u00a0}": "no-break", `{"a":1 "b":2}`: "comma", `{"a":"C:\d"}`: "backslash", `{} {}`: "more text", "{\"a\":\"\xe9\"}": "UTF-8", `[]`: "not an object", " ": "empty",
	} {
		if _, err := Object([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
