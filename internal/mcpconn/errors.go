package mcpconn

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/internal/plaintext"
)

// ErrUnsupportedVersion means that a server speaks only an MCP that is too old (§7).
var ErrUnsupportedVersion = errors.New("unsupported MCP version")

// A StatusError is an HTTP status from an MCP server that is neither a success
// nor one of the protocol's refusals.
type StatusError struct {
	Status int
	// RetryAfter is how long the server asked to be left alone, if it did.
	RetryAfter time.Duration
	// Body is the Company's text. It is nil for a web page, or past a size limit.
	Body []byte

	cause *jsonrpc.Error // if Body is one
}

// Error gives the status, and the JSON-RPC error if there was one.
func (e *StatusError) Error() string {
	text := fmt.Sprintf("the server answered %d %s", e.Status, http.StatusText(e.Status))
	if e.cause != nil {
		text += ": " + plaintext.Quote(e.cause.Message)
	}
	if e.RetryAfter > 0 {
		text += fmt.Sprintf("; try again in %v", e.RetryAfter)
	}
	return text
}

// Unwrap returns the *jsonrpc.Error in the body, if there is one.
func (e *StatusError) Unwrap() error {
	if e.cause == nil {
		return nil
	}
	return e.cause
}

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
