package tools

import (
	"bytes"
	"encoding/json"
)

// toJSON encodes a value that is known to have a JSON form.
func toJSON(value any) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return json.RawMessage("null")
	}
	return bytes.TrimSuffix(text.Bytes(), []byte("\n"))
}

// mapStrings returns valid JSON with each string, member names included, passed
// through edit. With respell, all lose their needless escapes; without, those
// that edit leaves alone keep their bytes.
func mapStrings(data []byte, respell bool, edit func(string) string) json.RawMessage {
	out := make([]byte, 0, len(data))
	for {
		start := bytes.IndexByte(data, '"')
		if start < 0 {
			return append(out, data...)
		}
		end, escaped := start+1, false
		for ; end < len(data) && data[end] != '"'; end++ {
			if data[end] == '\\' {
				end, escaped = end+1, true
			}
		}
		if end >= len(data) {
			return append(out, data[:start]...)
		}
		literal, text := data[start:end+1], string(data[start+1:end])
		if escaped {
			_ = json.Unmarshal(literal, &text) // The whole is valid.
		}
		if edited := edit(text); edited != text || escaped && respell {
			literal = toJSON(edited)
		}
		out, data = append(append(out, data[:start]...), literal...), data[end+1:]
	}
}
