// Package testenv finds what tests need beyond Go. A test whose need is missing
// is skipped, except in CI, where it fails: .ci/run installs everything.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Program returns the path of the first of the named programs that is installed.
func Program(tb testing.TB, names ...string) string {
	tb.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Missing(tb, strings.Join(names, " or ")+" on the PATH")
	return ""
}

// Node returns the path of Node.js, which has to be of at least that major version.
func Node(tb testing.TB, major int) string {
	tb.Helper()
	path := Program(tb, "node")
	version, _ := exec.CommandContext(tb.Context(), path, "--version").Output()
	var found int
	if _, err := fmt.Sscanf(string(version), "v%d.", &found); err != nil || found < major {
		Missing(tb, fmt.Sprintf("Node.js %d or later on the PATH: .ci/install puts one in .ci/cache/node/bin", major))
	}
	return path
}

// NodeModules returns the folder of the npm packages that tests run against.
func NodeModules(tb testing.TB) string {
	tb.Helper()
	dir := filepath.Join(root(tb), "internal", "testing", "interop", "node_modules")
	if _, err := os.Stat(dir); err != nil {
		Missing(tb, "npm packages: run `npm ci` in internal/testing/interop")
	}
	return dir
}

// SharedData returns the path of rel in the data kept beside the repository. That
// data is no part of the project, so without it a test is skipped even in CI.
func SharedData(tb testing.TB, rel string) string {
	tb.Helper()
	path := filepath.Join(root(tb), "..", "shared", filepath.FromSlash(rel))
	if _, err := os.Stat(path); err != nil {
		tb.Skipf("this test needs the data at %s", path)
	}
	return path
}

// Missing skips a test that needs what, or fails it in CI.
func Missing(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatalf("this test needs %s", what)
	}
	tb.Skipf("this test needs %s", what)
}

// Tests start in their package's folder, and some leave it.
var startDir, _ = os.Getwd()

// root returns the top of the repository, also from a module nested in it.
func root(tb testing.TB) string {
	tb.Helper()
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "internal", "testing", "testenv")); err == nil {
			return dir
		}
	}
	tb.Fatalf("%s is not inside the repository", startDir)
	return ""
}
