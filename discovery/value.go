package discovery

import (
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strconv"

	"github.com/poppygo/poppy-go/internal/guard"
	"github.com/poppygo/poppy-go/internal/plaintext"
	"github.com/poppygo/poppy-go/internal/strictjson"
)

// A Value is a place in a JSON document that a [Dialect] is reading. Its methods
// return the value there, or report a finding and return a zero value, so
// reading never has to stop. Below a missing or mistyped object, nothing more
// is found missing.
type Value struct {
	inquiry  *inquiry
	document string
	path     string
	raw      json.RawMessage // nil if missing
	members  map[string]json.RawMessage
	orphan   bool // its parent is not an object
}

// The JSON types, as findings name them.
const (
	kindObject  = "an object"
	kindArray   = "an array"
	kindString  = "a string"
	kindBoolean = "true or false"
	kindNumber  = "a number"
	kindNull    = "null"
)

// parse reads a whole document. On an error the Value is missing, and can still take findings.
func (q *inquiry) parse(document string, data []byte) (Value, error) {
	data, err := strictjson.Clean(data)
	if err == nil {
		err = strictjson.Check(data)
	}
	if err != nil {
		return q.nothingAt(document), err
	}
	// A copy, or a cached Company would pin whatever padding came with it.
	return q.nothingAt(document).holding(bytes.Clone(bytes.TrimSpace(data))), nil
}

func (q *inquiry) nothingAt(document string) Value {
	return Value{inquiry: q, document: document, path: "$", orphan: true}
}

func (v Value) holding(raw json.RawMessage) Value {
	if v.raw = raw; v.kind() == kindObject {
		v.members = decode[map[string]json.RawMessage](raw)
	}
	return v
}

// decode cannot fail: the document was checked whole, and the caller has looked at the type.
func decode[T any](raw json.RawMessage) (value T) {
	_ = json.Unmarshal(raw, &value)
	return value
}

func (v Value) kind() string {
	if len(v.raw) == 0 {
		return ""
	}
	switch v.raw[0] {
	case '{':
		return kindObject
	case '[':
		return kindArray
	case '"':
		return kindString
	case 't', 'f':
		return kindBoolean
	case 'n':
		return kindNull
	}
	return kindNumber
}

var plainName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)

// Get returns the member of an object with exactly that name.
func (v Value) Get(name string) Value {
	step := "." + name
	if !plainName.MatchString(name) {
		step = "[" + plaintext.Quote(name) + "]"
	}
	member := Value{inquiry: v.inquiry, document: v.document, path: v.path + step, orphan: v.kind() != kindObject}
	return member.holding(v.members[name])
}

// Exists reports whether there is a value other than null.
func (v Value) Exists() bool { return v.raw != nil && v.kind() != kindNull }

// Raw returns the value as it was written, or nil if it is missing.
func (v Value) Raw() json.RawMessage { return v.raw }

// Report records that the value breaks a rule. Quote a Company's text in the
// message with %q, so that it is safe to print.
func (v Value) Report(rule Rule, message, mend string) {
	v.inquiry.add(rule.finding(v.document, v.path, message, mend), nil)
}

// Mismatch records that the value is got where it has to be want. The message
// shows both, and calls want by its role, such as "the host that served it".
func (v Value) Mismatch(rule Rule, got, want, role, mend string) {
	f := rule.finding(v.document, v.path, fmt.Sprintf("it is %s, but %s is %s", plaintext.Quote(got), role, plaintext.Quote(want)), mend)
	f.Got, f.Want = got, want
	v.inquiry.add(f, nil)
}

// reportCause is Report for an error that the caller may want to match.
func (v Value) reportCause(rule Rule, cause error, mend string) {
	v.inquiry.add(rule.finding(v.document, v.path, plaintext.Line(cause.Error()), mend), cause)
}

func (v Value) is(kind string, rule Rule) bool {
	switch got := v.kind(); {
	case got == kind:
		return true
	case got == "":
		if rule.Required && !v.orphan {
			v.Report(rule, "it is required, and missing", "add it, as "+kind)
		}
	case got == kindNull && !rule.Required:
		// Serialisers write null for "none", and reading it so is safe.
		rule.Level = max(rule.Level, Must)
		v.Report(rule, "it is null, not "+kind, "leave it out")
	default:
		v.Report(rule, "it is "+got+", not "+kind, "write it as "+kind)
	}
	return false
}

// Object reports whether the value is an object.
func (v Value) Object(rule Rule) bool { return v.is(kindObject, rule) }

// Members yields the members of an object, sorted by name.
func (v Value) Members(rule Rule) iter.Seq2[string, Value] {
	v.Object(rule)
	return func(yield func(string, Value) bool) {
		for _, name := range slices.Sorted(maps.Keys(v.members)) {
			if v.inquiry.halted() || !yield(name, v.Get(name)) {
				return
			}
		}
	}
}

// Items yields the items of an array.
func (v Value) Items(rule Rule) iter.Seq[Value] {
	var items []json.RawMessage
	if v.is(kindArray, rule) {
		items = decode[[]json.RawMessage](v.raw)
	}
	return func(yield func(Value) bool) {
		for i, raw := range items {
			item := Value{inquiry: v.inquiry, document: v.document, path: v.path + "[" + strconv.Itoa(i) + "]"}
			if v.inquiry.halted() || !yield(item.holding(raw)) {
				return
			}
		}
	}
}

// Bool returns a boolean.
func (v Value) Bool(rule Rule) bool { return v.is(kindBoolean, rule) && v.raw[0] == 't' }

// Text returns a string, and whether the value is one.
func (v Value) Text(rule Rule) (string, bool) {
	return v.text(), v.is(kindString, rule)
}

// text returns a string, or "" for any other value, and reports nothing.
func (v Value) text() string {
	if v.kind() != kindString {
		return ""
	}
	return decode[string](v.raw)
}

// Texts returns the strings of an array.
func (v Value) Texts(rule Rule) []string {
	var texts []string
	for item := range v.Items(rule) {
		if s, ok := item.Text(rule.required()); ok {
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
		v.Report(rule, quoteURL(s)+" is not an HTTPS URL", "write an absolute https:// URL with no user name")
		return ""
	}
	return s
}

var userinfo = regexp.MustCompile(`//[^/?#]*@`)

// quoteURL quotes what may be a URL, without any password in it.
func quoteURL(s string) string {
	return plaintext.Quote(userinfo.ReplaceAllLiteralString(s, "//…@"))
}
