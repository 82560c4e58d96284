package schema

import (
	"encoding/json"
	"math/big"
	"slices"
	"strconv"

	"github.com/poppygo/poppy-go/internal/apidoc"
)

// enum returns the values that n lists, or false if none has one of types.
func (c *converter) enum(n *apidoc.Node, types []string) ([]any, bool) {
	limit := MaxBytes
	if c.terse {
		limit = maxTerseEnum
	}
	value, _ := c.literal(n, limit)
	values, _ := value.([]any)
	var usable bool
	for i, item := range values {
		var fits bool
		values[i], fits = asType(item, types)
		usable = usable || fits
	}
	return values, usable
}

// typesOf returns the types that n names, or else those of a schema that holds along with it.
func (c *converter) typesOf(n *apidoc.Node, at place) []string {
	family := append(c.family(n, "allOf"), c.family(at.whole, "allOf")...)
	c.left -= len(family) / 4
	for _, member := range family {
		if names := typeNames(member); names != nil {
			return names
		}
	}
	return nil
}

// asType returns a listed value as one of types, if it can be. Generators quote the
// values of an integer, and YAML's `enum: [1, true]` is often meant as strings.
func asType(value any, types []string) (any, bool) {
	if types == nil || hasType(value, types) {
		return value, true
	}
	var meant any
	switch v := value.(type) {
	case string:
		meant, _ = Spelled(v)
	case json.Number:
		meant = v.String()
	case bool:
		meant = strconv.FormatBool(v)
	}
	if meant != nil && hasType(meant, types) {
		return meant, true
	}
	return value, false
}

func hasType(value any, types []string) bool {
	name := "null"
	switch v := value.(type) {
	case string:
		name = "string"
	case bool:
		name = "boolean"
	case []any:
		name = "array"
	case map[string]any:
		name = "object"
	case json.Number:
		name = "number"
		if exact, ok := new(big.Rat).SetString(string(v)); ok && exact.IsInt() && slices.Contains(types, "integer") {
			return true
		}
	}
	return slices.Contains(types, name)
}
