package console

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
)

// Emit writes one JSON object on a line of its own, at once.
func (c *Console) Emit(object any) {
	if c.JSON {
		c.writeJSON(object, "")
	}
}

// Value writes a JSON value for people: a string as its text, null as nothing,
// and the rest indented.
func (c *Console) Value(value json.RawMessage) {
	var text string
	switch {
	case c.JSON || len(value) == 0:
	case json.Unmarshal(value, &text) != nil:
		c.writeJSON(value, "  ")
	case text != "":
		c.Printf("%s\n", Block(strings.TrimRight(text, "\r\n")))
	}
}

func (c *Console) writeJSON(value any, indent string) {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.writeErr = cmp.Or(c.writeErr, err)
		return
	}
	c.write(&c.out, escapeControls(encoded.String()))
}

// escapeControls escapes the controls that JSON allows in a string, and that a
// terminal would obey or a reader of lines split at. It also mends invalid UTF-8.
func escapeControls(encoded string) string {
	var safe strings.Builder
	safe.Grow(len(encoded))
	for _, r := range encoded {
		if r >= unicode.MaxASCII && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}
