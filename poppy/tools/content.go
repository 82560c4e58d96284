package tools

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/client/mcpconn"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxUnreadable is how much a model sees of a block that could not be decoded.
const maxUnreadable = 1000

// mcpOutput gives a tool's result a value, and keeps beside it what that leaves out.
func mcpOutput(result *mcp.CallToolResult) output {
	out := output{Value: toJSON(result.StructuredContent)}
	var beside []mcp.Content
	if string(out.Value) != "null" {
		beside = withoutRepeats(result.Content, out.Value)
	} else {
		out = contentOutput(slices.DeleteFunc(slices.Clone(result.Content), isUnreadable))
		beside = slices.DeleteFunc(slices.Clone(result.Content), func(block mcp.Content) bool { return !isUnreadable(block) })
	}
	if len(beside) > 0 {
		out.Content, out.Beside = toJSON(beside), describeContent(beside)
	}
	return out
}

func contentOutput(blocks []mcp.Content) output {
	if slices.ContainsFunc(blocks, func(c mcp.Content) bool { _, plain := c.(*mcp.TextContent); return !plain }) {
		return output{Value: toJSON(map[string]any{"content": blocks}), Shown: toJSON(describeContent(blocks))}
	}
	text := mcpclient.Text(&mcp.CallToolResult{Content: blocks})
	return readBody(&operations.Response{Header: map[string][]string{"Content-Type": {"text/plain"}}, Body: []byte(text)})
}

// shownWhole is Shown with what stands beside it, for an error, which has one text.
func (out output) shownWhole() json.RawMessage {
	switch {
	case out.Beside == "":
		return out.Shown
	case out.Shown != nil:
		return toJSON(out.Beside + "\n" + readable(out.Shown))
	}
	return toJSON(out.Beside + "\n" + readable(out.Value))
}

func isUnreadable(block mcp.Content) bool {
	embedded, ok := block.(*mcp.EmbeddedResource)
	return ok && embedded.Resource != nil && embedded.Resource.URI == mcpconn.UnreadableURI
}

// withoutRepeats drops the text blocks that only repeat a structure. Servers repeat it
// whole, or the one value that it wraps, or each item of that value.
func withoutRepeats(blocks []mcp.Content, structure json.RawMessage) []mcp.Content {
	var whole any
	if strictjson.Unmarshal(structure, &whole) != nil {
		return blocks
	}
	wrapped := whole
	if members, _ := whole.(map[string]any); len(members) == 1 {
		for _, value := range members {
			wrapped = value
		}
	}
	items, _ := wrapped.([]any)
	var kept []mcp.Content
	for i, block := range blocks {
		if text, ok := block.(*mcp.TextContent); ok {
			repeats := says(text.Text, whole) || says(text.Text, wrapped) || i < len(items) && says(text.Text, items[i])
			if repeats || strings.TrimSpace(text.Text) == "" {
				continue
			}
		}
		kept = append(kept, block)
	}
	return kept
}

// says reports whether text is value, or its JSON in any layout.
func says(text string, value any) bool {
	var decoded any
	return value == any(text) || strictjson.Unmarshal([]byte(text), &decoded) == nil && reflect.DeepEqual(decoded, value)
}

// describeContent gives the text of a result's blocks, and only the type of what is not text.
func describeContent(blocks []mcp.Content) string {
	var lines []string
	for _, block := range blocks {
		switch c := block.(type) {
		case *mcp.TextContent:
			lines = append(lines, c.Text)
		case *mcp.ImageContent:
			lines = append(lines, fmt.Sprintf("[an image: %s, %d bytes]", c.MIMEType, len(c.Data)))
		case *mcp.AudioContent:
			lines = append(lines, fmt.Sprintf("[audio: %s, %d bytes]", c.MIMEType, len(c.Data)))
		case *mcp.ResourceLink:
			lines = append(lines, fmt.Sprintf("[a resource: %s %s]", c.Name, c.URI))
		case *mcp.EmbeddedResource:
			lines = append(lines, describeResource(c))
		default:
			lines = append(lines, describeUnreadable(string(toJSON(c))))
		}
	}
	return strings.Join(lines, "\n")
}

func describeResource(c *mcp.EmbeddedResource) string {
	switch r := c.Resource; {
	case r == nil:
		return "[an empty resource]"
	case isUnreadable(c):
		return describeUnreadable(r.Text)
	case len(r.Blob) > 0:
		return fmt.Sprintf("[a resource: %s, %s, %d bytes]", r.URI, r.MIMEType, len(r.Blob))
	default:
		return fmt.Sprintf("[a resource: %s]\n%s", r.URI, r.Text)
	}
}

// describeUnreadable shows a short block whole, and never the start of a long one: a cut
// could fall within a secret, whose first part would then not be recognised.
func describeUnreadable(block string) string {
	if len(block) > maxUnreadable {
		return fmt.Sprintf("[content that could not be read: %d bytes]", len(block))
	}
	return "[content that could not be read: " + readable(json.RawMessage(block)) + "]"
}
