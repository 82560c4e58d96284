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

// Scopes returns, sorted, the scopes of the first requirement that names any (§7).
func Scopes(requirements *Node) []string {
	for requirement := range requirements.Items() {
		var named []string
		for _, list := range requirement.Members() {
			for scope := range list.Items() {
				named = append(named, strings.Clone(scope.Text()))
			}
		}
		if named != nil {
			slices.Sort(named)
			return slices.Compact(named)
		}
	}
	return nil
}

// Consequential returns the mark by which a Company says whether e needs the
// User's word, or nil.
func (e *Endpoint) Consequential() *Node { return e.Operation.Get("x-openai-isConsequential") }
