package mcpconn

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

var (
	emptyObject = json.RawMessage("{}")
	emptyList   = regexp.MustCompile(`\[[ \t\r\n]*\]`)

	// alwaysObjects are members that hold an object wherever MCP or JSON Schema has them.
	alwaysObjects = []string{"_meta", "params", "inputRequests", "inputSchema", "outputSchema", "requestedSchema", "properties"}
	// ownData are members that hold a server's own values, where [] may be meant.
	ownData = []string{"structuredContent", "content", "_meta", "data", "default", "const", "enum", "examples"}
)

// restoreObjects writes {} for each [] that stands for an empty object, as PHP's do. It
// covers what no Go type tells: schemas, and the parameters of a server's own messages.
func restoreObjects(data []byte) []byte {
	if !emptyList.Match(data) {
		return data
	}
	tokens := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	restored := bytes.Clone(data)
	var walk func(isObject, holdsSchemas bool) error
	walk = func(isObject, holdsSchemas bool) error {
		kind := tokens.PeekKind()
		if _, err := tokens.ReadToken(); err != nil || kind != '{' && kind != '[' {
			return err
		}
		start := tokens.InputOffset() - 1
		for tokens.PeekKind() != '}' && tokens.PeekKind() != ']' {
			var name string
			if kind == '{' {
				token, err := tokens.ReadToken()
				if err != nil {
					return err
				}
				name = token.String()
			}
			next := bytes.TrimLeft(tokens.UnreadBuffer(), ": \t\r\n")
			var err error
			if !holdsSchemas && slices.Contains(ownData, name) && !strictjson.IsEmptyList(next) {
				err = tokens.SkipValue()
			} else {
				err = walk(holdsSchemas || slices.Contains(alwaysObjects, name), !holdsSchemas && name == "properties")
			}
			if err != nil {
				return err
			}
		}
		_, err := tokens.ReadToken()
		if err == nil && isObject && strictjson.IsEmptyList(data[start:]) {
			restored[start], restored[tokens.InputOffset()-1] = '{', '}'
		}
		return err
	}
	if walk(true, false) != nil {
		return data
	}
	return restored
}
