package tools

import (
	"fmt"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// A noToolError is why [Catalog.Find] found no one tool.
type noToolError struct {
	company, name string
	// At most one of these three is set: the tools that all have the name, the
	// skipped one that has it, or those that may have been meant.
	several []*Entry
	skipped *Skipped
	near    []*Entry
	// unlisted are the channels that could not be listed, and may have it.
	unlisted []Skipped
}

func (e *noToolError) Error() string {
	text := fmt.Sprintf("%v at %s: %s", ErrNoTool, e.company, plaintext.Quote(e.name))
	switch {
	case e.several != nil:
		return text + " is the name of several; use " + strings.Join(firstNames(e.several), " or ")
	case e.skipped != nil:
		return text + " is skipped: " + e.skipped.Reason
	case len(e.near) > 0:
		text += "; did you mean " + strings.Join(firstNames(e.near), " or ") + "?"
	}
	if len(e.unlisted) > 0 {
		text += fmt.Sprintf(" (it may be at %s, which could not be listed: %s)", e.unlisted[0].Name, e.unlisted[0].Reason)
	}
	return text
}

func (e *noToolError) Unwrap() []error {
	if failure := e.listingFailure(); failure != nil {
		return []error{discovery.ErrUndetermined, ErrNoTool, failure}
	}
	return []error{ErrNoTool}
}

// listingFailure returns why a channel is down, or nil if none is.
func (e *noToolError) listingFailure() error {
	i := slices.IndexFunc(e.unlisted, Skipped.failed)
	if i < 0 {
		return nil
	}
	return outcome.Cause(e.unlisted[i].Err)
}

func firstNames(entries []*Entry) []string {
	var names []string
	for _, e := range entries[:min(len(entries), 5)] {
		names = append(names, e.Name)
	}
	return names
}

const noToolAdvice = "Nothing was sent: that name does not pick out a tool. Use a name exactly as it was listed or found."

// explainNoTool leaves out the reasons of [Skipped], which are errors' texts.
func (w *writer) explainNoTool(e *noToolError) string {
	lines := []string{noToolAdvice}
	names := func(entries []*Entry) string { return w.words(strings.Join(firstNames(entries), "\n"), nil) }
	switch {
	case e.several != nil:
		lines = append(lines, "Several have it. Use one of these:", names(e.several))
	case e.skipped != nil && e.skipped.Reason == errCompletion.Error():
		return completionAdvice
	case e.skipped != nil:
		lines = append(lines, "The company has it, but it is skipped: it cannot be used here.")
	case len(e.near) > 0:
		lines = append(lines, "If it was a slip, did you mean one of these?", names(e.near))
	}
	if len(e.unlisted) > 0 {
		lines = append(lines, "Some of the company's tools cannot be listed now, and it may be one of them.")
	}
	if failure := e.listingFailure(); failure != nil {
		lines = append(lines, w.describe(failure))
	}
	return strings.Join(lines, "\n")
}
