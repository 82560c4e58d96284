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
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

func wantError(t *testing.T, input any, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("%.80q: got %v; want %q, and none of the text", input, err, want)
	}
}

// encodings returns text as it is, and with a byte-order mark in each encoding that has one.
func encodings(text string) [][]byte {
	all := [][]byte{[]byte(text), []byte("\uFEFF" + text)}
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		in16, _ := binary.Append(nil, order, utf16.Encode([]rune("\uFEFF"+text)))
		all = append(all, in16)
	}
	return all
}

func TestClean_ByteOrderMarks(t *testing.T) {
	for _, text := range []string{"{\"name\":\r\n\"Café 😀\"}", `"一"`, "7", ""} {
		for _, data := range encodings(text) {
			if got, err := Clean(data); string(got) != text || err != nil {
				t.Errorf("% x: %q, %v", data, got, err)
			}
		}
	}
}

func TestClean_OtherEncodings(t *testing.T) {
	for data, want := range map[string]string{
		"{\n\"hunter2\xe9\"":            "not UTF-8 at line 2, column 9",
		"\x1f\x8b\x08\x00":              "compressed",
		"{\x00}\x00":                    "UTF-16 with no byte-order mark",
		"\x00{\x00}":                    "UTF-16 with no byte-order mark",
		"\xff\xfe\x00\x007\x00\x00\x00": "UTF-32",
		"\x00\x00\xfe\xff\x00\x00\x007": "UTF-32",
		"7\x00\x00\x00":                 "UTF-32",
	} {
		_, err := Clean([]byte(data))
		wantError(t, data, err, want)
		wantError(t, data, Unmarshal([]byte(data), new(any)), want)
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
	"{\n  \"é\": hunter2}":          "line 2, column 8: invalid character at start of value",
	`{"a":1,}`:                      "extra comma",
	`[1, ]`:                         "extra comma",
	"// hunter2\n{}":                "no comments",
	`{} /* hunter2 */`:              "no comments",
	"```json\n{}\n```":              "Markdown fence",
	`{“hunter2”:1}`:                 "straight double quotes",
	"{\u00a0}":                      "no-break space",
	`[1 2]`:                         "expecting ',' or ']'",
	`{"a" 1}`:                       "expecting ':'",
	`{} hunter2`:                    "more text",
	"{}\x00":                        "not UTF-8",
	"\uFEFF{}":                      "byte-order mark",
	`{'a':1}`:                       "invalid character at start of value (JSON takes only straight",
	`01`:                            "more text",
	`[1.]`:                          "digit",
	`[-]`:                           "digit",
	`[1e+]`:                         "digit",
	`"\x"`:                          "escape",
	`"\u12g4"`:                      "invalid escape sequence in string",
	"\"a\nb\"":                      "control character",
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
	`"cut \ud83d"`,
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
	for _, data := range encodings(text) {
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

func TestUnmarshal_AgreesWithEncodingJSON(t *testing.T) {
	type values struct {
		Text   string
		Number json.Number
		Open   []any
		Raw    json.RawMessage
		Wait   time.Duration
		When   time.Time
		Pair   [2]int
		Bytes  []byte
	}
	for _, text := range []string{
		`null`, `{"Text":null,"Number":null,"Raw":null,"Open":null}`, `{"Text":"cut \ud83d"}`,
		`{"Number":0.10,"Open":[1e999,{"a":[-0,12345678901234567890]}]}`, `{"Number":"7"}`, `{"Number":"seven"}`, `{"Number":true}`,
		`{"Wait":5,"When":"2026-01-02T3:04:05Z","Pair":[1],"Bytes":"aGk="}`,
		`{"Pair":"wrong","Text":"read all the same"}`,
	} {
		got, want := values{Text: "kept"}, values{Text: "kept"}
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		err, wantErr := Unmarshal([]byte(text), &got), decoder.Decode(&want)
		if !reflect.DeepEqual(got, want) || (err == nil) != (wantErr == nil) {
			t.Errorf("%s: got %+v, %v; want %+v, %v", text, got, err, want, wantErr)
		}
	}
}

func TestMembers(t *testing.T) {
	members := Members([]byte(`{"a":"first","a":"last","A":1.0,"latin":"caf` + "\xe9" + `"}`))
	if members.Text("a") != "last" || members.Text("A") != "" || members.Text("none") != "" || string(members["A"]) != "1.0" {
		t.Errorf("got %q", members)
	}
	for _, text := range []string{"", "null", "[]", `{"a":1`, `{"a":1} 2`} {
		if members := Members([]byte(text)); members != nil {
			t.Errorf("%q: got %q", text, members)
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
		text := "[ " + strings.ReplaceAll(strings.ToValidUTF8(rest, ""), "\x00", "")
		for _, data := range encodings(text) {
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
