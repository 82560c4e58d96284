package plaintext

import (
	"strings"
	"testing"
)

func TestTextCannotControlATerminal(t *testing.T) {
	for _, tc := range []struct{ name, got, want string }{
		{"escape sequences", Block("a\x1b[2Jb\u009bc\r\n\td"), "a[2Jbc\n\td"},
		{"direction overrides", Block("pay \u202e001\u202c"), "pay 001"},
		{"invalid UTF-8", Block("a\x9bb"), "a\ufffdb"},
		{"one line", Line(" a\n b\u2028c "), "a b c"},
		{"JSON", JSON([]byte(`{"a":"[[[[[[[[[[[[[` + "\u009b" + `"}`)), "{\n  \"a\": \"[[[[[[[[[[[[[\"\n}"},
		{"deep JSON", JSON([]byte("[1e999,[[[[[[[[[[[[1]]]]]]]]]]]]]")), "[1e999,[[[[[[[[[[[[1]]]]]]]]]]]]]"},
		{"quoted", Quote("a\n\x1b"), `"a\n\x1b"`},
		{"shortened by characters", Shorten("äöü", 2), "äö…"},
		{"short enough", Shorten("äö", 2), "äö"},
		{"long quote", Quote(strings.Repeat("x", 999)), `"` + strings.Repeat("x", maxQuoted) + `…"`},
	} {
		if tc.got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.name, tc.got, tc.want)
		}
	}
}
