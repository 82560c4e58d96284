package schema

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// maxMendDepth bounds schemas within schemas, which a $ref could make endless.
const maxMendDepth = 4 * maxNesting

// Mend returns a decoded JSON value as its writer meant it. Where the schema refuses
// them, text becomes the value that it spells, and an optional member's null is left
// out. value must pass [Ordinary], and is not changed.
//
// If the writer saw the schema's strings only through one of cleaners, a name, or a
// value that the schema lists, gets its own spelling back.
func (v *Validator) Mend(value any, cleaners ...func(string) string) any {
	return mender{cleaners: cleaners, cutsLeft: new(maxCutsFollowed)}.mend(v.schema, value)
}

// Ordinary reports whether a decoded JSON value has only numbers that pass [OrdinaryNumber].
func Ordinary(value any) bool {
	switch v := value.(type) {
	case json.Number:
		return OrdinaryNumber(string(v))
	case []any:
		return !slices.ContainsFunc(v, func(item any) bool { return !Ordinary(item) })
	case map[string]any:
		return Ordinary(slices.Collect(maps.Values(v)))
	}
	return true
}

// Spelled returns the value, other than a string, of which text is the JSON.
func Spelled(text string) (value any, ok bool) {
	if lower := strings.ToLower(text); lower == "true" || lower == "false" {
		return lower == "true", true
	}
	if strictjson.Unmarshal([]byte(text), &value) != nil {
		return nil, false
	}
	if inner, twice := value.(string); twice {
		return Spelled(inner)
	}
	return value, Ordinary(value)
}

type mender struct {
	cleaners []func(string) string
	depth    int
	// enclosing has the schemas that a cut can stand for, by their notes.
	enclosing map[string]*jsonschema.Schema
	cutsLeft  *int
	// pastCut means that one has been followed for this value.
	pastCut bool
}

func accepts(s *jsonschema.Schema, value any) bool { return s.Validate(value) == nil }

func (m mender) mend(s *jsonschema.Schema, value any) any {
	m.depth++
	if s == nil || m.depth > maxMendDepth {
		return value
	}
	m, s = m.followCut(s)
	value = m.restore(s, value)
	switch v := value.(type) {
	case string:
		if meant, ok := m.fromText(s, v); ok {
			return meant
		}
	case []any:
		value = m.items(s, v)
	case map[string]any:
		value = m.members(s, v)
	}
	for _, part := range append(slices.Clip(s.AllOf), s.Ref) {
		value = m.mend(part, value)
	}
	value = m.choose(s.AnyOf, value)
	value = m.choose(s.OneOf, value)
	switch {
	case s.If == nil:
		return value
	case accepts(s.If, value):
		return m.mend(s.Then, value)
	}
	return m.mend(s.Else, value)
}

// fromText returns the value that text spells, if s refuses the text and asks for that.
func (m mender) fromText(s *jsonschema.Schema, text string) (any, bool) {
	spelled, ok := Spelled(text)
	if !ok || !m.asksFor(s, spelled) || accepts(s, text) {
		return nil, false
	}
	spelled = m.mend(s, spelled)
	// A value of the right type gets a more useful error than its text would.
	return spelled, accepts(s, spelled) || !m.asksFor(s, text)
}

// asksFor reports whether s, or a part of it, names the type of value or lists a value of that type.
func (m mender) asksFor(s *jsonschema.Schema, value any) bool {
	m.depth++
	sameType := func(listed any) bool { return reflect.TypeOf(listed) == reflect.TypeOf(value) }
	switch {
	case s == nil || m.depth > maxMendDepth:
		return false
	case s.Types != nil:
		return hasType(value, s.Types.ToStrings())
	case s.Enum != nil:
		return slices.ContainsFunc(s.Enum.Values, sameType)
	case s.Const != nil:
		return sameType(*s.Const)
	}
	parts := append(slices.Concat(s.AllOf, s.AnyOf, s.OneOf), s.Ref)
	return slices.ContainsFunc(parts, func(part *jsonschema.Schema) bool { return m.asksFor(part, value) })
}

// choose keeps a value that some choice takes as it is. Otherwise it goes by the first
// that takes it once it is mended.
func (m mender) choose(choices []*jsonschema.Schema, value any) any {
	var candidates []any
	for _, choice := range choices {
		switch mended := m.mend(choice, value); {
		case !accepts(choice, mended):
		case reflect.DeepEqual(mended, value):
			return value
		default:
			candidates = append(candidates, mended)
		}
	}
	return append(candidates, value)[0]
}

func (m mender) items(s *jsonschema.Schema, items []any) []any {
	m.pastCut = false
	mended := make([]any, len(items))
	for i, item := range items {
		of := s.Items2020
		if i < len(s.PrefixItems) {
			of = s.PrefixItems[i]
		}
		mended[i] = m.mend(of, item)
	}
	return mended
}

func (m mender) members(s *jsonschema.Schema, members map[string]any) any {
	m.pastCut = false
	mended := make(map[string]any, len(members))
	for _, given := range slices.Sorted(maps.Keys(members)) {
		name, value := m.ownName(s, given), members[given]
		_, alsoGiven := members[name]
		if _, taken := mended[name]; taken || alsoGiven {
			name = given
		}
		schemas := memberSchemas(s, name)
		refusesNull := func(of *jsonschema.Schema) bool { return !accepts(of, nil) }
		if value == nil && !slices.Contains(s.Required, name) && slices.ContainsFunc(schemas, refusesNull) {
			continue
		}
		for _, of := range schemas {
			value = m.mend(of, value)
		}
		mended[name] = value
	}
	var whole any = mended
	for _, name := range slices.Sorted(maps.Keys(s.DependentSchemas)) {
		if _, given := mended[name]; given {
			whole = m.mend(s.DependentSchemas[name], whole)
		}
	}
	return whole
}

func memberSchemas(s *jsonschema.Schema, name string) (schemas []*jsonschema.Schema) {
	if of := s.Properties[name]; of != nil {
		schemas = append(schemas, of)
	}
	for pattern, of := range s.PatternProperties {
		if pattern.MatchString(name) {
			schemas = append(schemas, of)
		}
	}
	if rest, ok := s.AdditionalProperties.(*jsonschema.Schema); ok && schemas == nil {
		schemas = append(schemas, rest)
	}
	return schemas
}
