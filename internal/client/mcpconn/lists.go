package mcpconn

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"iter"
	"math"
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
	// maxTaskOnly bounds what is kept of a server that lists ever new tools.
	maxTaskOnly = 10_000
)

// Tools returns every tool, from first's cursor on. See [Pages].
func (c *Conn) Tools(ctx context.Context, first mcp.ListToolsParams, maxPages int) iter.Seq2[*mcp.Tool, error] {
	return c.tools(ctx, first, maxPages, func(*mcp.ListToolsResult) {})
}

func (c *Conn) tools(ctx context.Context, first mcp.ListToolsParams, maxPages int, onPage func(*mcp.ListToolsResult)) iter.Seq2[*mcp.Tool, error] {
	return Pages(c, "tools", first.Cursor, maxPages, func(cursor string) ([]*mcp.Tool, string, error) {
		page, err := Read(ctx, c, "listing MCP tools", func(ctx context.Context, cs *mcp.ClientSession) (*mcp.ListToolsResult, error) {
			return cs.ListTools(ctx, &mcp.ListToolsParams{Meta: first.Meta, Cursor: cursor})
		})
		if err != nil {
			return nil, "", err
		}
		onPage(page)
		return page.Tools, page.NextCursor, nil
	})
}

// AllTools returns the whole list, and the shortest time for which the server calls a page
// of it fresh. It calls heard for each tool. Calls on c then go by this list.
func (c *Conn) AllTools(ctx context.Context, heard func()) ([]*mcp.Tool, time.Duration, error) {
	before, err := c.listState(ctx)
	if err != nil {
		return nil, 0, err
	}
	tools, ttl, err := c.readTools(ctx, heard)
	if err == nil {
		c.listings.Put(before, c.listingEntry(tools, ttl))
	}
	return tools, ttl, err
}

func (c *Conn) readTools(ctx context.Context, heard func()) (tools []*mcp.Tool, ttl time.Duration, err error) {
	shortest := math.MaxInt32
	for tool, err := range c.tools(ctx, mcp.ListToolsParams{}, DefaultMaxPages, func(page *mcp.ListToolsResult) { shortest = min(shortest, page.TTLMs) }) {
		if err != nil {
			return nil, 0, err
		}
		heard()
		tools = append(tools, tool)
	}
	return tools, time.Duration(max(shortest, 0)) * time.Millisecond, nil
}

func (c *Conn) listingEntry(tools []*mcp.Tool, ttl time.Duration) cache.Entry[*Listing] {
	return cache.Entry[*Listing]{Value: c.NewListing(tools), Expires: time.Now().Add(min(cmp.Or(ttl, annotationsKept), annotationsKept))}
}

// A listState is what a list of tools holds for.
type listState struct {
	sessionState
	changes int64
}

func (c *Conn) listState(ctx context.Context) (listState, error) {
	now, err := c.sessionState(ctx)
	return listState{now, c.listChanges.Load()}, err
}

// noteListChanges sees a server's notice that its tools have changed, on whichever stream is open.
func (c *Conn) noteListChanges(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		result, err := next(ctx, method, req) // The go-sdk drops its own copy there.
		if method == "notifications/tools/list_changed" {
			c.listChanges.Add(1)
			if c.config.OnListChanged != nil {
				c.config.OnListChanged(ctx)
			}
		}
		return result, err
	}
}

// listing returns the server's Listing. If its tools cannot be listed that is empty,
// and so every call counts as a write.
func (c *Conn) listing(ctx context.Context) *Listing {
	now, err := c.listState(ctx)
	if err != nil {
		return c.NewListing(nil)
	}
	listing, err := c.listings.Get(ctx, now, func(ctx context.Context, _ *cache.Entry[*Listing]) (cache.Entry[*Listing], error) {
		ctx, cancel := context.WithTimeout(pipeline.Unattended(ctx), c.session.Limits().ResponseTimeout)
		defer cancel()
		tools, ttl, err := c.readTools(ctx, func() {})
		return c.listingEntry(tools, ttl), err
	})
	if err != nil {
		return c.NewListing(nil)
	}
	return listing
}

// NeedsTask reports whether a tool that c has listed runs only as an MCP task, which
// the go-sdk cannot start.
func (c *Conn) NeedsTask(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.taskOnly[sha256.Sum256([]byte(name))]
}

// noteTaskSupport reads from a page of tools what the go-sdk drops.
func (c *Conn) noteTaskSupport(page json.RawMessage) {
	var listed struct {
		Tools []struct {
			Name      string
			Execution struct{ TaskSupport string }
		}
	}
	_ = json.Unmarshal(page, &listed) // It fills in all that has the right type.
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, tool := range listed.Tools {
		key := sha256.Sum256([]byte(tool.Name))
		delete(c.taskOnly, key)
		if tool.Execution.TaskSupport == "required" && len(c.taskOnly) < maxTaskOnly {
			c.taskOnly[key] = true
		}
	}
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
