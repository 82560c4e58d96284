package main

import (
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/testenv"
)

func TestEveryAnchorMatchesOnceAndItsTestsExist(t *testing.T) {
	const root = "../../.."
	for _, g := range guards {
		source, err := g.mutant(root)
		if err == nil {
			_, err = parser.ParseFile(token.NewFileSet(), g.file, source, parser.SkipObjectResolution)
		}
		if err != nil {
			t.Errorf("%s: %v", g.name, err)
		}
		pkg, tests := g.named()
		declared := testenv.Tests(t, pkg)
		for _, test := range tests {
			if !declared[test] {
				t.Errorf("%s: %s has no %s", g.name, pkg, test)
			}
		}
	}
}

func TestOnlyAFailingTestKillsAMutant(t *testing.T) {
	testenv.Program(t, "go")
	// The overlay has to name a file as the go command does.
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	const source = "package p\nfunc small(n int) bool { return n >= 0 && n < 10 }\n"
	for name, content := range map[string]string{
		"go.mod": "module p\n",
		"p.go":   source,
		"p_test.go": `package p
			import "testing"
			func TestTen(t *testing.T) { if small(10) { t.Fail() } }
			func TestWrong(t *testing.T) { t.Fail() }`,
	} {
		if err := os.WriteFile(filepath.Join(root, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}

	var report strings.Builder
	err = check(t.Context(), &report, root, []guard{
		{"held", "p.go", "n < 10", "true", ". TestTen"},
		{"unheld", "p.go", "n >= 0", "true", ". TestTen"},
		{"malformed", "p.go", "n < 10", "m < 10", ". TestTen"},
		{"gone", "p.go", "n < 11", "true", ". TestTen"},
	})
	for _, want := range []string{
		"killed    held: TestTen", "SURVIVED  unheld", "ERROR     malformed: it does not compile", "ERROR     gone: p.go has",
		"1 killed, 1 survived, 2 errors",
	} {
		if err == nil || !strings.Contains(report.String(), want) {
			t.Errorf("got %v, and want an error and %q in:\n%s", err, want, &report)
		}
	}
	for _, test := range []string{"TestWrong", "TestMissing"} {
		err := check(t.Context(), &report, root, []guard{{"held", "p.go", "n < 10", "true", ". " + test}})
		if err == nil || !strings.Contains(err.Error(), "with no guard taken out: "+test) {
			t.Errorf("%s: %v", test, err)
		}
	}
	if after, _ := os.ReadFile(filepath.Join(root, "p.go")); string(after) != source {
		t.Errorf("the source was changed to %q", after)
	}
}
