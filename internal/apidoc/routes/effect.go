package routes

import (
	"slices"

	"github.com/poppygo/poppy-go/internal/apidoc"
)

// An Effect is what a description says that an operation may do.
type Effect struct {
	// Scopes are those that it needs. They are shared, and must not be changed.
	Scopes []string
	// Alternatives are the scopes of each way to call it, if there are several.
	Alternatives [][]string
	// Required means that the description offers no other way than those Scopes.
	Required bool
	// Consequential means that the Company marks it so, whatever its method.
	Consequential bool
	// Summary is the start of the operation's own, or else of its description.
	Summary string
	// AnswerHeaders are the response headers that the description declares, for any
	// operation. They are shared, and must not be changed.
	AnswerHeaders []string
}

// maxSummary keeps a table small.
const maxSummary = 120

// maxScopes keeps the work of comparing lists small.
const maxScopes = 64

// effectOf takes longer lists for ones that say nothing.
func effectOf(requirements *apidoc.Node) Effect {
	each, first := apidoc.Scopes(requirements)
	switch {
	case len(each) > maxScopes || len(slices.Concat(each...)) > maxScopes:
		return Effect{}
	case len(each) > 1:
		return Effect{Scopes: first, Alternatives: each}
	}
	return Effect{Scopes: first, Required: len(each) == 1}
}

// or returns the effect of a request that may be for either operation. Where
// their scopes differ, neither list vouches for it.
func (e Effect) or(other Effect) Effect {
	e.Consequential = e.Consequential || other.Consequential
	e.Required = e.Required && other.Required
	if e.Summary != other.Summary {
		e.Summary = ""
	}
	if !slices.Equal(e.Scopes, other.Scopes) {
		e.Scopes = nil
	}
	if !slices.EqualFunc(e.Alternatives, other.Alternatives, slices.Equal) {
		e.Alternatives = [][]string{nil}
	}
	return e
}

// An operation is one method of a path.
type operation struct {
	method string
	Effect
}

// add lists a method at n. A description can list one twice, told apart by a query.
func (n *node) add(method string, effect Effect) {
	for i := range n.operations {
		if listed := &n.operations[i]; listed.method == method {
			listed.Effect = listed.or(effect)
			return
		}
	}
	n.operations = append(n.operations, operation{method, effect})
}

func (n *node) effect(method string) (_ Effect, listed bool) {
	for _, op := range n.operations {
		if op.method == method {
			return op.Effect, true
		}
	}
	return Effect{}, false
}
