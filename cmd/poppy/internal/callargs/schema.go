package callargs

import (
	"encoding/json"
	"slices"
	"strings"
)

// A schema is what a JSON Schema says of a value's type: it and all of its alternatives
// and parts.
type schema struct{ parts []map[string]any }

func readSchema(text json.RawMessage) *schema {
	var root any
	_ = json.Unmarshal(text, &root) // Without it, values are strings.
	s := &schema{}
	s.add(root)
	return s
}

func (s *schema) add(node any) {
	part, ok := node.(map[string]any)
	if !ok {
		return
	}
	s.parts = append(s.parts, part)
	for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
		for _, other := range list(part[keyword]) {
			s.add(other)
		}
	}
}

// list returns the items of an array, or any other value alone.
func list(value any) []any {
	if items, ok := value.([]any); ok || value == nil {
		return items
	}
	return []any{value}
}

func (s *schema) types() (types []string) {
	for _, part := range s.parts {
		for _, name := range list(part["type"]) {
			if name, ok := name.(string); ok {
				types = append(types, name)
			}
		}
		if part["type"] != nil {
			continue
		}
		for _, value := range slices.Concat(list(part["enum"]), list(part["const"])) {
			switch value.(type) {
			case string:
				types = append(types, "string")
			case float64:
				types = append(types, "number")
			case bool:
				types = append(types, "boolean")
			}
		}
		if part["properties"] != nil {
			types = append(types, "object")
		}
		if part["items"] != nil {
			types = append(types, "array")
		}
	}
	return types
}

func (s *schema) allows(kind string) bool { return slices.Contains(s.types(), kind) }

// takesFile goes by the words with which package openapi describes an upload.
func (s *schema) takesFile() bool {
	return slices.ContainsFunc(s.parts, func(part map[string]any) bool {
		description, _ := part["description"].(string)
		return strings.HasPrefix(description, "The name of a file that the application supplies")
	})
}

func (s *schema) item() *schema {
	item := &schema{}
	for _, part := range s.parts {
		item.add(part["items"])
	}
	return item
}

func (s *schema) member(name string) *schema {
	named, other := &schema{}, &schema{}
	for _, part := range s.parts {
		properties, _ := part["properties"].(map[string]any)
		named.add(properties[name])
		other.add(part["additionalProperties"])
	}
	if len(named.parts) > 0 {
		return named
	}
	return other
}

// literalName returns the longest property with which path starts. One can have
// dots or brackets of its own, as page[size] has.
func (s *schema) literalName(path string) (longest string) {
	for _, part := range s.parts {
		properties, _ := part["properties"].(map[string]any)
		for name := range properties {
			rest, ok := strings.CutPrefix(path, name)
			if ok && (rest == "" || rest[0] == '.' || rest[0] == '[') && len(name) > len(longest) {
				longest = name
			}
		}
	}
	return longest
}

// fullName lets a member of an operation's body go without "body.".
func (s *schema) fullName(path string) string {
	if s.literalName(path) == "" && s.literalName("body") != "" && s.member("body").literalName(path) != "" {
		return "body." + path
	}
	return path
}
