package web

import (
	"strings"
	"unicode"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// maxLabel is how many characters of a link's, label's or button's text are kept.
const maxLabel = 200

// A textWriter lays a page out as plain text. Separators are held back until
// there is something after them, so that empty elements leave no trace.
type textWriter struct {
	out       strings.Builder
	newLine   bool
	separator string
	prefix    string
}

func (w *textWriter) breakLine() { w.newLine, w.separator = true, "" }

func (w *textWriter) separate(with string) {
	if len(with) > len(w.separator) {
		w.separator = with
	}
}

// words writes text with its white space collapsed.
func (w *textWriter) words(text string) {
	if strings.TrimLeftFunc(text, unicode.IsSpace) != text {
		w.separate(" ")
	}
	w.verbatim(plaintext.Line(strings.Join(strings.Fields(text), " ")))
	if strings.TrimRightFunc(text, unicode.IsSpace) != text {
		w.separate(" ")
	}
}

func (w *textWriter) verbatim(text string) {
	switch {
	case text == "":
		return
	case w.out.Len() == 0:
	case w.newLine:
		w.out.WriteByte('\n')
	default:
		w.out.WriteString(w.separator)
	}
	w.out.WriteString(w.prefix)
	w.out.WriteString(text)
	w.newLine, w.separator, w.prefix = false, "", ""
}

// since returns the start of what was written from an offset on, on one line.
func (w *textWriter) since(offset int) string {
	text := plaintext.Shorten(w.out.String()[offset:], maxLabel)
	text = strings.TrimPrefix(strings.TrimPrefix(text, cellSeparator), "\n- ")
	if heading := strings.TrimLeft(text, "\n#"); strings.HasPrefix(heading, " ") {
		text = heading
	}
	return plaintext.Line(text)
}

const cellSeparator = " | "

func label(text string) string {
	return plaintext.Line(plaintext.Shorten(strings.TrimSpace(text), maxLabel))
}
