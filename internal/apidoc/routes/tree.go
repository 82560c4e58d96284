package routes

import (
	"strconv"
	"strings"

	"github.com/poppygo/poppy-go/internal/apidoc"
)

const noMatch = -1

// A node is a place in a tree of path segments.
type node struct {
	literals   map[string]*node
	templates  []*template
	byShape    map[string]*node // the templates' nodes, by their literal parts
	operations []operation
	mounts     []mount
}

// A template is a segment with variables, as the literal text before, between
// and after them: "{name}.json" is "", ".json".
type template struct {
	literals []string
	next     *node
}

func entry(nodes *map[string]*node, key string) *node {
	if *nodes == nil {
		*nodes = map[string]*node{}
	}
	n := (*nodes)[key]
	if n == nil {
		n = &node{}
		(*nodes)[strings.Clone(key)] = n
	}
	return n
}

func (n *node) child(segment []apidoc.Part) *node {
	literals := []string{""}
	for _, part := range segment {
		if part.Variable {
			literals = append(literals, "")
		} else {
			literals[len(literals)-1] = strings.Clone(part.Text)
		}
	}
	if len(literals) == 1 {
		return entry(&n.literals, literals[0])
	}
	var shape strings.Builder
	for _, literal := range literals {
		shape.WriteString(strconv.Quote(literal))
	}
	next := entry(&n.byShape, shape.String())
	if len(n.byShape) > len(n.templates) {
		n.templates = append(n.templates, &template{literals: literals, next: next})
	}
	return next
}

// match returns how many leading segments of the matching route are literal, or noMatch.
func (n *node) match(p path, method string) (literal int, effect Effect) {
	if p.done() {
		if effect, listed := n.effect(method); listed {
			return 0, effect
		}
		return noMatch, Effect{}
	}
	segment, rest := p.next()
	if next := n.literals[segment]; next != nil {
		if literal, effect := next.match(rest, method); literal != noMatch {
			return 1 + literal, effect
		}
	}
	// A server may take any template that fits: "7:cancel" fits {id} and {id}:cancel.
	literal = noMatch
	for _, t := range n.templates {
		if !t.fits(segment) {
			continue
		}
		switch found, other := t.next.match(rest, method); {
		case found == noMatch:
		case literal == noMatch:
			literal, effect = 0, other
		default:
			effect = effect.or(other)
		}
	}
	return literal, effect
}

// fits reports whether segment is the template with something in each variable.
func (t *template) fits(segment string) bool {
	last := len(t.literals) - 1
	rest, ok := strings.CutPrefix(segment, t.literals[0])
	if !ok {
		return false
	}
	if rest, ok = strings.CutSuffix(rest, t.literals[last]); !ok {
		return false
	}
	for _, literal := range t.literals[1:last] {
		if rest == "" {
			return false
		}
		if _, rest, ok = strings.Cut(rest[1:], literal); !ok {
			return false
		}
	}
	return rest != ""
}
