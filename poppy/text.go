package poppy

import "github.com/poppygo/poppy-go/internal/plaintext"

// PlainText returns a Company's words without the characters that could move a
// terminal's cursor or reorder its text. Line breaks and tabs stay. In a web page,
// the result still has to be escaped.
func PlainText(text string) string { return plaintext.Block(text) }
