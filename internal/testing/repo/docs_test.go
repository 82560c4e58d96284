package repo

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var (
	goBlock       = regexp.MustCompile("(?ms)^ *```go\n(.*?)^ *```")
	anyBlock      = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	pageNames     = regexp.MustCompile(`(?s)<!-- go:(.*?)-->`)
	packageClause = regexp.MustCompile(`(?m)^package \w+$`)
	link          = regexp.MustCompile(`\]\(([^):\s]+)\)`)
	heading       = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor   = regexp.MustCompile(`[^\pL\pN _-]`)
	// A fragment shows some steps, and need not use all that it names. It may declare
	// a name that its page's comment also does, for the other fragments there.
	excusedInAFragment = regexp.MustCompile(`declared and not used|imported .*and not used|missing return|redeclared in this|other declaration of|already declared at`)
)

// A block is a whole file, or a fragment: statements or declarations that may
// use the imports and the names in testdata/fragments.go.txt, and the names that
// its page declares in a comment, which readers do not see: <!-- go: … -->.
func TestTheGoInTheDocsCompiles(t *testing.T) {
	surroundings, err := os.ReadFile("testdata/fragments.go.txt")
	if err != nil {
		t.Fatal(err)
	}
	fset := token.NewFileSet()
	imports, blocks := newImporter(t, fset), 0
	for name, text := range files(t, ".md") {
		for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			blocks++
			code := fmt.Sprintf("//line %s:%d\n%s", name, strings.Count(text[:at[2]], "\n")+1, text[at[2]:at[3]])
			whole := packageClause.MatchString(code)
			forms := []string{code}
			if !whole {
				known := string(surroundings)
				if names := pageNames.FindStringSubmatch(text); names != nil {
					known += names[1]
				}
				forms = []string{known + "\nfunc _() error {\n" + code + "}\n", known + "\n" + code}
			}
			file, err := parseFirst(fset, forms)
			if err != nil {
				t.Error(err)
				continue
			}
			config := types.Config{Importer: imports, Error: func(err error) {
				if whole || !excusedInAFragment.MatchString(err.Error()) {
					t.Error(err)
				}
			}}
			_, _ = config.Check("block", fset, []*ast.File{file}, nil) // Error has had each one.
		}
	}
	if blocks == 0 {
		t.Error("found no Go in the docs")
	}
}

func parseFirst(fset *token.FileSet, forms []string) (_ *ast.File, failures error) {
	for _, form := range forms {
		file, err := parser.ParseFile(fset, "fragments.go.txt", form, 0)
		if err == nil {
			return file, nil
		}
		failures = errors.Join(failures, err)
	}
	return nil, failures
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for name, text := range pages {
		for _, match := range link.FindAllStringSubmatch(anyBlock.ReplaceAllString(text, ""), -1) {
			target, anchor, _ := strings.Cut(match[1], "#")
			target = path.Join(path.Dir(name), target)
			if match[1][0] == '#' {
				target = name
			}
			if _, err := os.Stat(path.Join(root, target)); err != nil || anchor != "" && !hasAnchor(pages[target], anchor) {
				t.Errorf("%s links to %s", name, match[1])
			}
		}
	}
}

func hasAnchor(page, anchor string) bool {
	for _, match := range heading.FindAllStringSubmatch(page, -1) {
		if strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestEachPublicPackageHasAnOverviewAndAnExample(t *testing.T) {
	sources := files(t, ".go")
	for _, p := range packages(t) {
		var overview, example bool
		for name, text := range sources {
			if path.Dir(name) == p.short() {
				overview = overview || strings.Contains(text, "// Package "+p.Name+" ")
				example = example || strings.Contains(text, "\nfunc Example")
			}
		}
		if p.public() && (!overview || !example) {
			t.Errorf("%s: overview %v, example %v", p.short(), overview, example)
		}
	}
}

func TestEveryErrorIsOnThePageOfErrors(t *testing.T) {
	page := files(t, ".md")["docs/errors.md"]
	exportedError := regexp.MustCompile(`: (?:var (Err\w+)|type (\w*Error)) `)
	for _, line := range describeAPI(t) {
		name := exportedError.FindStringSubmatch(line)
		if name == nil || strings.HasPrefix(line, "poppy/poppytest:") {
			continue
		}
		if !regexp.MustCompile(`\b` + name[1] + name[2] + "`").MatchString(page) {
			t.Errorf("docs/errors.md lacks %s", line)
		}
	}
}
