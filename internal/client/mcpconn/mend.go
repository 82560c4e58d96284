package mcpconn

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The go-sdk decodes a result whole or not at all. So one that it would refuse is
// rewritten first, in order that an odd part costs only itself.

// UnreadableURI is that of the resource which stands in for content that cannot be
// decoded. Its text is that content's JSON.
const UnreadableURI = "poppy:unreadable"

// A fitTest reports whether the go-sdk takes a value at some place in a result.
type fitTest func(json.RawMessage) bool

func decodes[T any](data json.RawMessage) bool { return json.Unmarshal(data, new(T)) == nil }

var resultTests = map[string]fitTest{
	"initialize":               decodes[mcp.InitializeResult],
	"server/discover":          decodes[mcp.DiscoverResult],
	"completion/complete":      decodes[mcp.CompleteResult],
	"prompts/get":              decodes[mcp.GetPromptResult],
	"prompts/list":             decodes[mcp.ListPromptsResult],
	"resources/list":           decodes[mcp.ListResourcesResult],
	"resources/read":           decodes[mcp.ReadResourceResult],
	"resources/templates/list": decodes[mcp.ListResourceTemplatesResult],
	"tools/list":               decodes[mcp.ListToolsResult],
	toolsCall:                  decodes[mcp.CallToolResult],
}

// essential are the members without which an object would say something else.
var essential = []string{
	"isError", "resultType", "inputRequests", "requestState", "nextCursor", "protocolVersion", "supportedVersions",
	"capabilities", "completion", "content", "contents", "messages", "tools", "prompts", "resources", "resourceTemplates",
	"name", "uri", "uriTemplate", "text", "data", "blob", "resource",
}

// mendAnswer returns the JSON-RPC response to a method as the go-sdk can read it.
// result is that member of message.
func mendAnswer(method string, message []byte, result json.RawMessage) []byte {
	if result == nil {
		return message
	}
	var mended json.RawMessage
	if method == toolsCall {
		mended = restoreObjects(result) // To decode each twice would cost too much: see [salvage].
	} else {
		mended = mendResult(method, result)
	}
	if bytes.Equal(mended, result) {
		return message
	}
	return replacing(message, "result", mended)
}

// salvage reads a tool's last word, if the go-sdk could not. It returns nil if there is none.
func salvage(raw json.RawMessage) *mcp.CallToolResult {
	var result mcp.CallToolResult
	if members := strictjson.Members(raw); members == nil || !isFinished(members) || json.Unmarshal(mendResult(toolsCall, raw), &result) != nil {
		return nil
	}
	return &result
}

// mendResult returns result itself if it needs no mending, or is past it.
func mendResult(method string, result json.RawMessage) json.RawMessage {
	result = restoreObjects(result)
	fits := resultTests[method]
	if fits == nil || fits(result) {
		return result
	}
	whole := result
	switch members := strictjson.Members(result); {
	case method == toolsCall && members["content"] != nil:
		whole = replacing(result, "content", encode(mendBlocks(members["content"])))
	case method == "prompts/get" && members["messages"] != nil:
		whole = replacing(result, "messages", encode(mendMessages(members["messages"])))
	case method == "resources/read" && members["contents"] != nil:
		whole = replacing(result, "contents", encode(mendContents(members["contents"])))
	}
	if mended, ok := prune(whole, fits); ok {
		return mended
	}
	return result
}

// prune drops from value the items and the inessential members that do not fit, and
// reports whether what is left does.
func prune(value json.RawMessage, fits fitTest) (json.RawMessage, bool) {
	switch {
	case fits(value):
		return value, true
	case strictjson.IsEmptyList(value):
		return emptyObject, fits(emptyObject)
	case bytes.HasPrefix(value, []byte("[")) && fits(json.RawMessage("[]")):
		return pruneItems(value, fits), true
	}
	members := strictjson.Members(value)
	// A content block is known by its type, and fits nowhere without it.
	probe := strictjson.Object{}
	if members["type"] != nil {
		probe["type"] = members["type"]
	}
	if members == nil || !fits(encode(probe)) {
		return nil, false
	}
	for name, member := range members {
		mended, ok := prune(member, func(part json.RawMessage) bool { return fits(replacing(encode(probe), name, part)) })
		switch {
		case ok:
			members[name] = mended
		case slices.Contains(essential, name):
			return nil, false
		default:
			delete(members, name)
		}
	}
	value = encode(members)
	return value, fits(value)
}

func pruneItems(list json.RawMessage, fits fitTest) json.RawMessage {
	kept := []json.RawMessage{}
	for _, item := range itemsOf(list) {
		if mended, ok := prune(item, func(part json.RawMessage) bool { return fits(encode([]json.RawMessage{part})) }); ok {
			kept = append(kept, mended)
		}
	}
	return encode(kept)
}

func fitsAsBlock(block json.RawMessage) bool {
	return decodes[mcp.CallToolResult](slices.Concat([]byte(`{"content":[`), block, []byte("]}")))
}

func mendBlocks(content json.RawMessage) []json.RawMessage {
	blocks := itemsOf(content)
	for i, block := range blocks {
		blocks[i] = mendBlock(block)
	}
	return blocks
}

func mendBlock(block json.RawMessage) json.RawMessage {
	var text string
	if bytes.HasPrefix(block, []byte(`"`)) && json.Unmarshal(block, &text) == nil {
		return encode(&mcp.TextContent{Text: text})
	}
	if fitsAsBlock(block) {
		return block
	}
	// Blocks within blocks could nest to any depth, and belong in no result.
	if strictjson.Members(block)["content"] == nil {
		if mended, ok := prune(block, fitsAsBlock); ok {
			return mended
		}
	}
	return encode(&mcp.EmbeddedResource{Resource: unreadable(block)})
}

// mendMessages gives each block of a prompt a message of its own.
func mendMessages(messages json.RawMessage) []strictjson.Object {
	mended := []strictjson.Object{}
	for _, message := range itemsOf(messages) {
		members := strictjson.Members(message)
		content, ok := members["content"]
		if !ok {
			content = message
		}
		for _, block := range mendBlocks(content) {
			mended = append(mended, strictjson.Object{"role": encode(members.Text("role")), "content": block})
		}
	}
	return mended
}

func mendContents(contents json.RawMessage) []json.RawMessage {
	parts := itemsOf(contents)
	for i, part := range parts {
		mended, ok := prune(part, decodes[mcp.ResourceContents])
		if !ok {
			mended = encode(unreadable(part))
		}
		parts[i] = mended
	}
	return parts
}

func unreadable(content json.RawMessage) *mcp.ResourceContents {
	return &mcp.ResourceContents{URI: UnreadableURI, MIMEType: jsonType, Text: string(content)}
}

// itemsOf takes a value that is no array for a list of one.
func itemsOf(list json.RawMessage) []json.RawMessage {
	var items []json.RawMessage
	if json.Unmarshal(list, &items) != nil {
		return []json.RawMessage{list}
	}
	return items
}

// replacing returns a JSON object with one member set.
func replacing(object []byte, name string, value json.RawMessage) json.RawMessage {
	members := strictjson.Members(object)
	if members == nil {
		return object
	}
	members[name] = value
	return encode(members)
}

func encode(value any) json.RawMessage {
	data, _ := plaintext.Marshal(value) // It is made of JSON that has been read.
	return data
}
