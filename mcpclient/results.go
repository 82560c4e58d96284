package mcpclient

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/poppygo/poppy-go/internal/client/mcpconn"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A ToolError is a result in which a tool reports its own failure.
type ToolError struct{ Result *mcp.CallToolResult }

// Error quotes the start of what the tool said.
func (e *ToolError) Error() string {
	return "the tool failed, saying " + plaintext.Quote(Text(e.Result))
}

// As serves poppy.Explain.
func (*ToolError) As(target any) bool { return problem.CompanyError.Note(target, "") }

// Call is [Client.CallTool] and then [Decode]. arguments is anything that
// encodes as a JSON object, or nil.
func Call[T any](ctx context.Context, c *Client, name string, arguments any) (value T, err error) {
	result, err := c.CallTool(ctx, &mcp.CallToolParams{Name: name, Arguments: arguments})
	if err != nil {
		return value, err
	}
	if value, err = Decode[T](result); err != nil {
		err = problem.Errorf(c.domain(), "%s at %s: %w", plaintext.Quote(name), c.domain(), err)
	}
	return value, err
}

// Decode reads a result's structured content into a T, as encoding/json does. A
// result without any is read from its text. Numbers keep every digit: one that
// lands in an interface value is a json.Number. A result with IsError set gives
// a [*ToolError].
func Decode[T any](result *mcp.CallToolResult) (value T, err error) {
	var data []byte
	switch {
	case result == nil:
		return value, errors.New("there is no result to decode")
	case result.IsError:
		return value, &ToolError{result}
	case result.StructuredContent != nil:
		data, err = json.Marshal(result.StructuredContent)
	default:
		data = []byte(Text(result))
		if !json.Valid(data) {
			return value, errors.New("the tool ran, but its result has no structured content, and its text is not JSON")
		}
	}
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		err = decoder.Decode(&value)
	}
	if err != nil {
		return *new(T), fmt.Errorf("the tool ran, but its result is not a %T: %s", value, plaintext.Shorten(plaintext.Line(err.Error()), 200))
	}
	return value, nil
}

// Text returns a result's text blocks, one on each line. It is the Company's
// text, and is not made safe for a terminal.
func Text(result *mcp.CallToolResult) string {
	if result == nil {
		return ""
	}
	var blocks []string
	for _, content := range result.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			blocks = append(blocks, text.Text)
		}
	}
	return strings.Join(blocks, "\n")
}

// ReadResponse returns what [Client.CallTool] would have, for a call that was
// approved later. response is that of a [poppy.Result] or a
// [poppy.NotPerformedError]. If it is no longer kept, the error is
// [operations.ErrIncomplete], and the outcome stands.
func ReadResponse(response *operations.Response) (*mcp.CallToolResult, error) {
	return mcpconn.ToolResult(response)
}
