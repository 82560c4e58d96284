package schema

import (
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/poppygo/poppy-go/internal/apidoc"
)

// Standalone rewrites a whole JSON Schema of arguments, such as an MCP tool's, with no
// $ref, at most maxBytes, a plain object at the top, and "items" for every array.
func Standalone(text []byte, maxBytes int) ([]byte, error) {
	return rewrite(text, converter{left: maxBytes}, func(whole object) object { return withItems(plainObject(whole, nil)) })
}

// ForModel is [Standalone] without the patterns and boolean schemas that some vendor of
// models refuses. rename is called once for each argument, and returns the name to show.
func ForModel(text []byte, maxBytes int, rename func(string) string) ([]byte, error) {
	rename = remembering(rename)
	return rewrite(text, converter{left: maxBytes, forModel: true}, func(whole object) object { return withItems(plainObject(whole, rename)) })
}

// CompileLoosely is [Compile] for a Company's schema of arguments, as it was written.
func CompileLoosely(text []byte) (*Validator, error) {
	text, err := rewrite(text, converter{left: MaxBytes, recurs: map[int]bool{}}, func(whole object) object { return whole })
	if err != nil {
		return nil, err
	}
	return Compile(text)
}

// rewrite tries a copy of start at each level.
func rewrite(text []byte, start converter, finish func(object) object) ([]byte, error) {
	doc, err := apidoc.ParseJSON(text)
	if err != nil {
		return nil, err
	}
	if names := typeNames(doc.Root); !doc.Root.Is(apidoc.Object) || names != nil && !slices.Contains(names, "object") {
		return nil, errors.New("it does not describe an object")
	}
	set := NewSet(doc)
	if err := set.Add(doc.Root, func(int) bool { return true }); err != nil {
		return nil, err
	}
	for _, l := range levels {
		l.depth++ // The arguments are themselves inside an object here.
		c := start
		c.Set, c.level = set, l
		if whole := c.convert(doc.Root, place{whole: doc.Root}); c.left >= 0 {
			if text := finish(whole).json(); len(text) <= start.left {
				return text, nil
			}
		}
	}
	return plainObject(nil, nil).json(), nil
}

func remembering(rename func(string) string) func(string) string {
	shown := map[string]string{}
	return func(name string) string {
		if _, ok := shown[name]; !ok {
			shown[name] = rename(name)
		}
		return shown[name]
	}
}

// plainObject loosens a schema into one with no choice or condition at its top.
func plainObject(whole object, rename func(string) string) object {
	var properties object
	var required []string
	places := map[string]int{}
	var gather func(part object, certain bool)
	gather = func(part object, certain bool) {
		own, _ := part.get("properties").(object)
		for _, m := range own {
			switch i, seen := places[m.name]; {
			case !seen:
				places[m.name], properties = len(properties), append(properties, m)
			case len(m.value.(object)) == 0: // A closed part only admits it.
			case len(properties[i].value.(object)) == 0:
				properties[i].value = m.value
			case !certain:
				properties[i].value = object{{"anyOf", []object{properties[i].value.(object), m.value.(object)}}}
			}
		}
		if names, _ := part.get("required").([]string); certain {
			required = append(required, names...)
		}
		for _, keyword := range []string{"allOf", "anyOf"} {
			parts, _ := part.get(keyword).([]object)
			for _, inner := range parts {
				gather(inner, certain && keyword == "allOf")
			}
		}
	}
	gather(whole, true)

	// Some vendors refuse a required name that has no schema.
	required = slices.DeleteFunc(required, func(name string) bool {
		_, known := places[name]
		delete(places, name)
		return !known
	})
	if rename != nil {
		for i, m := range properties {
			properties[i] = renamed(m, rename(m.name))
		}
		for i := range required {
			required[i] = rename(required[i])
		}
	}
	out := object{{"type", "object"}, {"properties", properties}}
	if rest := whole.get("additionalProperties"); rest != nil && whole.index("patternProperties") < 0 {
		out.set("additionalProperties", rest)
	}
	if len(required) > 0 {
		out.set("required", required)
	}
	return out
}

// renamed keeps as a title the name that an ASCII one cannot stand in for.
func renamed(property member, name string) member {
	schema := property.value.(object)
	if isForeign(property.name) {
		title, _ := schema.get("title").(string)
		schema.set("title", strings.TrimSuffix(property.name+": "+title, ": "))
	}
	return member{name, schema}
}

func isForeign(name string) bool {
	return strings.ContainsFunc(name, func(r rune) bool { return r > unicode.MaxASCII })
}

// withItems says outright that an array's items can be anything, where nothing is said.
func withItems(o object) object {
	for i, m := range o {
		switch value := m.value.(type) {
		case object:
			o[i].value = withItems(value)
		case []object:
			for j := range value {
				value[j] = withItems(value[j])
			}
		}
	}
	names, _ := o.get("type").([]string)
	if name, _ := o.get("type").(string); (name == "array" || slices.Contains(names, "array")) && o.index("items") < 0 {
		o.set("items", object{})
	}
	return o
}
