// Package callargs reads a tool's arguments from a command line: JSON, and
// NAME=VALUE pairs that take their types from the tool's schema.
package callargs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Pair is one NAME=VALUE, or with Raw one NAME:=JSON.
type Pair struct {
	Name, Value string
	Raw         bool
	// File is the file whose content Value is, if any.
	File string
}

// maxName bounds how deeply a pair can nest.
const maxName = 400

var (
	pairSyntax = regexp.MustCompile(`(?s)^([^=\s{"'“@\[\x60/#][^="{]*?)(:?)=(.*)$`)
	firstStep  = regexp.MustCompile(`^(?:\[([^\]]*)\]|\.?([^.\[]+))`)
)

// IsPair reports whether arg has the form of a [Pair].
func IsPair(arg string) bool { return pairSyntax.MatchString(arg) }

// ParsePair reads one argument.
func ParsePair(arg string) (Pair, error) {
	parts := pairSyntax.FindStringSubmatch(arg)
	switch {
	case parts == nil:
		return Pair{}, NotPair(arg)
	case !utf8.ValidString(arg):
		return Pair{}, errors.New("an argument is not in UTF-8")
	case len(parts[1]) > maxName:
		return Pair{}, fmt.Errorf("a name is longer than %d bytes", maxName)
	}
	return Pair{Name: parts[1], Value: parts[3], Raw: parts[2] != ""}, nil
}

// NotPair returns the error for an argument that should have been a [Pair].
func NotPair(arg string) error {
	if strings.Contains(arg, ":") { // Bash makes a:1 b:2 of {"a":1,"b":2}.
		return fmt.Errorf("%.60q is not NAME=VALUE. If it was JSON, %s", arg, lostQuotes)
	}
	return fmt.Errorf("%.60q is not NAME=VALUE; put quotes around a value that has spaces", arg)
}

// Check reports what is wrong with a pair whatever the tool.
func (p Pair) Check() error {
	if !p.Raw {
		return nil
	}
	if err := check([]byte(p.Value)); err != nil {
		return fmt.Errorf("what follows %s:= is not JSON: %w", p.Name, err)
	}
	return nil
}

// Build returns base, a JSON object or nil, with the pairs set in it. Without a
// schema, or where it allows one, a value is a string.
func Build(base json.RawMessage, pairs []Pair, inputSchema json.RawMessage) (json.RawMessage, error) {
	root := readSchema(inputSchema)
	var given any = map[string]any{}
	for _, p := range pairs {
		var err error
		if given, err = set(given, root, root.fullName(p.Name), p); err != nil {
			return nil, fmt.Errorf("%s %w", p.Name, err)
		}
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(merge(base, given))
	return text.Bytes(), err
}

var errTwice = errors.New("is given twice")

// set returns old, which has the schema s, with p's value at path.
func set(old any, s *schema, path string, p Pair) (any, error) {
	if path == "" {
		return setHere(old, s, p)
	}
	parts := firstStep.FindStringSubmatch(path)
	if parts == nil {
		return nil, errors.New("is not a name such as a.b, a[0].b or a[]")
	}
	step, rest := parts[1]+parts[2], path[len(parts[0]):]
	index, err := strconv.Atoi(step)
	switch {
	case step == "":
		return setInList(old, s, -1, rest, p)
	case err == nil && index >= 0 && (s.allows("array") || !s.allows("object") && parts[1] != ""):
		return setInList(old, s, index, rest, p)
	case s.allows("array") && !s.allows("object"):
		return setInList(old, s, -1, path, p)
	}
	if name := s.literalName(strings.TrimPrefix(path, ".")); name != "" {
		step, rest = name, strings.TrimPrefix(path, ".")[len(name):]
	}
	if old == nil {
		old = map[string]any{}
	}
	members, ok := old.(map[string]any)
	if !ok {
		return nil, errTwice
	}
	value, err := set(members[step], s.member(step), rest, p)
	if err == nil {
		members[step] = value
	}
	return members, err
}

// setInList sets path in the item at index. With -1 that is the last item, or a new one if it has a value there.
func setInList(old any, s *schema, index int, path string, p Pair) (any, error) {
	items, ok := old.([]any)
	if !ok && old != nil {
		return nil, errTwice
	}
	if index < 0 && path != "" && len(items) > 0 {
		value, err := set(items[len(items)-1], s.item(), path, p)
		if !errors.Is(err, errTwice) {
			items[len(items)-1] = value
			return items, err
		}
	}
	switch {
	case index > len(items):
		return nil, fmt.Errorf("comes before item %d of its list", len(items))
	case index < 0 || index == len(items):
		index, items = len(items), append(items, nil)
	}
	value, err := set(items[index], s.item(), path, p)
	if err == nil {
		items[index] = value
	}
	return items, err
}

func setHere(old any, s *schema, p Pair) (any, error) {
	if p.File != "" && (s.takesFile() || s.item().takesFile()) {
		p.Value = p.File
	} else if !utf8.ValidString(p.Value) || strings.ContainsRune(p.Value, 0) {
		return nil, fmt.Errorf("takes no upload, and %s is not text in UTF-8", p.File)
	}
	text := strings.TrimSpace(p.Value)
	whole := p.Raw || !s.allows("string") && json.Valid([]byte(text)) &&
		(text[0] == '[' && s.allows("array") || text[0] == '{' && s.allows("object") || text == "null" && s.allows("null"))
	switch first, isText := old.(string); {
	case whole && old == nil:
		return json.RawMessage(text), nil
	case whole:
		return nil, errTwice
	case s.allows("array") && isText: // It takes one or several.
		return setInList([]any{first}, s, -1, "", p)
	case s.allows("array") && (old != nil || !s.allows("string")):
		return setInList(old, s, -1, "", p)
	case old != nil:
		return nil, errTwice
	}
	return scalar(s, p.Value)
}

var number = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)

func scalar(s *schema, text string) (any, error) {
	trimmed := strings.TrimSpace(text)
	isNumber := number.MatchString(trimmed)
	switch lower := strings.ToLower(trimmed); {
	case s.allows("string"), len(s.types()) == 0:
		return text, nil
	case isNumber && (s.allows("number") || s.allows("integer") && !strings.ContainsAny(lower, ".e")):
		return json.Number(trimmed), nil
	case s.allows("boolean") && (lower == "true" || lower == "false"):
		return lower == "true", nil
	}
	var wanted []string
	for _, kind := range slices.Compact(slices.Sorted(slices.Values(s.types()))) {
		wanted = append(wanted, map[string]string{
			"integer": "a whole number", "number": "a number", "boolean": "true or false", "null": "null",
			"object": "an object (JSON, or its members as NAME.MEMBER=VALUE)",
		}[kind])
	}
	return nil, fmt.Errorf("takes %s, not %.60q", strings.Join(wanted, " or "), text)
}

// merge keeps the text of all that over does not replace in base.
func merge(base json.RawMessage, over any) any {
	var kept map[string]json.RawMessage
	members, isObject := over.(map[string]any)
	if !isObject || json.Unmarshal(base, &kept) != nil {
		return over
	}
	for name, value := range kept {
		if replacement, ok := members[name]; ok {
			members[name] = merge(value, replacement)
		} else {
			members[name] = value
		}
	}
	return members
}
