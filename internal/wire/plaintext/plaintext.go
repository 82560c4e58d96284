// Package plaintext makes a Company's words safe to put in an error, a log
// line or a terminal.
package plaintext

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxQuoted is how many characters of untrusted text an error shows.
const maxQuoted = 200

// Block removes what could move a cursor or reorder text, and keeps line
// breaks and tabs.
func Block(s string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\n' || r == '\t':
			return r
		case r == '\u2028' || r == '\u2029':
			return '\n'
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			return -1
		}
		return r
	}, s)
}

// Line is [Block] on one line.
func Line(s string) string {
	return strings.Join(strings.Fields(Block(s)), " ")
}

// Quote returns s for an error message: shortened, quoted, and with anything
// unprintable escaped.
func Quote(s string) string {
	return strconv.Quote(Shorten(s, maxQuoted))
}

// Inline returns s for the middle of a sentence that a person will act on. Plain
// words stay as they are. Anything else is quoted, so that it cannot pass for a
// domain, a link or more of the sentence.
func Inline(s string) string {
	const maxPlain = 40
	odd := func(r rune) bool {
		return !unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) && !strings.ContainsRune(" -&'", r)
	}
	if utf8.RuneCountInString(s) > maxPlain || strings.ContainsFunc(s, odd) {
		return Quote(s)
	}
	return s
}

// Company returns a Company's name, which it chooses, beside its domain, which
// discovery has proved (§10.3).
func Company(name, domain string) string {
	name = Line(name)
	if name == "" || name == domain {
		return Line(domain)
	}
	return Inline(name) + " (" + Line(domain) + ")"
}

// Shorten cuts s after limit characters, and marks the cut with an ellipsis.
func Shorten(s string, limit int) string {
	for i := range s {
		if limit <= 0 {
			return s[:i] + "…"
		}
		limit--
	}
	return s
}
