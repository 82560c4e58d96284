package reading

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// A Value is a place in a JSON document that a dialect is reading. Its methods
// return the value there, or report a finding and return a zero value, so
// reading never has to stop. Below a missing or mistyped object, nothing more
// is found missing.
type Value struct {
	// Document is the URL of the document, or "" for a file.
	Document string

	judge   Judge
	path    string
	raw     json.RawMessage // nil if missing
	members map[string]json.RawMessage
	orphan  bool // its parent is not an object
}

// The JSON types, as findings name them.
const (
	KindObject  = "an object"
	KindArray   = "an array"
	KindString  = "a string"
	KindBoolean = "true or false"
	KindNumber  = "a number"
	KindNull    = "null"
)

// Parse reads a whole document. On an error the Value is missing, and can still take findings.
func Parse(judge Judge, document string, data []byte) (Value, error) {
	data, err := strictjson.Clean(data)
	if err == nil {
		err = strictjson.Check(data)
	}
	if err != nil {
		return NothingAt(judge, document), err
	}
	// A copy, or a cached Company would pin whatever padding came with it.
	return NothingAt(judge, document).holding(bytes.Clone(bytes.TrimSpace(data))), nil
}

// NothingAt returns a missing document, which can still take findings.
func NothingAt(judge Judge, document string) Value {
	return Value{judge: judge, Document: document, path: "$", orphan: true}
}

func (v Value) holding(raw json.RawMessage) Value {
	v.raw = raw
	if v.Kind() == KindObject {
		v.members = decode[map[string]json.RawMessage](raw)
	}
	return v
}

// decode cannot fail: the document was checked whole, and the caller has looked at the type.
func decode[T any](raw json.RawMessage) (value T) {
	_ = json.Unmarshal(raw, &value)
	return value
}

// Kind returns the JSON type, or "" for a missing value.
func (v Value) Kind() string {
	if len(v.raw) == 0 {
		return ""
	}
	switch v.raw[0] {
	case '{':
		return KindObject
	case '[':
		return KindArray
	case '"':
		return KindString
	case 't', 'f':
		return KindBoolean
	case 'n':
		return KindNull
	}
	return KindNumber
}

var plainName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)

// Get returns the member of an object with exactly that name.
func (v Value) Get(name string) Value {
	step := "." + name
	if !plainName.MatchString(name) {
		step = "[" + plaintext.Quote(name) + "]"
	}
	member := Value{judge: v.judge, Document: v.Document, path: v.path + step, orphan: v.Kind() != KindObject && !strictjson.IsEmptyList(v.raw)}
	return member.holding(v.members[name])
}

// Exists reports whether there is a value other than null.
func (v Value) Exists() bool { return v.raw != nil && v.Kind() != KindNull }

// Raw returns the value as it was written, or nil if it is missing.
func (v Value) Raw() json.RawMessage { return v.raw }

// Report records that the value breaks a rule. Quote a Company's text in the
// message with %q, so that it is safe to print.
func (v Value) Report(rule Rule, message, mend string) {
	v.judge.Record(Breach{Rule: rule, Document: v.Document, Path: v.path, Message: message, Mend: mend})
}

// Mismatch records that the value is got where it has to be want. The message
// shows both, and calls want by its role, such as "the host that served it".
func (v Value) Mismatch(rule Rule, got, want, role, mend string) {
	message := fmt.Sprintf("it is %s, but %s is %s", plaintext.Quote(got), role, plaintext.Quote(want))
	v.judge.Record(Breach{Rule: rule, Document: v.Document, Path: v.path, Message: message, Mend: mend, Got: got, Want: want})
}

// ReportCause is Report for an error that the caller may want to match.
func (v Value) ReportCause(rule Rule, cause error, mend string) {
	v.judge.Record(Breach{Rule: rule, Document: v.Document, Path: v.path, Message: plaintext.Line(cause.Error()), Mend: mend, Cause: cause})
}

// Is reports whether the value is of a kind, and records a finding if it has to be.
func (v Value) Is(kind string, rule Rule) bool {
	switch got := v.Kind(); {
	case got == kind:
		return true
	case got == "":
		if rule.Required && !v.orphan {
			v.Report(rule, "it is required, and missing", "add it, as "+kind)
		}
	case kind == KindObject && v.path != "$" && strictjson.IsEmptyList(v.raw):
		// PHP writes an empty object so. Whatever it has to hold is still found missing.
		rule.Level = max(rule.Level, Must)
		v.Report(rule, "it is an array, not an object", "write it as {}")
		return true
	case got == KindNull && !rule.Required:
		// Serialisers write null for "none", and reading it so is safe.
		rule.Level = max(rule.Level, Must)
		v.Report(rule, "it is null, not "+kind, "leave it out")
	default:
		v.Report(rule, "it is "+got+", not "+kind, "write it as "+kind)
	}
	return false
}

// Object reports whether the value is an object.
func (v Value) Object(rule Rule) bool { return v.Is(KindObject, rule) }

// Names returns the names of an object's members, sorted, and reports nothing.
func (v Value) Names() []string { return slices.Sorted(maps.Keys(v.members)) }

// Members yields the members of an object, sorted by name.
func (v Value) Members(rule Rule) iter.Seq2[string, Value] {
	v.Object(rule)
	return func(yield func(string, Value) bool) {
		for _, name := range v.Names() {
			if v.judge.Halted() || !yield(name, v.Get(name)) {
				return
			}
		}
	}
}

// Items yields the items of an array.
func (v Value) Items(rule Rule) iter.Seq[Value] {
	var items []json.RawMessage
	if v.Is(KindArray, rule) {
		items = decode[[]json.RawMessage](v.raw)
	}
	return func(yield func(Value) bool) {
		for i, raw := range items {
			item := Value{judge: v.judge, Document: v.Document, path: v.path + "[" + strconv.Itoa(i) + "]"}
			if v.judge.Halted() || !yield(item.holding(raw)) {
				return
			}
		}
	}
}

// Bool returns a boolean.
func (v Value) Bool(rule Rule) bool { return v.Is(KindBoolean, rule) && v.raw[0] == 't' }

// Text returns a string, and whether the value is one.
func (v Value) Text(rule Rule) (string, bool) {
	return v.TextOrEmpty(), v.Is(KindString, rule)
}

// TextOrEmpty returns a string, or "" for any other value, and reports nothing.
func (v Value) TextOrEmpty() string {
	if v.Kind() != KindString {
		return ""
	}
	return decode[string](v.raw)
}

// Texts returns the strings of an array.
func (v Value) Texts(rule Rule) []string {
	var texts []string
	for item := range v.Items(rule) {
		if s, ok := item.Text(rule.Require()); ok {
			texts = append(texts, s)
		}
	}
	return texts
}

// URL returns an absolute HTTPS URL, exactly as written (§3).
func (v Value) URL(rule Rule) string {
	s, ok := v.Text(rule)
	if !ok {
		return ""
	}
	if _, err := guard.ParseHTTPS(s); err != nil {
		rule.Section = "3"
		v.Report(rule, QuoteURL(s)+" is not an HTTPS URL", "write an absolute https:// URL with no user name")
		return ""
	}
	return s
}

var userinfo = regexp.MustCompile(`//[^/?#]*@`)

// QuoteURL quotes what may be a URL, without any password in it.
func QuoteURL(s string) string {
	return plaintext.Quote(userinfo.ReplaceAllLiteralString(s, "//…@"))
}
