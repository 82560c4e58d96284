package mcpconn

import (
	"errors"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/internal/plaintext"
)

// ErrUnsupportedVersion means that a server speaks only an MCP that is too old (§7).
var ErrUnsupportedVersion = errors.New("unsupported MCP version")

// untrusted is an error whose text may hold the Company's.
type untrusted struct{ error }

func (u untrusted) Error() string { return plaintext.Shorten(plaintext.Line(u.error.Error()), 600) }
func (u untrusted) Unwrap() error { return u.error }

// precedesRunning reports whether a JSON-RPC error is one that a server gives in
// place of running a request. Any other may have come from the tool itself.
func precedesRunning(err *jsonrpc.Error) bool {
	switch err.Code {
	case jsonrpc.CodeParseError, jsonrpc.CodeInvalidRequest, jsonrpc.CodeMethodNotFound, jsonrpc.CodeInvalidParams,
		mcp.CodeHeaderMismatch, mcp.CodeUnsupportedProtocolVersion, mcp.CodeMissingRequiredClientCapabilities,
		mcp.CodeURLElicitationRequired:
		return true
	}
	return false
}
