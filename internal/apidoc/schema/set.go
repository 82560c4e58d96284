// Package schema turns the schemas of an OpenAPI description into one small,
// self-contained JSON Schema 2020-12 for each operation, and checks values
// against it.
//
// Whatever cannot be carried over is loosened, never tightened: a value that
// the Company would take is not refused here.
package schema

import (
	"iter"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/apidoc"
)

// maxFamily is how many schemas that describe one value are looked at together.
const maxFamily = 256

// The keywords that hold schemas, by how they hold them.
var (
	singleKeywords = []string{"items", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else", "unevaluatedProperties", "unevaluatedItems"}
	listKeywords   = []string{"allOf", "anyOf", "oneOf", "prefixItems", "items"}
	mapKeywords    = []string{"properties", "patternProperties", "dependentSchemas"}
)

// A Set holds the schemas of one description. Add them from one goroutine;
// after that it is safe for concurrent use.
type Set struct {
	doc     *apidoc.Document
	targets map[*apidoc.Node]*apidoc.Node // from each schema with a $ref
	units   map[*apidoc.Node]*unit
}

// A unit is a schema that was added or referred to, with all that is written inside it.
type unit struct {
	root, scope *apidoc.Node
	users       []*unit
	err         error
}

// NewSet returns an empty Set for doc.
func NewSet(doc *apidoc.Document) *Set {
	return &Set{doc: doc, targets: map[*apidoc.Node]*apidoc.Node{}, units: map[*apidoc.Node]*unit{}}
}

// Add resolves every $ref that n leads to, and fails if any is broken. Each
// schema is visited once, however many use it; spend is told of each visit, and
// stops the work by returning false.
func (s *Set) Add(n *apidoc.Node, spend func(int) bool) error {
	if n == nil {
		return nil
	}
	var queue []*unit
	reach := func(root, scope *apidoc.Node) *unit {
		if s.units[root] == nil {
			s.units[root] = &unit{root: root, scope: scope}
			queue = append(queue, s.units[root])
		}
		return s.units[root]
	}
	var visit func(u *unit, n, scope *apidoc.Node)
	visit = func(u *unit, n, scope *apidoc.Node) {
		if !n.Is(apidoc.Object) || !spend(1) {
			return
		}
		if n.Get("$defs") != nil || n.Get("definitions") != nil {
			scope = n
		}
		if ref := n.Get("$ref"); ref.Is(apidoc.String) {
			if target, targetScope, err := s.resolve(ref.Text(), scope); err != nil {
				u.fail(err)
			} else {
				s.targets[n] = target
				used := reach(target, targetScope)
				used.users = append(used.users, u)
				u.fail(used.err)
			}
		}
		for child := range subschemas(n) {
			visit(u, child, scope)
		}
	}
	added := reach(n, nil)
	for i := 0; i < len(queue); i++ {
		visit(queue[i], queue[i].root, queue[i].scope)
	}
	return added.err
}

// resolve also reads "#/$defs/…" against the schema that holds the $defs, as
// generators that paste whole JSON Schemas into a description mean it.
func (s *Set) resolve(ref string, scope *apidoc.Node) (target, targetScope *apidoc.Node, err error) {
	if strings.HasPrefix(ref, "#/$defs/") || strings.HasPrefix(ref, "#/definitions/") {
		if target := scope.At(ref[1:]); target != nil {
			return target, scope, nil
		}
	}
	if target, err = s.doc.Lookup(ref); err != nil {
		return nil, nil, err
	}
	if owner, _, found := strings.Cut(ref, "/$defs/"); found {
		targetScope, _ = s.doc.Lookup(owner) // on the way to target
	}
	return target, targetScope, nil
}

// fail marks u, and all that use it, as broken.
func (u *unit) fail(err error) {
	for queue := []*unit{u}; err != nil && len(queue) > 0; queue = queue[1:] {
		if next := queue[0]; next.err == nil {
			next.err = err
			queue = append(queue, next.users...)
		}
	}
}

func subschemas(n *apidoc.Node) iter.Seq[*apidoc.Node] {
	return func(yield func(*apidoc.Node) bool) {
		for keyword, value := range n.Members() {
			switch {
			case value.Is(apidoc.Array) && slices.Contains(listKeywords, keyword):
				for child := range value.Items() {
					if !yield(child) {
						return
					}
				}
			case slices.Contains(mapKeywords, keyword):
				for _, child := range value.Members() {
					if !child.Get("readOnly").True() && !yield(child) {
						return
					}
				}
			case slices.Contains(singleKeywords, keyword):
				if !yield(value) {
					return
				}
			}
		}
	}
}

// A Family is the schemas that describe one value together.
type Family []*apidoc.Node

// Family returns n and the schemas that it takes in by $ref, allOf, anyOf and oneOf.
func (s *Set) Family(n *apidoc.Node) Family { return s.family(n, "allOf", "anyOf", "oneOf") }

func (s *Set) family(n *apidoc.Node, keywords ...string) Family {
	if n == nil {
		return nil
	}
	family := Family{n}
	for i, tries := 0, 0; i < len(family); i++ {
		add := func(member *apidoc.Node) bool {
			tries++
			if tries < maxFamily && !slices.Contains(family, member) {
				family = append(family, member)
			}
			return tries < maxFamily
		}
		if target := s.targets[family[i]]; target != nil {
			add(target)
		}
		for _, keyword := range keywords {
			family[i].Get(keyword).Items()(add)
		}
	}
	return family
}

// Get returns the first value that any member has for a keyword.
func (f Family) Get(keyword string) *apidoc.Node {
	for _, n := range f {
		if value := n.Get(keyword); value != nil {
			return value
		}
	}
	return nil
}

// HasType reports whether any member names that type.
func (f Family) HasType(name string) bool {
	return slices.ContainsFunc(f, func(n *apidoc.Node) bool { return slices.Contains(typeNames(n), name) })
}

// IsBinary reports whether the value is raw bytes, in the way of OpenAPI 3.0 or of 3.1.
func (f Family) IsBinary() bool {
	return slices.ContainsFunc(f, func(n *apidoc.Node) bool {
		media := n.Get("contentMediaType").Text()
		return n.Get("format").Text() == "binary" || n.Get("type").Text() == "file" ||
			media != "" && !strings.HasSuffix(media, "json") && n.Get("contentEncoding") == nil
	})
}

var jsonTypes = []string{"string", "number", "integer", "boolean", "object", "array", "null"}

// typeNames returns the types that n allows, or nil if it names none, or one that JSON lacks.
func typeNames(n *apidoc.Node) []string {
	written := n.Get("type")
	items := written.Items()
	if written.Is(apidoc.String) {
		items = slices.Values([]*apidoc.Node{written})
	}
	var names []string
	for item := range items {
		name := item.Text()
		if item.Is(apidoc.Null) { // YAML's unquoted null
			name = "null"
		}
		if !slices.Contains(jsonTypes, name) || written.Len() > 2*len(jsonTypes) {
			return nil
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}
