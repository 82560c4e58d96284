package shell

import (
	"testing"
)

func TestACommandCanBePasted(t *testing.T) {
	for _, c := range [][3]string{
		{"linux", "orders:read", "orders:read"},
		{"linux", "/srv/o'brien's $HOME", `'/srv/o'\''brien'\''s $HOME'`},
		{"linux", "", "''"},
		{"linux", "José Ñ", "'José Ñ'"},
		{"linux", "a\tb's c\n", `$'a\011b\047s c\012'`},
		{"windows", `C:\My State`, `"C:\My State"`},
	} {
		if got := line(c[0], []string{c[1]}); got != c[2] {
			t.Errorf("%q on %s is %s, want %s", c[1], c[0], got, c[2])
		}
	}
}

func TestAScopeThatNeedsQuotesIsLeftOut(t *testing.T) {
	for scope, want := range map[string]string{
		"orders:write": "--scope a --scope orders:write", "a&b": "--scope SCOPE", "$(b)": "--scope SCOPE", "--yes": "--scope SCOPE", "b\n": "--scope SCOPE",
	} {
		if flags, whole := ScopeFlags([]string{"a", scope}); Line(flags...) != want || whole != (len(flags) == 4) {
			t.Errorf("%q gives %q, %v", scope, flags, whole)
		}
	}
}
