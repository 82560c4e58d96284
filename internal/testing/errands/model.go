// Package errands scripts what a model does to finish a person's errand. A script takes
// every ID from the text of a result, as a model has to.
package errands

import (
	"context"
	"encoding/json"
	"regexp"
	"testing"

	"github.com/poppygo/poppy-go/poppy/tools"
)

// A Model makes tool calls, and counts them.
type Model struct {
	testing.TB
	// Call returns the text of a call's result, once any question is answered.
	Call func(name, args string) (text string, failed bool)
	// Calls and Bytes are the calls so far, and the length of their results.
	Calls, Bytes int
}

// A Caller is a [tools.Set].
type Caller interface {
	Call(ctx context.Context, name string, args json.RawMessage) *tools.Result
}

// WithTools returns a Model that makes each call on the tools that next returns.
func WithTools(tb testing.TB, next func() Caller) *Model {
	return &Model{TB: tb, Call: func(name, args string) (string, bool) {
		r := next().Call(tb.Context(), name, json.RawMessage(args))
		return r.Text, r.Err != nil
	}}
}

// Try makes a call that may fail.
func (m *Model) Try(name, args string) (text string, failed bool) {
	text, failed = m.Call(name, args)
	m.Calls++
	m.Bytes += len(text)
	return text, failed
}

// Use makes a call, and ends the test if it fails.
func (m *Model) Use(name, args string) string {
	m.Helper()
	text, failed := m.Try(name, args)
	if failed {
		m.Fatalf("%s %s:\n%s", name, args, text)
	}
	return text
}

// Find returns what the first group of pattern matches in text, and ends the test if nothing does.
func (m *Model) Find(text, pattern string) string {
	m.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		m.Fatalf("nothing matches %s in:\n%s", pattern, text)
	}
	return match[1]
}
