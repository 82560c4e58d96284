package plaintext

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Invisible is true of controls, format and tag characters, variation selectors,
// fillers and private use.
func Invisible(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' && r != '\n' && r != '\t' || r == 0x7f
	}
	return unicode.In(r, unicode.Cc, unicode.Cf, unicode.Co, unicode.Zl, unicode.Zp,
		unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point, unicode.Noncharacter_Code_Point)
}

// Escape spells a character as JSON does.
func Escape(r rune) string {
	if high, low := utf16.EncodeRune(r); r > 0xffff {
		return fmt.Sprintf(`\u%04x\u%04x`, high, low)
	}
	return fmt.Sprintf(`\u%04x`, r)
}

// SpelledOut returns the JSON of a value that is known to have one, with every
// invisible character escaped, so that a person who is shown it misses nothing.
func SpelledOut(value any) json.RawMessage {
	var out bytes.Buffer
	text, _ := Marshal(value)
	for _, r := range string(text) {
		if Invisible(r) {
			out.WriteString(Escape(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.Bytes()
}
