package openapi

import (
	"iter"
	"net/http"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// A Client calls a Company's operations within one Session. It is safe for
// concurrent use, and lists the operations as they were when it was loaded.
type Client struct {
	clientHandle
	company     string
	http        *http.Client
	maxResponse int64
	index       *index
	unread      []Skipped // the descriptions that failed to load
}

// Operations yields the operations that can be called, in the order of their paths in the description.
func (c *Client) Operations() iter.Seq[*Operation] {
	return func(yield func(*Operation) bool) {
		for _, e := range c.index.entries {
			if e.err == nil && !yield(e.operation) {
				return
			}
		}
	}
}

// Skipped yields whatever is listed and cannot be called, each with the reason.
func (c *Client) Skipped() iter.Seq[Skipped] {
	return func(yield func(Skipped) bool) {
		for _, skipped := range c.unread {
			if !yield(skipped) {
				return
			}
		}
		for _, e := range c.index.entries {
			op := e.operation
			if e.err != nil && !yield(Skipped{Name: op.Name, API: op.API, Method: op.Method, Path: op.Path, Reason: plaintext.Line(e.err.Error())}) {
				return
			}
		}
	}
}

// Operation returns the operation with that [Operation.Name], or an error that
// matches [ErrNoOperation].
func (c *Client) Operation(name string) (*Operation, error) {
	op, err := c.index.find(name)
	switch {
	case err == nil:
		return op, nil
	case len(c.unread) > 0:
		return nil, problem.Errorf(c.company, "%s: %w (it may be in a description that failed to load: %s)", c.company, err, c.unread[0].Reason)
	}
	return nil, problem.Errorf(c.company, "%s: %w", c.company, err)
}
