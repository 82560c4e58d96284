package schema

import (
	"slices"

	"github.com/poppygo/poppy-go/internal/apidoc"
)

// companions returns roots and the schemas that describe the same value along with them.
// It leaves out the other choices of a list from which one is being written.
func (c *converter) companions(roots ...*apidoc.Node) Family {
	var all Family
	tries := 0
	add := func(n *apidoc.Node) bool {
		if n == nil {
			return true
		}
		tries++
		if tries < maxFamily && !slices.Contains(all, n) {
			all = append(all, n)
		}
		return tries < maxFamily
	}
	slices.Values(roots)(add)
	for i := 0; i < len(all); i++ {
		n := all[i]
		slices.Values([]*apidoc.Node{c.targets[n], n.Get("then"), n.Get("else")})(add)
		n.Get("allOf").Items()(add)
		n.Get("dependentSchemas").Members()(func(_ string, dependent *apidoc.Node) bool { return add(dependent) })
		for _, keyword := range []string{"anyOf", "oneOf"} {
			var choices []*apidoc.Node
			for choice := range n.Get(keyword).Items() {
				if slices.Contains(c.open, choice) {
					choices = []*apidoc.Node{choice}
					break
				}
				choices = append(choices, choice)
			}
			c.left -= len(choices) / 16
			slices.Values(choices)(add)
		}
	}
	c.left -= tries / 8
	return all
}

// around returns all the schemas of the value that n describes.
func (c *converter) around(n *apidoc.Node, at place) Family {
	return c.companions(append([]*apidoc.Node{n, at.whole}, at.peers...)...)
}

// inner returns what the members of f have at a path, such as the schemas of one property.
func (f Family) inner(path ...string) (found []*apidoc.Node) {
	for _, n := range f {
		for _, key := range path {
			n = n.Get(key)
		}
		if n != nil {
			found = append(found, n)
		}
	}
	return found
}

// admitOthers adds to the properties of a closed schema those that others declare for the
// same value. As written it refuses them, so that no value fits the whole. It reports false
// if the others declare some by pattern, and the schema has to be left open.
func (c *converter) admitOthers(properties *object, n *apidoc.Node, others Family) bool {
	var known map[string]bool
	for _, other := range others {
		if other == n {
			continue
		}
		if other.Get("patternProperties").Len() > 0 {
			c.losses++
			return false
		}
		for name := range other.Get("properties").Members() {
			c.left--
			if c.left < 0 {
				return true
			}
			if n.Get("properties").Get(name) != nil || known[name] {
				continue
			}
			if known == nil {
				known = map[string]bool{}
			}
			known[name] = true
			c.losses++
			c.left -= len(name) + 6
			*properties = append(*properties, member{name, object{}})
		}
	}
	return true
}

// othersDeclare reports whether schemas outside n declare members of its value, which
// n's "unevaluatedProperties" would not see.
func (c *converter) othersDeclare(n *apidoc.Node, at place) bool {
	own := c.companions(n)
	return slices.ContainsFunc(c.around(n, at), func(other *apidoc.Node) bool {
		return !slices.Contains(own, other) && other.Get("properties").Len()+other.Get("patternProperties").Len() > 0
	})
}
