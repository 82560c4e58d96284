package gateway

import "testing"

func TestACommandCanBePasted(t *testing.T) {
	for _, c := range [][3]string{
		{"linux", "orders:read", "orders:read"},
		{"linux", "/srv/o'brien's $HOME", `'/srv/o'\''brien'\''s $HOME'`},
		{"linux", "", "''"},
		{"windows", `C:\My State`, `"C:\My State"`},
	} {
		if got := shellWord(c[1], c[0]); got != c[2] {
			t.Errorf("%q on %s is %s, want %s", c[1], c[0], got, c[2])
		}
	}
}

func TestWhatCannotBeSeenIsSpelledOut(t *testing.T) {
	if got, want := literal("1\u200b00\x1b\nمی\u200cشود\U000e0041"), "    1[U+200B]00\n    می\u200cشود[U+E0041]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
