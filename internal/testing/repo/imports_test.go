package repo

import (
	"path"
	"slices"
	"strings"
	"testing"
)

// layers has every package of the library, lowest first, as docs/architecture.md draws
// them. A name stands for the packages below it too, unless a longer one does.
var layers = [][]string{
	{"internal/wire"},
	{"poppy/store", "poppy/poppytest", "internal/testing/memnet"},
	{"discovery", "session", "signin", "operations", "internal/apidoc"},
	{"internal/lifecycle"},
	{"poppy"},
	{"internal/client"},
	{"mcpclient", "poppy/openapi", "poppy/conversation", "poppy/tasks", "poppy/web", "poppy/ucp", "poppy/otelpoppy", "poppy/drafts", "poppy/local"},
	{"poppy/tools", "poppy/pages"},
	{"internal/client/mcpserver"},
	{"poppy/serve"},
	{"cmd", "examples"},
	{"internal/testing"},
}

// layer returns -1 for a package that has none. A new one below poppy has to be listed.
func layer(short string) int {
	for name := short; name != "." && (name != "poppy" || name == short); name = path.Dir(name) {
		if i := slices.IndexFunc(layers, func(names []string) bool { return slices.Contains(names, name) }); i >= 0 {
			return i
		}
	}
	return -1
}

func TestImports_PointDown(t *testing.T) {
	for name, p := range packages(t) {
		if !strings.HasPrefix(name, module) {
			continue
		}
		if layer(p.short()) < 0 {
			t.Errorf("%s has no layer", p.short())
		}
		for _, imported := range p.Imports {
			if short, ours := strings.CutPrefix(imported, module); ours && layer(short) > layer(p.short()) {
				t.Errorf("%s imports %s, which is above it", p.short(), short)
			}
		}
	}
}

func TestInternal_FiveFolders(t *testing.T) {
	folders := []string{"apidoc", "client", "lifecycle", "testing", "wire"}
	for name := range packages(t) {
		below, internal := strings.CutPrefix(name, module+"internal/")
		folder, _, _ := strings.Cut(below, "/")
		if internal && !slices.Contains(folders, folder) {
			t.Errorf("internal/%s belongs in one of %v", below, folders)
		}
	}
}

func TestProgramsUseThePublicAPIOnly(t *testing.T) {
	for _, p := range packages(t) {
		if !strings.HasPrefix(p.short(), "cmd/") && !strings.HasPrefix(p.short(), "examples/") {
			continue
		}
		for _, imported := range p.Imports {
			// The command shares the names of its files with poppy/local, and its MCP tools with poppy/serve. They are no part of the API.
			shared := strings.HasPrefix(p.short(), "cmd/") && (imported == module+"internal/client/statedir" || imported == module+"internal/client/mcpserver")
			if strings.HasPrefix(imported, module+"internal/") && !shared {
				t.Errorf("%s imports %s", p.short(), imported)
			}
		}
	}
}

func TestTheTestCompanySharesNoCodeWithTheClient(t *testing.T) {
	for _, dep := range packages(t)[module+"poppy/poppytest"].Deps {
		if strings.HasPrefix(dep, module) && dep != module+"internal/testing/memnet" && !strings.HasPrefix(dep, module+"poppy/poppytest/") {
			t.Errorf("poppytest depends on %s", dep)
		}
	}
}

func TestPoppyCompilesInNothingOptional(t *testing.T) {
	deps := packages(t)[module+"poppy"].Deps
	if !slices.Contains(deps, "github.com/hashicorp/go-retryablehttp") {
		t.Fatalf("these are not poppy's dependencies: %v", deps)
	}
	optional := []string{"modernc.org/", "jackc/", "chromedp", "modelcontextprotocol", "kin-openapi", "cobra", "anthropic", "openai", "opentelemetry", "circl", "goldmark", "html/template"}
	for _, dep := range deps {
		if slices.ContainsFunc(optional, func(part string) bool { return strings.Contains(dep, part) }) {
			t.Errorf("poppy depends on %s", dep)
		}
	}
}

func TestNoLibraryPackageDependsOnTheDrafts(t *testing.T) {
	for _, p := range packages(t) {
		if p.public() && slices.Contains(p.Deps, module+"poppy/drafts") {
			t.Errorf("%s depends on poppy/drafts, so deleting that would break it", p.short())
		}
	}
}
