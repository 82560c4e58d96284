package web

import (
	"testing"
)

func FuzzOperationHeader(f *testing.F) {
	f.Add(`sid="s1", ref="op.1"`)
	f.Add(`ref=op, sid=("a" "b");x`)
	f.Fuzz(func(t *testing.T, header string) {
		if sid, ref := parseOperationHeader([]string{header}); (sid == "") != (ref == "") || ref != "" && !refSyntax.MatchString(ref) {
			t.Errorf("got the sid %q and the ref %q", sid, ref)
		}
	})
}
