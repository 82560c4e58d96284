package schema

import (
	"slices"

	"github.com/poppygo/poppy-go/internal/apidoc"
)

// maxNesting bounds schemas within schemas, whether or not they describe the same value.
const maxNesting = 32

// A converter makes one attempt at writing schemas within a size.
type converter struct {
	*Set
	level
	left   int            // bytes, roughly; work that writes nothing is charged too
	open   []*apidoc.Node // the schemas that are being written
	losses int            // how often something was loosened
	// forModel leaves out what a model's vendor would refuse.
	forModel bool
	// recurs, if not nil, holds the places in open that a cut refers to: see [converter.noteCut].
	recurs map[int]bool
}

// A place is the value that a schema describes.
type place struct {
	depth int
	whole *apidoc.Node   // the outermost schema of this value
	peers []*apidoc.Node // what other schemas of the enclosing value say of it
	files map[string]Shape
	patch bool // the value is a merge patch
}

func (c *converter) inside(n *apidoc.Node, at place) object {
	return c.convert(n, place{depth: at.depth + 1, whole: n})
}

// property is inside for an object's member, of which peers say more. In a merge patch,
// null removes a member, whatever its schema says (RFC 7396).
func (c *converter) property(peers []*apidoc.Node, n *apidoc.Node, at place) object {
	out := c.convert(n, place{depth: at.depth + 1, whole: n, peers: peers, patch: at.patch})
	if at.patch {
		return orNull(out)
	}
	return out
}

func (c *converter) convert(n *apidoc.Node, at place) object {
	c.left -= 4
	switch {
	case c.left < 0:
		return object{}
	case isFalse(n):
		return object{{"not", object{}}}
	case !n.Is(apidoc.Object):
		return object{}
	case slices.Contains(c.open, n):
		return c.noteCut(c.cut(n, "Has the same form as the value that encloses it."), n)
	case len(c.open) >= maxNesting || at.depth > c.depth:
		return c.cut(n, "")
	}
	c.open = append(c.open, n)
	defer func() { c.open = c.open[:len(c.open)-1] }()

	losses := c.losses
	out := object{}
	target := c.targets[n]
	// OpenAPI 3.0 ignores what stands beside a $ref.
	if target == nil || !c.doc.Is30() {
		c.constraints(&out, n, at)
		c.members(&out, n, at)
		c.elements(&out, n, at)
		c.combinations(&out, n, at)
	}
	if target != nil {
		if referred := c.convert(target, at); len(out) == 0 {
			out = referred
		} else {
			out.also(referred)
		}
	}
	for _, keyword := range []string{"unevaluatedProperties", "unevaluatedItems"} {
		// What a loosened schema no longer names would count as unevaluated.
		switch rest := n.Get(keyword); {
		case rest == nil || c.losses != losses:
		case c.forModel && rest.Is(apidoc.Bool), c.othersDeclare(n, at):
			c.losses++
		default:
			out.set(keyword, c.rest(rest, at))
		}
	}
	if n.Get("nullable").True() {
		out = orNull(out)
	}
	c.annotations(&out, n, at)
	return c.noteEnclosing(out)
}

func isFalse(n *apidoc.Node) bool { return n.Is(apidoc.Bool) && !n.True() }

// cut stands in for a schema that is not written out, with its type alone.
func (c *converter) cut(n *apidoc.Node, note string) object {
	c.losses++
	out := object{}
	if names := typeNames(n); names != nil && c.targets[n] == nil {
		out.set("type", typeValue(names))
	}
	if n.Get("nullable").True() {
		out = orNull(out)
	}
	if note != "" && !c.terse && len(out) > 0 {
		out.set("description", c.prose(note))
	}
	c.left -= 16
	return out
}

// rest converts a keyword for "all the others", which is best known as a bare false.
func (c *converter) rest(n *apidoc.Node, at place) any {
	if n.Is(apidoc.Bool) {
		return n.True()
	}
	return c.inside(n, at)
}

func (c *converter) members(out *object, n *apidoc.Node, at place) {
	var properties, patterns, dependents object
	var around Family
	if n.Get("properties") != nil || n.Get("additionalProperties") != nil {
		around = c.around(n, at)
	}
	for name, property := range n.Get("properties").Members() {
		c.left -= len(name) + 4
		if c.left < 0 {
			return
		}
		switch {
		case c.readOnly(property):
			// Still allowed, so that what was read can be sent back.
			c.losses++
			properties = append(properties, member{name, object{{"readOnly", true}}})
		case at.files[name] != Described:
			properties = append(properties, member{name, c.shaped(at.files[name], property.Get("description").Text())})
		default:
			c.left -= len(around) / 8
			properties = append(properties, member{name, c.property(around.inner("properties", name), property, at)})
		}
	}
	keepRest := !isFalse(n.Get("additionalProperties")) || c.admitOthers(&properties, n, around)
	for pattern, property := range n.Get("patternProperties").Members() {
		if c.left < 0 {
			return
		}
		if c.pattern(pattern) {
			patterns = append(patterns, member{pattern, c.property(nil, property, at)})
		} else {
			keepRest = false
		}
	}
	for name, dependent := range n.Get("dependentSchemas").Members() {
		c.left -= len(name)
		if c.left < 0 {
			return
		}
		dependents = append(dependents, member{name, c.convert(dependent, at)})
	}
	var needs object
	for name, list := range n.Get("dependentRequired").Members() {
		c.left -= len(name) + 4
		if c.left < 0 {
			return
		}
		if names := c.required(list, n, at); names != nil {
			needs = append(needs, member{name, names})
		}
	}
	for _, m := range []member{{"properties", properties}, {"patternProperties", patterns}, {"dependentSchemas", dependents}, {"dependentRequired", needs}} {
		if len(m.value.(object)) > 0 {
			out.set(m.name, m.value)
		}
	}
	if names := c.required(n.Get("required"), n, at); names != nil {
		out.set("required", names)
	}
	switch rest := n.Get("additionalProperties"); {
	case rest == nil || !keepRest:
	case rest.Is(apidoc.Bool):
		out.set("additionalProperties", rest.True())
	default:
		out.set("additionalProperties", c.property(nil, rest, at))
	}
	if names := n.Get("propertyNames"); names != nil {
		out.set("propertyNames", c.inside(names, at))
	}
}

func (c *converter) readOnly(property *apidoc.Node) bool {
	family := c.family(property, "allOf")
	c.left -= len(family) / 4
	return family.Get("readOnly").True()
}

// required leaves out readOnly properties, which are required only in responses.
func (c *converter) required(list, n *apidoc.Node, at place) []string {
	if list.Len() == 0 {
		return nil
	}
	family := c.family(n, "allOf")
	if at.whole != n {
		family = append(family, c.family(at.whole, "allOf")...)
	}
	var names []string
	for item := range list.Items() {
		name := item.Text()
		c.left -= len(name) + 3 + len(family)/4
		if c.left < 0 {
			return nil
		}
		if slices.ContainsFunc(family, func(n *apidoc.Node) bool { return c.readOnly(n.Get("properties").Get(name)) }) {
			c.losses++
		} else if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

func (c *converter) elements(out *object, n *apidoc.Node, at place) {
	prefix, items := n.Get("prefixItems"), n.Get("items")
	if items.Is(apidoc.Array) { // a tuple, as earlier drafts wrote it
		prefix, items = items, nil
	}
	if list := c.list(prefix, at, c.inside); list != nil {
		out.set("prefixItems", list)
	}
	switch {
	case items == nil:
	case !items.Is(apidoc.Bool):
		out.set("items", c.convert(items, place{depth: at.depth + 1, whole: items, peers: c.around(n, at).inner("items")}))
	case !c.forModel:
		out.set("items", items.True())
	default:
		out.set("items", object{})
		if most, limited := out.get("maxItems").(uint64); !items.True() && (!limited || most > uint64(prefix.Len())) {
			out.set("maxItems", prefix.Len())
		}
	}
	if contains := n.Get("contains"); contains != nil {
		// Without its bounds, which a loosened schema could break.
		c.losses++
		if n.Get("minContains").Text() != "0" {
			out.set("contains", c.inside(contains, at))
		}
	}
}

func (c *converter) list(n *apidoc.Node, at place, convert func(*apidoc.Node, place) object) []object {
	var list []object
	for item := range n.Items() {
		if c.left < 0 {
			break
		}
		list = append(list, convert(item, at))
	}
	return list
}

func (c *converter) combinations(out *object, n *apidoc.Node, at place) {
	// oneOf becomes anyOf: in real descriptions the choices overlap, and a good
	// value would be refused for fitting two.
	for _, keyword := range []string{"anyOf", "oneOf"} {
		switch choices := c.list(n.Get(keyword), at, c.convert); {
		case choices == nil:
			continue
		case out.index("anyOf") >= 0:
			out.also(object{{"anyOf", choices}})
		default:
			out.set("anyOf", choices)
		}
		if keyword == "oneOf" {
			c.losses++
		}
	}
	if not, ok := c.exact(n.Get("not"), at); ok {
		out.set("not", not)
	}
	if condition, ok := c.exact(n.Get("if"), at); ok {
		out.set("if", condition)
		for _, keyword := range []string{"then", "else"} {
			if branch := n.Get(keyword); branch != nil {
				out.set(keyword, c.convert(branch, at))
			}
		}
	}
	all := c.list(n.Get("allOf"), at, c.convert)
	if len(all) == 1 && len(*out) == 0 { // the way to annotate a $ref in 3.0
		*out = all[0]
		return
	}
	for _, part := range all {
		out.also(part)
	}
}

// exact converts a schema whose failure counts. Loosening that would tighten the whole.
func (c *converter) exact(n *apidoc.Node, at place) (object, bool) {
	if !n.Is(apidoc.Object) && !n.Is(apidoc.Bool) {
		return nil, false
	}
	losses := c.losses
	out := c.convert(n, at)
	return out, c.losses == losses
}

// orNull is OpenAPI 3.0's "nullable".
func orNull(out object) object {
	if slices.ContainsFunc(out, func(m member) bool { return slices.Contains([]string{"allOf", "anyOf", "not", "if", "const"}, m.name) }) {
		return object{{"anyOf", []object{out, {{"type", "null"}}}}}
	}
	names, _ := out.get("type").([]string)
	if name, ok := out.get("type").(string); ok {
		names = []string{name}
	}
	if names != nil && !slices.Contains(names, "null") {
		out.set("type", append(names, "null"))
	}
	if values, ok := out.get("enum").([]any); ok && !slices.Contains(values, nil) {
		out.set("enum", append(values, nil))
	}
	return out
}
