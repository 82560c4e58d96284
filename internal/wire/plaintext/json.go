package plaintext

import (
	"bytes"
	"encoding/json"
)

// Marshal is [json.Marshal] that leaves <, > and & as a person would write them.
// Stored records and digests depend on its every byte.
func Marshal(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// maxIndented is the deepest nesting that is indented. Every level lengthens
// every line, so deeper JSON could grow a hundredfold.
const maxIndented = 12

// JSON is [Block] for JSON, which it lays out for a person to read.
func JSON(data []byte) string {
	var out bytes.Buffer
	if nestsPast(data, maxIndented) || json.Indent(&out, data, "", "  ") != nil {
		return Block(string(data))
	}
	return Block(out.String())
}

func nestsPast(data []byte, limit int) bool {
	tokens := json.NewDecoder(bytes.NewReader(data))
	tokens.UseNumber()
	for depth := 0; depth <= limit; {
		switch token, err := tokens.Token(); {
		case err != nil:
			return false
		case token == json.Delim('{') || token == json.Delim('['):
			depth++
		case token == json.Delim('}') || token == json.Delim(']'):
			depth--
		}
	}
	return true
}
