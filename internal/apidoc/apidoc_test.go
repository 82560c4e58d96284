package apidoc

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
)

var location = &url.URL{Scheme: "https", Host: "shop.example", Path: "/openapi.yaml"}

func parse(t *testing.T, text string) *Document {
	t.Helper()
	doc, err := Parse([]byte(text), location)
	if err != nil {
		t.Fatal(err)
	}
	return doc
}

func TestDescriptionsAsPeopleSaveThemReadAlike(t *testing.T) {
	const asJSON = "{\n\t\"openapi\": \"3.1.0\",\n\"info\": {\"title\": \"Caf\\u00e9 \\\"\\\\\", \"n\": [12345678901234567890123, true, null, {}, []]}\n}\n"
	const asYAML = "# A comment\n---\nopenapi: 3.1.0\ninfo:\n  title: Café \"\\\n  n: [12345678901234567890123, true, null, {}, []]\n---\n"
	want := map[string]any{"openapi": "3.1.0", "info": map[string]any{
		"title": `Café "\`, "n": []any{json.Number("12345678901234567890123"), true, nil, map[string]any{}, []any{}},
	}}
	for _, text := range []string{asJSON, asYAML} {
		little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(text)
		for _, saved := range []string{text, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), little, big} {
			if got := parse(t, saved).Root.Value(); !reflect.DeepEqual(got, want) {
				t.Errorf("%q reads as %v", saved, got)
			}
		}
	}
}

func TestYAMLIsReadAsItsAuthorMeant(t *testing.T) {
	doc := parse(t, `
openapi: 3.0
base: &base {a: 1, b: 2}
x: {<<: *base, b: 3, 200: ok, day: 2026-01-02, country: NO, zip: 01234, hex: 0x1F, half: .5, on: True}`)
	got, _ := json.Marshal(doc.Root.Get("x").Value())
	if want := `{"200":"ok","a":1,"b":3,"country":"NO","day":"2026-01-02","half":0.5,"hex":31,"on":true,"zip":"01234"}`; string(got) != want || !doc.Is30() {
		t.Errorf("got %s", got)
	}
}

func TestUnreadableDescriptionsNameTheCause(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                       "empty",
		"# nothing\n":               "empty",
		"<!doctype html>":           "HTML",
		"Not found":                 "not an OpenAPI description",
		"swagger: '2.0'":            "Swagger 2",
		`{"openapi":"4.0.0"}`:       "4.0.0",
		`{"openapi":"3.1.0",}`:      "line 1",
		`{"paths":{},"paths":{}}`:   "line 1",
		"paths: {}\n\"paths\": {}":  "duplicate key at line 2",
		"a: [1\nb: 2":               "valid YAML",
		"a: &a [*a]":                "alias of itself",
		"a: {<<: 1}":                "merges",
		"a: {{b}: 1}":               "quote it",
		"openapi: 3.1.0\n---\na: 1": "second YAML document",
		"title: caf\xe9":            "UTF-8",
	} {
		if _, err := Parse([]byte(text), location); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestBombsAreRefused(t *testing.T) {
	laughs, tower := "a0: &a0 [x, x]\n", "a0: &a0 x\n"
	for i := 1; i < 40; i++ {
		laughs += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		tower += fmt.Sprintf("a%d: &a%[1]d [[[[[[[[*a%d]]]]]]]]\n", i, i-1)
	}
	servers := strings.Repeat(`{url: "https://{a}{b}{c}.example", variables: {a: *v, b: *v, c: *v}},`, 1000)
	for name, text := range map[string]string{
		"aliases":          laughs,
		"aliases of text":  "a: &a " + strings.Repeat("x", 100_000) + "\nb: [" + strings.Repeat("*a,", 10_000) + "]",
		"depth":            "a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300),
		"depth by aliases": tower,
		"dense YAML":       "a: [" + strings.Repeat("1,", 300_000) + "]",
		"dense JSON":       `{"a":[` + strings.Repeat("1,", 300_000) + "1]}",
		"servers":          "openapi: 3.1.0\nv: &v {enum: [1,2,3,4,5,6,7,8]}\npaths: {/a: {get: {}}}\nservers: [" + servers + "]",
	} {
		doc, err := Parse([]byte(text), location)
		if err == nil {
			_, err = doc.Endpoints()
		}
		if !errors.Is(err, bounded.ErrTooLarge) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestReferencesNeverLeaveTheDocument(t *testing.T) {
	doc := parse(t, `{"openapi":"3.1.0","a/b":{"{c~}":["x","found"]},"loop":{"$ref":"#/loop"}}`)
	for ref, want := range map[string]string{
		"#/a~1b/%7Bc~0%7D/1":           "found",
		"openapi.yaml#/a~1b/{c~0}/1":   "found",
		"#/a~1b/{c~0}/2":               "points to nothing",
		"#/loop":                       "circle",
		"file:///etc/passwd":           "outside",
		"other.yaml#/a~1b":             "outside",
		"https://evil.example/#/a~1b/": "outside",
	} {
		from := object([]Node{{key: "$ref", kind: String, text: ref}})
		if n, err := doc.Follow(&from); !strings.Contains(fmt.Sprint(n.Text(), err), want) {
			t.Errorf("%s: got %q, %v; want %q", ref, n.Text(), err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"openapi":"3.1.0","paths":{"/a/{b}.c":{"get":{}},"/d":{"$ref":"#/paths/~1a~1{b}.c"}},"x":[-1.5e3,"\ud83d\ude00\\",null]}`)
	f.Add("openapi: 3.0.3\nv: &v {default: a, enum: [b]}\nservers: [{url: 'https://{h}/', variables: {h: {<<: *v}}}]\npaths: {/a: {get: {}}}")
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := Parse([]byte(text), location)
		if err != nil {
			return
		}
		var want any
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if json.Valid([]byte(text)) && decoder.Decode(&want) == nil && !reflect.DeepEqual(doc.Root.Value(), want) {
			t.Fatalf("got %v, and encoding/json reads %v", doc.Root.Value(), want)
		}
		endpoints, _ := doc.Endpoints()
		for _, e := range endpoints {
			if e.Err == nil && !strings.HasPrefix(e.Servers.Servers[0].URL, "https://") {
				t.Fatalf("the server %q is taken", e.Servers.Servers[0].URL)
			}
		}
	})
}

// JSON is also YAML, so the two readers have to build one tree from it.
func FuzzYAMLIsReadAsJSONIs(f *testing.F) {
	f.Add(`{"a":[1,-0.5,1e3,true,null,"012","yes",{"<<":{"b":"~"}}]}`)
	f.Add(`12`)
	f.Add(`[1e999, -0, 0E0, 123456789012345678901234567890]`)
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := ParseJSON([]byte(text))
		// YAML folds further line breaks inside a string.
		if err != nil || !IsASCII(text) {
			return
		}
		root, err := readYAML([]byte(text))
		if err == nil && !reflect.DeepEqual(root.Value(), doc.Root.Value()) {
			t.Errorf("as YAML it is %#v, and as JSON %#v", root.Value(), doc.Root.Value())
		}
	})
}
