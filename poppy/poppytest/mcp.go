package poppytest

// MCPOptions describe a Company's MCP server.
type MCPOptions struct{}

func offerMCP(*Company) *offering { return nil }
