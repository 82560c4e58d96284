package headers

import (
	"slices"
	"strings"
	"testing"
)

func TestSplitScopes_MixedAndEncoded(t *testing.T) {
	known := func(scope string) bool { return slices.Contains([]string{"a:r", "a:w", "x,y"}, scope) }
	for given, want := range map[string]string{
		"a:r;a:w,z":   "a:r a:w z",
		"a:r%2Ca:w":   "a:r a:w",
		"a%3Ar+a%3Aw": "a:r a:w",
		"x,y":         "x,y",
		"p;q%3Ar,s":   "p;q%3Ar,s",
	} {
		if got := strings.Join(SplitScopes([]string{given}, known), " "); got != want {
			t.Errorf("%s is read as %q, want %q", given, got, want)
		}
	}
}
