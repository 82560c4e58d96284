package testenv

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

var testFunc = regexp.MustCompile(`(?m)^func (Test\w+)\(\w+ \*testing\.T\)`)

// Tests returns the names of the tests in a folder of the repository, such as "poppy/web".
func Tests(tb testing.TB, folder string) map[string]bool {
	tb.Helper()
	dir := os.DirFS(filepath.Join(root(tb), filepath.FromSlash(folder)))
	files, _ := fs.Glob(dir, "*_test.go") // The pattern is sound.
	names := map[string]bool{}
	for _, file := range files {
		source, err := fs.ReadFile(dir, file)
		if err != nil {
			tb.Fatal(err)
		}
		for _, match := range testFunc.FindAllSubmatch(source, -1) {
			names[string(match[1])] = true
		}
	}
	return names
}
