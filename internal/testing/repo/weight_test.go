package repo

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func runGo(t *testing.T, args ...string) string {
	t.Helper()
	files(t, ".go") // The test cache does not see what the go command reads, but it sees this.
	command := exec.CommandContext(t.Context(), "go", args...)
	command.Dir = root
	command.Stderr = t.Output()
	out, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	return string(out)
}

func TestMinimalProgram_Size(t *testing.T) {
	for name, limit := range map[string]int64{"minimal": 14_500_000, "request": 16_200_000} {
		program := filepath.Join(t.TempDir(), name)
		runGo(t, "build", "-buildvcs=false", "-o", program, "./internal/testing/repo/testdata/"+name)
		info, err := os.Stat(program)
		if err != nil {
			t.Fatal(err)
		}
		t.Logf("%s: %d bytes", name, info.Size())
		if info.Size() > limit {
			t.Errorf("%s is over %d bytes: look for a new dependency, or for a call of reflect's Method or MethodByName, "+
				"as in text/template, which makes the linker keep every exported method", name, limit)
		}
	}
}

// go mod tidy also records what the tests of each imported package import.
func TestMinimalProgram_NoDatabaseInGoSum(t *testing.T) {
	imported := runGo(t, "list", "-deps", "-f", "{{if and .Module .Module.Main}}{{.ImportPath}}{{end}}", "./poppy")
	args := append([]string{"list", "-deps", "-test", "-f", `{{.ImportPath}}: {{join .Imports " "}}`}, strings.Fields(imported)...)
	listed := runGo(t, args...)
	if !strings.Contains(listed, module+"session.test:") {
		t.Fatalf("these are not the tests of poppy's dependencies: %s", imported)
	}
	for line := range strings.Lines(listed) {
		importer, imports, _ := strings.Cut(line, ":")
		for _, driver := range []string{"modernc.org/", "github.com/jackc/"} {
			if strings.HasPrefix(importer, module) && strings.Contains(imports, driver) {
				t.Errorf("%s imports %s, and poppy, a package that it imports, or one of their tests depends on it", importer, driver)
			}
		}
	}
}
