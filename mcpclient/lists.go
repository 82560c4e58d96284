package mcpclient

import (
	"cmp"
	"context"
	"iter"

	"github.com/poppygo/poppy-go/internal/client/mcpconn"
	"github.com/modelcontextprotocol/go-sdk/mcp"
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
	return c.conn.Tools(ctx, *cmp.Or(params, &mcp.ListToolsParams{}), c.maxPages)
}

// Resources returns every resource.
func (c *Client) Resources(ctx context.Context, params *mcp.ListResourcesParams) iter.Seq2[*mcp.Resource, error] {
	first := *cmp.Or(params, &mcp.ListResourcesParams{})
	return mcpconn.Pages(c.conn, "resources", first.Cursor, c.maxPages, func(cursor string) ([]*mcp.Resource, string, error) {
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
	return mcpconn.Pages(c.conn, "resource templates", first.Cursor, c.maxPages, func(cursor string) ([]*mcp.ResourceTemplate, string, error) {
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
	return mcpconn.Pages(c.conn, "prompts", first.Cursor, c.maxPages, func(cursor string) ([]*mcp.Prompt, string, error) {
		page, err := c.ListPrompts(ctx, &mcp.ListPromptsParams{Meta: first.Meta, Cursor: cursor})
		if err != nil {
			return nil, "", err
		}
		return page.Prompts, page.NextCursor, nil
	})
}
