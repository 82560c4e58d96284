package tools

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
)

// readBody gives any response's body a JSON form.
func readBody(resp *operations.Response) output {
	mediaType, parameters, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	text := decodeText(resp.Body, parameters["charset"])
	switch trimmed := bytes.TrimSpace(text); {
	case len(trimmed) == 0:
		return output{Value: null}
	case !plaintext.IsText(text):
		return describeBytes(resp.Body, mediaType)
	case json.Valid(trimmed) && (!strings.HasPrefix(mediaType, "text/") || trimmed[0] == '{' || trimmed[0] == '['):
		return output{Value: trimmed}
	}
	return output{Value: toJSON(string(text))}
}

func describeBytes(body []byte, mediaType string) output {
	described := map[string]any{"content_type": mediaType, "size": len(body)}
	note := fmt.Sprintf("The answer is %d bytes that are not text, or not in UTF-8 or a charset that it names. The application has them.", len(body))
	out := output{Shown: toJSON(described), Note: note}
	described["base64"] = body
	out.Value = toJSON(described)
	return out
}

// decodeText heeds charset only for a body that is not UTF-8, since many servers
// label every answer ISO-8859-1.
func decodeText(body []byte, charset string) []byte {
	var decoder transform.Transformer = transform.Nop
	if declared, err := htmlindex.Get(charset); err == nil && !plaintext.IsText(body) {
		decoder = declared.NewDecoder()
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(decoder), body) // It replaces what is malformed.
	return text
}
