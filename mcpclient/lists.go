package mcpclient

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"iter"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/poppy"
)

// ListTools returns one page of the tools that the present sign-in can see.
// params may be nil, here and for every list.
func (c *Client) ListTools(ctx context.Context, params *mcp.ListToolsParams) (*mcp.ListToolsResult, error) {
	return read(ctx, c, "listing MCP tools", (*mcp.ClientSession).ListTools, params)
}

// ListResources returns one page of resources.
func (c *Client) ListResources(ctx context.Context, params *mcp.ListResourcesParams) (*mcp.ListResourcesResult, error) {
	return read(ctx, c, "listing MCP resources", (*mcp.ClientSession).ListResources, params)
}

// ListResourceTemplates returns one page of resource templates.
func (c *Client) ListResourceTemplates(ctx context.Context, params *mcp.ListResourceTemplatesParams) (*mcp.ListResourceTemplatesResult, error) {
	return read(ctx, c, "listing MCP resource templates", (*mcp.ClientSession).ListResourceTemplates, params)
}

// ListPrompts returns one page of prompts.
func (c *Client) ListPrompts(ctx context.Context, params *mcp.ListPromptsParams) (*mcp.ListPromptsResult, error) {
	return read(ctx, c, "listing MCP prompts", (*mcp.ClientSession).ListPrompts, params)
}

// Tools returns every tool, from params' cursor on. Like each of these lists it
// ends with an error if the server repeats a cursor, or with [poppy.ErrTooLarge]
// past [Options.MaxPages].
func (c *Client) Tools(ctx context.Context, params *mcp.ListToolsParams) iter.Seq2[*mcp.Tool, error] {
	first := *cmp.Or(params, &mcp.ListToolsParams{})
	return pages(c, "tools", first.Cursor, func(cursor string) ([]*mcp.Tool, string, error) {
		page, err := c.ListTools(ctx, &mcp.ListToolsParams{Meta: first.Meta, Cursor: cursor})
		if err != nil {
			return nil, "", err
		}
		return page.Tools, page.NextCursor, nil
	})
}

// Resources returns every resource.
func (c *Client) Resources(ctx context.Context, params *mcp.ListResourcesParams) iter.Seq2[*mcp.Resource, error] {
	first := *cmp.Or(params, &mcp.ListResourcesParams{})
	return pages(c, "resources", first.Cursor, func(cursor string) ([]*mcp.Resource, string, error) {
		page, err := c.ListResources(ctx, &mcp.ListResourcesParams{Meta: first.Meta, Cursor: cursor})
		if err != nil {
			return nil, "", err
		}
		return page.Resources, page.NextCursor, nil
	})
}

// ResourceTemplates returns every resource template.
func (c *Client) ResourceTemplates(ctx context.Context, params *mcp.ListResourceTemplatesParams) iter.Seq2[*mcp.ResourceTemplate, error] {
	first := *cmp.Or(params, &mcp.ListResourceTemplatesParams{})
	return pages(c, "resource templates", first.Cursor, func(cursor string) ([]*mcp.ResourceTemplate, string, error) {
		page, err := c.ListResourceTemplates(ctx, &mcp.ListResourceTemplatesParams{Meta: first.Meta, Cursor: cursor})
		if err != nil {
			return nil, "", err
		}
		return page.ResourceTemplates, page.NextCursor, nil
	})
}

// Prompts returns every prompt.
func (c *Client) Prompts(ctx context.Context, params *mcp.ListPromptsParams) iter.Seq2[*mcp.Prompt, error] {
	first := *cmp.Or(params, &mcp.ListPromptsParams{})
	return pages(c, "prompts", first.Cursor, func(cursor string) ([]*mcp.Prompt, string, error) {
		page, err := c.ListPrompts(ctx, &mcp.ListPromptsParams{Meta: first.Meta, Cursor: cursor})
		if err != nil {
			return nil, "", err
		}
		return page.Prompts, page.NextCursor, nil
	})
}

func pages[T any](c *Client, what, first string, page func(cursor string) (items []*T, next string, err error)) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		// A cursor can be as long as a response, so only its digest is kept.
		cursor, seen := first, map[[sha256.Size]byte]bool{}
		for range c.maxPages {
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
			if cursor = next; cursor == "" {
				return
			}
			if seen[sha256.Sum256([]byte(cursor))] {
				yield(nil, fmt.Errorf("the list of MCP %s at %s never ends: the server gave the same cursor twice", what, c.domain()))
				return
			}
		}
		yield(nil, fmt.Errorf("the list of MCP %s at %s is %w of %d pages (Options.MaxPages)", what, c.domain(), poppy.ErrTooLarge, c.maxPages))
	}
}
