package schema

import (
	"maps"
	"reflect"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// ownName returns the member's name that was shown as given.
func (m mender) ownName(s *jsonschema.Schema, given string) string {
	if s.Properties[given] != nil || m.cleaners == nil {
		return given
	}
	var listed []any
	for _, name := range slices.AppendSeq(slices.Clone(s.Required), maps.Keys(s.Properties)) {
		listed = append(listed, name)
	}
	if s.PropertyNames != nil {
		listed = append(listed, listedIn(s.PropertyNames)...)
	}
	return m.shownAs(given, listed).(string) // Only a string is shown as one.
}

// restore returns the value that s lists and that was shown as given, or else given.
func (m mender) restore(s *jsonschema.Schema, given any) any {
	if m.cleaners == nil {
		return given
	}
	return m.shownAs(given, listedIn(s))
}

func listedIn(s *jsonschema.Schema) []any {
	listed := slices.Clone(s.Examples)
	if s.Enum != nil {
		listed = slices.Clone(s.Enum.Values)
	}
	for _, one := range []*any{s.Const, s.Default} {
		if one != nil {
			listed = append(listed, *one)
		}
	}
	// Another choice may take any text, and so the one that was shown too.
	for _, choice := range s.AnyOf {
		listed = append(listed, listedIn(choice)...)
	}
	return listed
}

// shownAs returns the one of listed that was shown as given. If there is none, or it
// would be a guess between several, it returns given.
func (m mender) shownAs(given any, listed []any) any {
	var found any
	for _, own := range listed {
		shownSo := func(clean func(string) string) bool { return reflect.DeepEqual(cleaned(own, clean), given) }
		switch {
		case reflect.DeepEqual(own, given):
			return given
		case !slices.ContainsFunc(m.cleaners, shownSo):
		case found != nil && !reflect.DeepEqual(own, found):
			return given
		default:
			found = own
		}
	}
	if found == nil {
		return given
	}
	return found
}

func cleaned(value any, clean func(string) string) any {
	switch v := value.(type) {
	case string:
		return clean(v)
	case []any:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = cleaned(item, clean)
		}
		return items
	case map[string]any:
		members := make(map[string]any, len(v))
		for name, member := range v {
			members[clean(name)] = cleaned(member, clean)
		}
		return members
	}
	return value
}
