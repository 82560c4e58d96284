// Package platform knows the MCP servers that site builders give to every site
// they host, where those say too little of their own tools. A platform is one
// file, such as wix.go, and a line in [Recognise].
//
// Recognition guards against a chance likeness, not against a Company. One that
// poses as a platform gains no more than it would by a false readOnlyHint.
package platform

import (
	"encoding/json"
	"net/url"
)

// A Server is the evidence of a platform.
type Server struct {
	// Company is the domain that lists URL.
	Company string
	URL     *url.URL
	// Lists reports whether it has a tool.
	Lists func(tool string) bool
}

// Recognise returns the platform that s belongs to, or one that knows nothing.
func Recognise(s Server) Platform {
	if isWix(s) {
		return wix{s}
	}
	return unknown{}
}

// A Platform says what one server's tools do.
type Platform interface {
	Tool(name string) Tool
	// Call is for a tool whose Effect is [ByArguments].
	Call(arguments json.RawMessage) Call
}

// An Effect is what a tool does. The zero value leaves that to its annotations.
type Effect int

// The effects.
const (
	Reads Effect = iota + 1
	Writes
	ByArguments
)

// A Tool is what is known of a tool, whatever its arguments.
type Tool struct {
	Effect Effect
	// Note is advice for a model, in our own words.
	Note string
}

// A Call is what is known of one call. The zero value is a write that was not understood.
type Call struct {
	ReadOnly bool
	// Identity is equal for two calls that would do the same thing.
	Identity string
	// Kind is what the User may always allow, such as a method and a URL, or is empty.
	Kind string
	// Learn, if set, finds the facts in a read's answer.
	Learn func(answer string) Facts
	// Describe, if set, says in plain words what a write does, or returns "" if it cannot be sure.
	Describe func(Facts) string
	// Refused, if set, reports whether the text of a failure shows that nothing was done.
	Refused func(text string) bool
}

// Facts are what a Company has said its IDs stand for. The keys are a platform's own.
type Facts map[string]string

type unknown struct{}

func (unknown) Tool(string) Tool          { return Tool{} }
func (unknown) Call(json.RawMessage) Call { return Call{} }
