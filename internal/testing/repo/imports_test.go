package repo

import (
	"slices"
	"strings"
	"testing"
)

// levels has every public package, lowest first. See docs/architecture.md.
var levels = [][]string{
	{"poppy/store", "poppy/store/sqlite", "poppy/store/postgres", "poppy/store/storetest", "poppy/poppytest"},
	{"discovery", "session", "session/remotesigner", "signin", "operations"},
	{"poppy"},
	{"mcpclient", "poppy/openapi", "poppy/conversation", "poppy/tasks", "poppy/web", "poppy/web/chromium", "poppy/ucp", "poppy/otelpoppy", "poppy/drafts", "poppy/local"},
	{"poppy/tools"},
}

func level(short string) int {
	return slices.IndexFunc(levels, func(names []string) bool { return slices.Contains(names, short) })
}

func TestImportsPointDown(t *testing.T) {
	all := packages(t)
	for _, p := range all {
		if !p.public() {
			continue
		}
		if level(p.short()) < 0 {
			t.Errorf("%s has no level", p.short())
		}
		for _, dep := range p.Deps {
			if all[dep].public() && level(all[dep].short()) > level(p.short()) {
				t.Errorf("%s depends on %s, which is above it", p.short(), all[dep].short())
			}
		}
	}
}

func TestProgramsUseThePublicAPIOnly(t *testing.T) {
	for _, p := range packages(t) {
		if !strings.HasPrefix(p.short(), "cmd/") && !strings.HasPrefix(p.short(), "examples/") {
			continue
		}
		for _, imported := range p.Imports {
			// The command shares the names of its files with poppy/local. They are no part of the API.
			sharesLayout := strings.HasPrefix(p.short(), "cmd/") && imported == module+"internal/client/statedir"
			if strings.HasPrefix(imported, module+"internal/") && !sharesLayout {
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
	optional := []string{"modernc.org/", "jackc/", "chromedp", "modelcontextprotocol", "kin-openapi", "cobra", "anthropic", "openai", "opentelemetry", "circl"}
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
