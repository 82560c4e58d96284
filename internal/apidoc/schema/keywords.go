package schema

import (
	"encoding/json"
	"regexp/syntax"
	"slices"
	"strconv"
	"strings"

	"github.com/poppygo/poppy-go/internal/apidoc"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

const (
	maxProse      = 2000 // characters of a description
	maxTerseProse = 200
	maxSample     = 256 // bytes of a default or an example
	maxTerseEnum  = 1024
	maxPattern    = 1024
	maxDigits     = 400
)

// OrdinaryNumber reports whether a JSON number is small enough, in digits and
// in exponent, to be compared exactly. The validator panics or stalls on others.
func OrdinaryNumber(text string) bool {
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		if exponent, err := strconv.Atoi(text[i+1:]); err != nil || exponent > maxDigits || exponent < -maxDigits {
			return false
		}
	}
	return len(text) <= maxDigits
}

func typeValue(names []string) any {
	if len(names) == 1 {
		return names[0]
	}
	return names
}

// constraints copies the keywords that hold no schema, if their values are valid.
func (c *converter) constraints(out *object, n *apidoc.Node, at place) {
	keep := func(keyword string, value any, ok bool) {
		c.left -= len(keyword) + 8
		if ok {
			out.set(keyword, value)
		} else {
			c.losses++
		}
	}
	names := typeNames(n)
	if n.Get("type") != nil {
		keep("type", typeValue(names), names != nil)
	}
	if enum := n.Get("enum"); enum != nil {
		values, ok := c.enum(enum, c.typesOf(n, at))
		keep("enum", values, ok)
	}
	if constant := n.Get("const"); constant != nil {
		value, ok := c.literal(constant, maxTerseEnum)
		value, fits := asType(value, c.typesOf(n, at))
		keep("const", value, ok && fits)
	}
	if pattern := n.Get("pattern"); pattern != nil {
		keep("pattern", pattern.Text(), pattern.Is(apidoc.String) && c.pattern(pattern.Text()))
	}
	if n.Get("uniqueItems").True() {
		keep("uniqueItems", true, true)
	}
	for _, bound := range [][2]string{{"minimum", "exclusiveMinimum"}, {"maximum", "exclusiveMaximum"}} {
		inclusive, exclusive := n.Get(bound[0]), n.Get(bound[1])
		if exclusive.True() { // a flag in OpenAPI 3.0
			inclusive, exclusive = nil, inclusive
		}
		for i, value := range []*apidoc.Node{inclusive, exclusive} {
			if value != nil && !value.Is(apidoc.Bool) {
				keep(bound[i], json.Number(value.Text()), isNumber(value))
			}
		}
	}
	if step := n.Get("multipleOf"); step != nil {
		f, _ := strconv.ParseFloat(step.Text(), 64)
		keep("multipleOf", json.Number(step.Text()), isNumber(step) && f > 0)
	}
	for _, keyword := range []string{"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"} {
		if value := n.Get(keyword); value != nil {
			count, err := strconv.ParseUint(value.Text(), 10, 31)
			keep(keyword, count, err == nil)
		}
	}
}

func isNumber(n *apidoc.Node) bool { return n.Is(apidoc.Number) && OrdinaryNumber(n.Text()) }

// literal returns a value that the schema holds as data, unless it is larger than limit.
func (c *converter) literal(n *apidoc.Node, limit int) (any, bool) {
	size := weigh(n, limit, 0)
	c.left -= min(size, limit)
	if size > limit {
		return nil, false
	}
	return n.Value(), true
}

// weigh estimates n's size as JSON, and gives up past limit. What is too deep,
// or no ordinary number, weighs more than limit.
func weigh(n *apidoc.Node, limit, depth int) int {
	if depth > maxNesting || n.Is(apidoc.Number) && !isNumber(n) {
		return limit + 1
	}
	size := len(n.Text()) + 3
	for item := range n.Items() {
		size += weigh(item, limit-size, depth+1)
		if size > limit {
			break
		}
	}
	for name, value := range n.Members() {
		size += len(name) + 3 + weigh(value, limit-size, depth+1)
		if size > limit {
			break
		}
	}
	return size
}

// pattern reports whether Go can use a pattern; it lacks lookaround and back
// references. "/^…$/" is a JavaScript literal by mistake, and matches nothing.
func (c *converter) pattern(pattern string) bool {
	c.left -= min(len(pattern), maxPattern) + 4
	if len(pattern) <= maxPattern && !strings.HasPrefix(pattern, "/^") && (!c.forModel || portablePattern(pattern)) {
		if _, err := syntax.Parse(pattern, syntax.Perl); err == nil {
			return true
		}
	}
	c.losses++
	return false
}

// annotations copies what informs and does not constrain.
func (c *converter) annotations(out *object, n *apidoc.Node, at place) {
	for _, keyword := range []string{"format", "contentEncoding", "contentMediaType"} {
		if value := n.Get(keyword); value.Is(apidoc.String) && len(value.Text()) <= maxSample {
			out.set(keyword, c.prose(value.Text()))
		}
	}
	if n.Get("deprecated").True() {
		out.set("deprecated", true)
	}
	if c.terse && at.depth > 0 {
		return
	}
	for _, keyword := range []string{"title", "description"} {
		if value := n.Get(keyword); value.Is(apidoc.String) && value.Text() != "" {
			out.set(keyword, c.prose(value.Text()))
		}
	}
	// A default that breaks its own schema makes some validators refuse the whole.
	if preset := n.Get("default"); preset != nil && suits(preset, typeNames(n)) {
		if value, ok := c.literal(preset, maxSample); ok {
			out.set("default", value)
		}
	}
	example := n.Get("example")
	for first := range n.Get("examples").Items() {
		example = first
		break
	}
	if example != nil && !c.terse {
		if value, ok := c.literal(example, maxSample); ok {
			out.set("examples", []any{value})
		}
	}
}

func suits(value *apidoc.Node, types []string) bool {
	kinds := map[string]apidoc.Kind{
		"string": apidoc.String, "number": apidoc.Number, "integer": apidoc.Number, "boolean": apidoc.Bool,
		"object": apidoc.Object, "null": apidoc.Null,
	}
	if value.Is(apidoc.Array) { // An empty one passes for an object too.
		return types == nil || slices.Contains(types, "array")
	}
	return types == nil || slices.ContainsFunc(types, func(name string) bool { return value.Is(kinds[name]) })
}

func (c *converter) prose(text string) string {
	limit := maxProse
	if c.terse {
		limit = maxTerseProse
	}
	text = plaintext.Block(plaintext.Shorten(text, limit))
	c.left -= len(text) + 16
	return text
}
