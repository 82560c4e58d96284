package gateway

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestWhatCannotBeSeenIsSpelledOut(t *testing.T) {
	if got, want := literal("1\u200b00\x1b\nمی\u200cشود\U000e0041"), "    1[U+200B]00\n    می\u200cشود[U+E0041]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func FuzzALiteralIsIndentedAndVisible(f *testing.F) {
	f.Add("a\r\n\n![x](y)\u2028<b>\u0085\v\f\u202e\xff")
	f.Fuzz(func(t *testing.T, text string) {
		hidden := func(r rune) bool { return !unicode.IsGraphic(r) && !strings.ContainsRune("\t\u200c\u200d", r) }
		for line := range strings.SplitSeq(literal(text), "\n") {
			if !strings.HasPrefix(line, "    ") || strings.ContainsFunc(line, hidden) || !utf8.ValidString(line) {
				t.Errorf("got the line %q", line)
			}
		}
	})
}
