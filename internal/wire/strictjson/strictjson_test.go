package strictjson

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

func wantError(t *testing.T, input any, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("%.80q: got %v; want %q, and none of the text", input, err, want)
	}
}

func encodings(text string) [][]byte {
	all := [][]byte{[]byte(text)}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		in16, _ := binary.Append(nil, order, utf16.Encode([]rune(text)))
		in32, _ := binary.Append(nil, order, []rune(text))
		all = append(all, in16, in32)
	}
	return all
}

func TestCleanReadsEveryUnicodeEncoding(t *testing.T) {
	for _, text := range []string{"{\"name\":\r\n\"Café 😀\"}", `"一"`, "7"} {
		for _, mark := range []string{"", "\uFEFF", "\uFEFF\uFEFF"} {
			for _, data := range encodings(mark + text) {
				if got, err := Clean(data); string(got) != text || err != nil {
					t.Errorf("% x: %q, %v", data, got, err)
				}
			}
		}
	}
}

func TestCleanNamesWhatItCannotRead(t *testing.T) {
	for data, want := range map[string]string{
		"{\n\"hunter2\xe9\"":            "not UTF-8 at line 2, column 9",
		"\x1f\x8b\x08\x00":              "gzip",
		"\xff\xfe{\x00}":                "UTF-16",
		"\xff\xfe\x00\xd8a\x00":         "UTF-16",
		"{\x00\x00\x00\xff\xff\xff\xff": "UTF-32",
	} {
		_, err := Clean([]byte(data))
		wantError(t, data, err, want)
	}
}

func wideObject(members int, last string) string {
	var b strings.Builder
	for i := range members {
		fmt.Fprintf(&b, `"m%d":0,`, i)
	}
	return `{` + b.String() + `"` + last + `":0}`
}

var refused = map[string]string{
	" \n":                           "empty",
	"<html>hunter2":                 "HTML",
	`{"a":"hunter2`:                 "cut short",
	"{\n  \"é\": hunter2}":          "line 2, column 8: expected a value",
	`{"a":1,}`:                      "member name in double quotes (remove the trailing comma)",
	`[1, ]`:                         "trailing comma",
	"// hunter2\n{}":                "no comments",
	`{} /* hunter2 */`:              "no comments",
	"```json\n{}\n```":              "Markdown fence",
	`{“hunter2”:1}`:                 "straight double quotes",
	"{\u00a0}":                      "no-break space",
	`[1 2]`:                         "a comma",
	`{"a" 1}`:                       "a colon",
	`{} hunter2`:                    "more text",
	"{}\x00":                        "more text",
	`01`:                            "more text",
	`[1.]`:                          "a digit",
	`[-]`:                           "a digit",
	`[1e+]`:                         "a digit",
	`"\x"`:                          "escape",
	`"\u12g4"`:                      "hexadecimal",
	"\"a\nb\"":                      "closing quote",
	"\"\xff\"":                      "not UTF-8",
	`{"hunter2":1,"hunter2":2}`:     "column 14: duplicate",
	`[{"x":{"a":1,"\u0061":2}}]`:    "duplicate",
	`{"\ud800":1,"\ud801":2}`:       "duplicate",
	wideObject(40, "m3"):            "duplicate",
	wideObject(40, "m30"):           "duplicate",
	strings.Repeat("[", maxDepth+1): "limit of 200",
}

var accepted = []string{
	`null`, ` [true, false, -0.5E+3, 0, "\"\\\/\b\f\n\r\t\u00e9", {}, [ ]] `,
	`{"a":{"a":1},"A":[{"a":1},{"a":2}],"":0}`,
	wideObject(40, "new"),
	strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth),
}

func TestCheckRefusesWithThePlaceAndNeverTheText(t *testing.T) {
	for text, want := range refused {
		wantError(t, text, Check([]byte(text)), want)
	}
}

func TestCheckAcceptsPlainJSON(t *testing.T) {
	// The last would take minutes if names were compared in pairs.
	for _, text := range append(accepted, wideObject(300_000, "new")) {
		if err := Check([]byte(text)); err != nil {
			t.Errorf("%.80q: %v", text, err)
		}
	}
}

type base struct {
	Issuer string `json:"issuer"`
	Hidden string `json:"raw"`
}

type document struct {
	base
	Kind     string `json:"kind,omitempty"`
	Untagged int
	Skipped  string                 `json:"-"`
	Next     *document              `json:"next"`
	List     []document             `json:"list"`
	ByName   map[string][1]document `json:"by_name"`
	Raw      json.RawMessage        `json:"raw"`
	Open     any                    `json:"open"`
}

func TestUnmarshalMatchesNamesExactly(t *testing.T) {
	const text = `{"issuer":"right","ISSUER":"wrong","i\u017fsuer":"wrong","\u006bind":"right","\u212aind":"wrong",
		"Untagged":1,"untagged":2,"Skipped":"wrong","next":{"Kind":"wrong"},"list":[{"Issuer":7}],
		"by_name":{"Kind":[{"kind":"right","KIND":"wrong"}]},"raw":{"Kind": 1},"open":{"Kind":9007199254740993}}`
	want := document{
		base: base{Issuer: "right"}, Kind: "right", Untagged: 1, Next: &document{}, List: []document{{}},
		ByName: map[string][1]document{"Kind": {{Kind: "right"}}},
		Raw:    json.RawMessage(`{"Kind": 1}`), Open: map[string]any{"Kind": json.Number("9007199254740993")},
	}
	for _, data := range encodings("\uFEFF" + text) {
		before := bytes.Clone(data)
		var direct, held document
		var holder any = &held
		err := errors.Join(Unmarshal(data, &direct), Unmarshal(data, &holder))
		if err != nil || !reflect.DeepEqual(direct, want) || !reflect.DeepEqual(held, want) {
			t.Errorf("got %+v and %+v, %v", direct, held, err)
		}
		if !bytes.Equal(data, before) {
			t.Error("the input was changed")
		}
	}
}

func TestUnmarshalExplainsAWrongTypeAndNeverTheValue(t *testing.T) {
	for text, want := range map[string]string{
		`["hunter2"]`:                        "array near line 1, column 1: the value must be an object",
		"{\n" + `"next":{"list":"hunter2"}}`: `line 2, column 24: "next.list" must be an array`,
		`{"Untagged":1.5}`:                   `JSON number near line 1, column 15: "Untagged" must be a whole number`,
		`{"kind":true}`:                      "must be a string",
	} {
		err := Unmarshal([]byte(text), new(document))
		wantError(t, text, err, want)
		if _, ok := errors.AsType[*json.UnmarshalTypeError](err); !ok {
			t.Errorf("%q: the cause is lost", text)
		}
	}
}

func TestUnmarshalChangesNothingWhenCheckRefuses(t *testing.T) {
	got := document{Kind: "kept"}
	if err := Unmarshal([]byte(`{"kind":"a","kind":"b"}`), &got); err == nil || got.Kind != "kept" {
		t.Errorf("got %q, %v", got.Kind, err)
	}
}

func FuzzCheckAgreesWithEncodingJSON(f *testing.F) {
	for text := range refused {
		f.Add([]byte(text))
	}
	for _, text := range accepted {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		err, valid := Check(data), json.Valid(data) && utf8.Valid(data)
		stricter := err != nil && (strings.Contains(err.Error(), "duplicate") || strings.Contains(err.Error(), "nesting"))
		if (err == nil) != valid && !stricter {
			t.Errorf("valid: %v, but Check says %v", valid, err)
		}
		if text, err := Clean(data); err == nil && !utf8.Valid(text) {
			t.Errorf("Clean gave % x", text)
		}
		_ = Unmarshal(data, new(document)) // must not panic
	})
}

func FuzzCleanReadsEveryEncodingAlike(f *testing.F) {
	f.Add(`"é😀"`)
	f.Fuzz(func(t *testing.T, rest string) {
		// A NUL second is how a wider encoding is told.
		text := "[ " + strings.ToValidUTF8(rest, "")
		for _, data := range append(encodings(text), encodings("\uFEFF"+text)...) {
			if got, err := Clean(data); err != nil || string(got) != text {
				t.Errorf("% x: got %q, %v", data, got, err)
			}
		}
	})
}

func FuzzOnlyTheExactNameFillsAField(f *testing.F) {
	f.Add(`{"Kind":1,"\u212aind":2}`)
	f.Add(`{"\u006bind":{"Kind":1},"KIND":2}`)
	f.Fuzz(func(t *testing.T, text string) {
		var members map[string]json.RawMessage
		if Check([]byte(text)) != nil || json.Unmarshal([]byte(text), &members) != nil {
			return
		}
		var v struct {
			Kind json.RawMessage `json:"kind"`
		}
		if err := Unmarshal([]byte(text), &v); err != nil || !bytes.Equal(v.Kind, members["kind"]) {
			t.Errorf("got %s, %v; want %s", v.Kind, err, members["kind"])
		}
	})
}

func Benchmark16MiB(b *testing.B) {
	const item = `{"issuer":"https://auth.shop.example","kind":"A kettle, \"1.7 l\"","Untagged":2999,"extra":[true,null]},`
	data := []byte(`{"list":[` + strings.Repeat(item, 16<<20/len(item)) + `{}]}`)
	for _, c := range []struct {
		name string
		read func() error
	}{
		{"Check", func() error { return Check(data) }},
		{"Unmarshal", func() error { return Unmarshal(data, new(document)) }},
		{"json.Unmarshal", func() error { return json.Unmarshal(data, new(document)) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			b.ReportAllocs()
			for b.Loop() {
				if err := c.read(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
