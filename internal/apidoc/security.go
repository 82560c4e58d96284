package apidoc

import (
	"cmp"
	"slices"
	"strings"
)

// Requirements returns the list of security requirements that holds for e.
func (d *Document) Requirements(e *Endpoint) *Node {
	return cmp.Or(e.Operation.Get("security"), d.Root.Get("security"))
}

// Scopes returns, sorted, the scopes of each requirement, any one of which is
// enough, and those of the first that names any (§7).
func Scopes(requirements *Node) (each [][]string, first []string) {
	for requirement := range requirements.Items() {
		var named []string
		for _, list := range requirement.Members() {
			for scope := range list.Items() {
				named = append(named, strings.Clone(scope.Text()))
			}
		}
		slices.Sort(named)
		named = slices.Compact(named)
		each = append(each, named)
		if first == nil {
			first = named
		}
	}
	return each, first
}

// Consequential returns the mark by which a Company says whether e needs the
// User's word, or nil.
func (e *Endpoint) Consequential() *Node { return e.Operation.Get("x-openai-isConsequential") }
