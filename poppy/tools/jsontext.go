package tools

import (
	"bytes"
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// toJSON encodes a value that is known to have a JSON form.
func toJSON(value any) json.RawMessage {
	text, err := plaintext.Marshal(value)
	if err != nil {
		return json.RawMessage("null")
	}
	return text
}

// mapStrings returns valid JSON with each string, member names included, passed
// through edit. With respell, all lose their needless escapes; without, those
// that edit leaves alone keep their bytes.
func mapStrings(data []byte, respell bool, edit func(string) string) json.RawMessage {
	tokens := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	out := make([]byte, 0, len(data))
	for {
		start := tokens.InputOffset()
		token, err := tokens.ReadToken()
		if err != nil {
			// No string may pass unedited, whatever stopped the reading.
			rest, _, _ := bytes.Cut(data[start:], []byte(`"`))
			return append(out, rest...)
		}
		written := data[start:tokens.InputOffset()]
		if token.Kind() == '"' {
			text := token.String()
			if edited := edit(text); edited != text || respell && bytes.Contains(written, []byte(`\`)) {
				out = append(out, written[:bytes.IndexByte(written, '"')]...) // the separator before it
				written = toJSON(edited)
			}
		}
		out = append(out, written...)
	}
}
