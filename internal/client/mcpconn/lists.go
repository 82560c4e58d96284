package mcpconn

import (
	"context"
	"crypto/sha256"
	"fmt"
	"iter"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// DefaultMaxPages bounds the pages of one list.
	DefaultMaxPages = 1000
	// annotationsKept is how long a tool is taken for read-only without asking again.
	annotationsKept = 5 * time.Minute
)

// Tools returns every tool, from first's cursor on. See [Pages].
func (c *Conn) Tools(ctx context.Context, first mcp.ListToolsParams, maxPages int) iter.Seq2[*mcp.Tool, error] {
	return Pages(c, "tools", first.Cursor, maxPages, func(cursor string) ([]*mcp.Tool, string, error) {
		page, err := Read(ctx, c, "listing MCP tools", func(ctx context.Context, cs *mcp.ClientSession) (*mcp.ListToolsResult, error) {
			return cs.ListTools(ctx, &mcp.ListToolsParams{Meta: first.Meta, Cursor: cursor})
		})
		if err != nil {
			return nil, "", err
		}
		return page.Tools, page.NextCursor, nil
	})
}

// isReadOnly reports whether the server says that a tool changes nothing. One
// that is not listed, or that cannot be, counts as a write.
func (c *Conn) isReadOnly(ctx context.Context, name string) bool {
	now, err := c.sessionState(ctx)
	if err != nil {
		return false
	}
	tools, _ := c.readOnly.Get(ctx, now, func(ctx context.Context, _ *cache.Entry[map[string]bool]) (cache.Entry[map[string]bool], error) {
		ctx, cancel := context.WithTimeout(pipeline.Unattended(ctx), c.session.Limits().ResponseTimeout)
		defer cancel()
		tools := map[string]bool{}
		for tool, err := range c.Tools(ctx, mcp.ListToolsParams{}, DefaultMaxPages) {
			if err != nil {
				return cache.Entry[map[string]bool]{}, err
			}
			readOnly, listed := tools[tool.Name]
			tools[tool.Name] = (readOnly || !listed) && tool.Annotations != nil && tool.Annotations.ReadOnlyHint
		}
		return cache.Entry[map[string]bool]{Value: tools, Expires: time.Now().Add(annotationsKept)}, nil
	})
	return tools[name]
}

// Pages yields the items of a list. It ends with an error if the server repeats a
// cursor, or past maxPages.
func Pages[T any](c *Conn, what, first string, maxPages int, page func(cursor string) (items []*T, next string, err error)) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		// A cursor can be as long as a response, so only its digest is kept.
		cursor, seen := first, map[[sha256.Size]byte]bool{}
		for range maxPages {
			seen[sha256.Sum256([]byte(cursor))] = true
			items, next, err := page(cursor)
			if err != nil {
				yield(nil, err)
				return
			}
			for _, item := range items {
				if item != nil && !yield(item, nil) {
					return
				}
			}
			cursor = next
			if cursor == "" {
				return
			}
			if seen[sha256.Sum256([]byte(cursor))] {
				yield(nil, fmt.Errorf("the list of MCP %s at %s never ends: the server gave the same cursor twice", what, c.session.Company().Domain))
				return
			}
		}
		yield(nil, problem.Errorf(c.session.Company().Domain, "the list of MCP %s at %s is %w of %d pages (Options.MaxPages)", what, c.session.Company().Domain, poppy.ErrTooLarge, maxPages))
	}
}
