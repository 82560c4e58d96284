package repo

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const (
	module = "github.com/poppygo/poppy-go/"
	root   = "../../.."
)

type listedPackage struct {
	ImportPath, Name, Export string
	Imports, Deps            []string
}

// short is the package's path within the module, or "" if it is another's.
func (p listedPackage) short() string {
	if short, ours := strings.CutPrefix(p.ImportPath, module); ours {
		return short
	}
	return ""
}

// public reports whether the package is part of the promise.
func (p listedPackage) public() bool {
	short := p.short()
	return short != "" && p.Name != "main" && !strings.HasPrefix(short, "examples/") && !strings.Contains(short, "internal/")
}

var listPackages = sync.OnceValues(func() (map[string]listedPackage, error) {
	command := exec.Command("go", "list", "-export", "-deps", "-json=ImportPath,Name,Export,Imports,Deps", "./...", "testing/synctest") // which only tests and the docs import
	command.Dir, command.Stderr = root, os.Stderr
	out, err := command.Output()
	packages := map[string]listedPackage{}
	for decoder := json.NewDecoder(bytes.NewReader(out)); err == nil && decoder.More(); {
		var p listedPackage
		err = decoder.Decode(&p)
		packages[p.ImportPath] = p
	}
	return packages, err
})

// packages returns the module's packages and all that they import.
func packages(t *testing.T) map[string]listedPackage {
	t.Helper()
	// The test cache does not see what "go list" reads, but it sees this.
	files(t, ".go")
	all, err := listPackages()
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func newImporter(t *testing.T, fset *token.FileSet) types.Importer {
	all := packages(t)
	return importer.ForCompiler(fset, "gc", func(path string) (io.ReadCloser, error) {
		if all[path].Export == "" {
			return nil, fmt.Errorf("nothing in the module imports %s", path)
		}
		return os.Open(all[path].Export)
	})
}

// files returns the content of the repository's files with a suffix, by path.
func files(t *testing.T, suffix string) map[string]string {
	t.Helper()
	found, tree := map[string]string{}, os.DirFS(root)
	err := fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, err error) error {
		switch name := filepath.Base(path); {
		case err != nil:
			return err
		case entry.IsDir() && (name == "node_modules" || len(name) > 1 && name[0] == '.'):
			return fs.SkipDir
		case strings.HasSuffix(path, suffix):
			content, err := fs.ReadFile(tree, path)
			found[path] = strings.ReplaceAll(string(content), "\r\n", "\n")
			return err
		}
		return nil
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d files ending in %s: %v", len(found), suffix, err)
	}
	return found
}
