package tools

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
)

// readBody gives any response's body a JSON form.
func readBody(resp *operations.Response) output {
	mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	text, err := strictjson.Clean(resp.Body)
	trimmed := bytes.TrimSpace(text)
	switch {
	case err == nil && len(trimmed) == 0:
		return output{Value: null}
	case err == nil && json.Valid(trimmed) && (!strings.HasPrefix(mediaType, "text/") || trimmed[0] == '{' || trimmed[0] == '['):
		return output{Value: trimmed}
	case err == nil && utf8.Valid(text) && !bytes.Contains(text, []byte{0}):
		return output{Value: toJSON(string(text))}
	}
	if text, ok := decodeText(resp); ok {
		if json.Valid(text) {
			return output{Value: bytes.TrimSpace(text)}
		}
		return output{Value: toJSON(string(text))}
	}
	described := map[string]any{"content_type": mediaType, "size": len(resp.Body)}
	out := output{Shown: toJSON(described), Note: fmt.Sprintf("The answer is %d bytes that are not text. The application has them.", len(resp.Body))}
	described["base64"] = resp.Body
	out.Value = toJSON(described)
	return out
}

// decodeText reads a body in the character set that its header names.
func decodeText(resp *operations.Response) ([]byte, bool) {
	_, parameters, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	encoding, err := htmlindex.Get(parameters["charset"])
	if err != nil {
		return nil, false
	}
	text, err := encoding.NewDecoder().Bytes(resp.Body)
	return text, err == nil
}
