package repo

import (
	"path"
	"regexp"
	"strings"
	"testing"
)

const maxManualWords = 25_000

// Words are counted as by wc -w. The conformance table is looked up, and not read.
func TestManual_Length(t *testing.T) {
	words := 0
	for name, text := range files(t, ".md") {
		if strings.HasPrefix(name, "docs/") && name != "docs/conformance.md" {
			words += len(strings.Fields(text))
		}
	}
	if words == 0 || words > maxManualWords {
		t.Errorf("docs/ has %d words, and may have %d. Reference detail belongs in doc comments", words, maxManualWords)
	}
}

func TestManual_IndexHasEveryPage(t *testing.T) {
	pages := files(t, ".md")
	for name := range pages {
		if path.Dir(name) == "docs" && name != "docs/README.md" && !strings.Contains(pages["docs/README.md"], "]("+path.Base(name)+")") {
			t.Errorf("docs/README.md does not link to %s", name)
		}
	}
}

func TestManual_CodeNamesOnlyItsPages(t *testing.T) {
	pages, mention := files(t, ".md"), regexp.MustCompile(`\bdocs/[\w-]+\.md`)
	for name, source := range files(t, ".go") {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		for _, page := range mention.FindAllString(source, -1) {
			if pages[page] == "" {
				t.Errorf("%s names %s, which does not exist", name, page)
			}
		}
	}
}
