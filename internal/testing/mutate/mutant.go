package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A guard is a check in the source, and the edit that takes it out.
type guard struct {
	name string
	// In file, anchor occurs once, and becomes replacement.
	file, anchor, replacement string
	// tests is a package's folder, followed by the tests there that should notice.
	tests string
}

func (g guard) named() (pkg string, tests []string) {
	fields := strings.Fields(g.tests)
	return fields[0], fields[1:]
}

// mutant returns the guard's file without the guard.
func (g guard) mutant(root string) ([]byte, error) {
	source, err := os.ReadFile(filepath.Join(root, g.file))
	if err != nil {
		return nil, err
	}
	source = bytes.ReplaceAll(source, []byte("\r\n"), []byte("\n"))
	if n := bytes.Count(source, []byte(g.anchor)); n != 1 {
		return nil, fmt.Errorf("%s has %q %d times, not once: update the guard's anchor", g.file, g.anchor, n)
	}
	return bytes.Replace(source, []byte(g.anchor), []byte(g.replacement), 1), nil
}

// takeOut returns those of the guard's tests that fail without it.
func (g guard) takeOut(ctx context.Context, root string) ([]string, error) {
	source, err := g.mutant(root)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "mutate")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	mutant, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	replace, _ := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(root, g.file): mutant}}) // Strings always encode.
	for path, content := range map[string][]byte{mutant: source, overlay: replace} {
		if err := os.WriteFile(path, content, 0o600); err != nil {
			return nil, err
		}
	}
	pkg, tests := g.named()
	return goTest(ctx, root, pkg, tests, "-overlay", overlay)
}

// goTest returns the tests that failed. If none did, each has to have passed: a
// build that fails, a crash, a timeout, a skip or a missing test is an error.
func goTest(ctx context.Context, root, pkg string, tests []string, flags ...string) (failed []string, _ error) {
	args := []string{"test", "-json", "-vet=off", "-count=1", "-timeout=3m", "-run", "^(" + strings.Join(tests, "|") + ")$"}
	cmd := exec.CommandContext(ctx, "go", slices.Concat(args, flags, []string{"./" + pkg})...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = root, &stderr
	events, runErr := cmd.Output()

	passed := map[string]bool{}
	for line := range bytes.Lines(events) {
		var e struct{ Action, Test, Output string }
		switch err := json.Unmarshal(line, &e); {
		case err != nil:
			stderr.Write(line)
		case e.Action == "build-output":
			stderr.WriteString(e.Output)
		case e.Action == "build-fail":
			return nil, fmt.Errorf("it does not compile:\n%s", stderr.Bytes())
		case e.Action == "pass":
			passed[e.Test] = true
		case e.Action == "fail" && slices.Contains(tests, e.Test):
			failed = append(failed, e.Test)
		}
	}
	if len(failed) > 0 {
		return failed, nil
	}
	for _, test := range tests {
		if !passed[test] {
			return nil, fmt.Errorf("%s neither passed nor failed: it is missing, or it skipped, crashed or timed out %s", test, stderr.Bytes())
		}
	}
	if runErr != nil {
		return nil, fmt.Errorf("go test: %w %s", runErr, stderr.Bytes())
	}
	return nil, nil
}
