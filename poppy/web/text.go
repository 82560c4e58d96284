package web

import (
	"bytes"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// maxLabel is how many characters of a link's, label's or button's text are kept.
const maxLabel = 200

// A textWriter lays a page out as plain text. Separators are held back until
// there is something after them, so that empty elements leave no trace.
type textWriter struct {
	out       []byte
	newLine   bool
	separator string
	prefix    string
	// closing is the mark that ends out. More text in the same style goes before it.
	closing string
}

func (w *textWriter) breakLine() { w.newLine, w.separator = true, "" }

// startsLine reports whether the next text is the first of its line or cell.
func (w *textWriter) startsLine() bool { return w.newLine || len(w.out) == 0 }

func (w *textWriter) separate(with string) {
	if len(with) > len(w.separator) {
		w.separator = with
	}
}

// words writes text with its white space collapsed.
func (w *textWriter) words(text string, style textStyle) {
	if strings.TrimLeftFunc(text, unicode.IsSpace) != text {
		w.separate(" ")
	}
	w.styled(plaintext.Line(strings.Join(strings.Fields(text), " ")), style)
	if strings.TrimRightFunc(text, unicode.IsSpace) != text {
		w.separate(" ")
	}
}

// line writes text on a line of its own.
func (w *textWriter) line(text string) {
	w.breakLine()
	w.styled(text, textStyle{})
	w.breakLine()
}

// styled writes text as it is, between the marks of its style.
func (w *textWriter) styled(text string, style textStyle) {
	if text == "" {
		return
	}
	opening, closing := w.marks(text, style)
	if closing != "" && closing == w.closing && !w.newLine {
		w.out, opening = w.out[:len(w.out)-len(closing)], ""
	}
	switch {
	case len(w.out) == 0:
	case w.newLine:
		w.out = append(w.out, '\n')
	default:
		w.out = append(w.out, w.separator...)
	}
	w.out = append(w.out, w.prefix+opening+text+closing...)
	w.newLine, w.separator, w.prefix, w.closing = false, "", "", closing
}

// ordinalEndings are raised after a number, and leave its value as it is.
var ordinalEndings = []string{"st", "nd", "rd", "th", "e", "er", "re", "ème", "o", "a"}

// marks returns what stands around text. Raised and lowered text is marked only
// where it could be taken for part of a number.
func (w *textWriter) marks(text string, style textStyle) (opening, closing string) {
	if style == (textStyle{}) {
		return "", ""
	}
	last, _ := utf8.DecodeLastRune(bytes.TrimSuffix(w.out, []byte(w.closing)))
	first, _ := utf8.DecodeRuneInString(text)
	afterDigit := unicode.IsDigit(last) && !w.newLine && w.separator == ""
	numeric := strings.ContainsFunc(text, unicode.IsDigit) ||
		afterDigit && (strings.ContainsRune("+-−", first) || unicode.IsLetter(first) && !slices.Contains(ordinalEndings, text))
	switch {
	case style.position == raised && numeric, style.position == smaller && afterDigit && unicode.IsDigit(first):
		opening, closing = "^(", ")"
	case style.position == lowered && numeric:
		opening, closing = "_(", ")"
	}
	if style.struck {
		opening, closing = "~~"+opening, closing+"~~"
	}
	return opening, closing
}

// offset returns where the next text will start, for [textWriter.since].
func (w *textWriter) offset() int {
	w.closing = ""
	return len(w.out)
}

// since returns the start of what was written from an offset on, on one line.
func (w *textWriter) since(offset int) string {
	text := shorten(string(w.out[offset:min(len(w.out), offset+(maxLabel+1)*utf8.UTFMax)]))
	text = strings.TrimPrefix(strings.TrimPrefix(text, cellSeparator), "\n- ")
	if heading := strings.TrimLeft(text, "\n#"); strings.HasPrefix(heading, " ") {
		text = heading
	}
	return plaintext.Line(text)
}

func label(text string) string {
	return plaintext.Line(shorten(strings.TrimSpace(text)))
}

// shorten leaves no part of a word: half of a number is another number, and half
// of a secret is no longer recognised as one.
func shorten(text string) string {
	short := plaintext.Shorten(text, maxLabel)
	if short == text {
		return text
	}
	return strings.TrimRightFunc(strings.TrimSuffix(short, "…"), func(r rune) bool { return r > ' ' && r < utf8.RuneSelf }) + "…"
}
