package schema

import (
	"strings"
	"testing"
)

func TestStandaloneGivesAPlainObject(t *testing.T) {
	for name, c := range map[string]struct{ in, want string }{
		"empty": {`{}`, `{"type":"object","properties":{}}`},
		"references": {
			`{"$ref":"#/$defs/a","$defs":{"a":{"properties":{"n":{"$ref":"#/$defs/n"}},"required":["n","gone"]},"n":{"type":"integer"}}}`,
			`{"type":"object","properties":{"n":{"type":"integer"}},"required":["n"]}`,
		},
		"recursion": {
			`{"type":"object","properties":{"next":{"$ref":"#"}}}`,
			`{"type":"object","properties":{"next":{"type":"object","description":"Has the same form as the value that encloses it."}}}`,
		},
		"choices": {
			`{"oneOf":[{"properties":{"id":{"type":"string"}},"required":["id"]},{"properties":{"id":{"type":"integer"},"tags":{"type":"array"}}}]}`,
			`{"type":"object","properties":{"id":{"anyOf":[{"type":"string"},{"type":"integer"}]},"tags":{"type":"array","items":{}}}}`,
		},
	} {
		if got, err := Standalone([]byte(c.in), MaxBytes); err != nil || string(got) != c.want {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestStandaloneNamesWhatItCannotUse(t *testing.T) {
	for in, want := range map[string]string{
		`{"type":"string"}`: "not describe an object",
		`true`:              "not describe an object",
		`{"properties":{"a":{"$ref":"file:///schema.json"}}}`: "points outside",
	} {
		if _, err := Standalone([]byte(in), MaxBytes); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", in, err)
		}
	}
}

func FuzzStandaloneIsBoundedAndCompiles(f *testing.F) {
	f.Add(`{"properties":{"a":{"$ref":"#"},"b":{"type":["array","null"]}},"anyOf":[{"properties":{"a":true}}]}`)
	f.Add(`{"properties":{"a":{"description":"` + strings.Repeat("long ", 200) + `"}}}`)
	f.Fuzz(func(t *testing.T, in string) {
		out, err := Standalone([]byte(in), 500)
		if err != nil {
			return
		}
		if _, err := Compile(out); err != nil || len(out) > 500 {
			t.Errorf("%s: %v", out, err)
		}
	})
}
