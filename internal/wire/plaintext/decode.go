package plaintext

import (
	"bytes"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode removes a byte-order mark, and turns the UTF-16 that one announces into
// UTF-8. Anything else is copied as it is.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // It replaces what is malformed.
	return text
}

// IsText reports whether data is UTF-8 with no NUL, which wider encodings and
// binary data are full of.
func IsText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }
