package tasks

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

var (
	base       = &url.URL{Scheme: "https", Host: "api.shop.example", Path: "/poppy/tasks", RawQuery: "shop=7"}
	someDigest = "sha256:" + strings.Repeat("ab", 32)
)

func entry(name, kind, url string) string {
	return fmt.Sprintf(`{"name":%q,"description":"d","type":%q,"url":%q,"digest":%q,"later":1}`, name, kind, url, someDigest)
}

func withIndex(schema string, entries ...string) string {
	return `{"excluded_tasks":[{"task":"t"}],"skill_index":{` + schema + `"later":1,"skills":[` + strings.Join(entries, ",") + `]}}`
}

const knownSchema = `"$schema":"` + indexSchema + `",`

func parse(t *testing.T, body string) *Coverage {
	t.Helper()
	c, err := parseCoverage([]byte(body), base)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestSkillURLsResolveAgainstTheEndpoint(t *testing.T) {
	for reference, want := range map[string]string{
		"skills/a/SKILL.md":     "https://api.shop.example/poppy/skills/a/SKILL.md",
		"../a.zip?v=2":          "https://api.shop.example/a.zip?v=2",
		"/s/a.zip":              "https://api.shop.example/s/a.zip",
		"//cdn.example/a":       "https://cdn.example/a",
		"https://cdn.example/a": "https://cdn.example/a",
	} {
		if got := parse(t, withIndex(knownSchema, entry("a", "archive", reference))).Skills; len(got) != 1 || got[0].URL != want {
			t.Errorf("%s: got %+v", reference, got)
		}
	}
}

func TestABadSkillEntryCostsOnlyItself(t *testing.T) {
	for _, bad := range []string{
		entry("b", "wasm", "b"), entry("", "archive", "b"), entry("a", "archive", "b"), entry("b", "archive", ""),
		entry("b", "archive", "http://cdn.example/b"), entry("b", "archive", "file:///b"), entry("b", "archive", "%zz"),
		strings.Replace(entry("b", "archive", "b"), "sha256", "md5", 1), `{"name":7}`, `null`,
	} {
		c := parse(t, withIndex(knownSchema, entry("a", "skill-md", "a"), bad, entry("c", "archive", "c")))
		if len(c.Skills) != 2 || c.Skills[0].Type != TypeSkillMD || len(c.Skipped) != 1 || !strings.HasPrefix(c.Skipped[0], "skill 2") {
			t.Errorf("%s: got %+v", bad, c)
		}
	}
}

func TestAnIndexOfUnknownSchemaIsIgnoredAndTheRestKept(t *testing.T) {
	for _, schema := range []string{``, `"$schema":"https://schemas.agentskills.io/discovery/0.3.0/schema.json",`, `"$schema":2,`} {
		if c := parse(t, withIndex(schema, entry("a", "archive", "a"))); c.Skills != nil || len(c.Excluded) != 1 || len(c.Skipped) != 1 {
			t.Errorf("%s: got %+v", schema, c)
		}
	}
}

const uneven = "\ufeff" + `{"excluded_tasks":[{"task":"a\u001b","alternative":"call us"},{},7,{"task":"b"}],"skill_index":null,"feedback":{"endpoint":"http://shop.example/f"}}`

func TestEachMemberIsReadOnItsOwn(t *testing.T) {
	c := parse(t, uneven)
	if !slices.Equal(c.Excluded, []ExcludedTask{{Task: "a\x1b"}, {Task: "b"}}) || c.TakesFeedback || len(c.Skipped) != 4 {
		t.Errorf("got %+v", c)
	}
	if c := parse(t, `{"excluded_tasks":[`+strings.Repeat("0,", 999)+`0]}`); len(c.Skipped) != maxSkipped+1 {
		t.Errorf("%d notes", len(c.Skipped))
	}
}

func FuzzParseCoverage(f *testing.F) {
	f.Add(uneven)
	f.Add(withIndex(knownSchema, entry("a", "archive", "../a")))
	f.Fuzz(func(t *testing.T, body string) {
		c, err := parseCoverage([]byte(body), base)
		if err != nil {
			return
		}
		for _, skill := range c.Skills {
			if !strings.HasPrefix(skill.URL, "https://") || !digestForm.MatchString(skill.Digest) {
				t.Errorf("kept %+v", skill)
			}
		}
		for _, note := range c.Skipped {
			if note != plaintext.Block(note) {
				t.Errorf("the note %q is not plain", note)
			}
		}
	})
}
