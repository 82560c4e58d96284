package conformance

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

const (
	root   = "../../.."
	levels = `(MUST NOT|MUST|SHOULD NOT|SHOULD)`
)

var (
	// tableRow matches a row of ours, and one of the data's tables.
	tableRow = regexp.MustCompile(`(?m)^\| ([A-Z]+\d+) \| ` + levels + ` \|(.*)$`)
	// listItem matches "- **D1** MUST (3)" and "- **EX1** (MUST, core 3.3)".
	listItem = regexp.MustCompile(`(?m)^- \*\*([A-Z]+\d+)\*\* \(?` + levels + `\b`)
	// exemption matches the reasons for which a row needs no test.
	exemption = regexp.MustCompile(`\*\*(The application's duty|Not met|Does not apply)`)
	citation  = regexp.MustCompile("`(\\w+)\\.(Test\\w+)`")
)

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func page(t *testing.T) string { return read(t, root+"/docs/conformance.md") }

// folders returns those of the repository, by their last element.
func folders(t *testing.T) map[string][]string {
	found := map[string][]string{}
	err := fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || name == "." {
			return err
		}
		if strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules" {
			return fs.SkipDir
		}
		found[path.Base(name)] = append(found[path.Base(name)], name)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestEveryTestThatThePageNamesExists(t *testing.T) {
	folders, declared := folders(t), map[string]bool{}
	for _, cited := range citation.FindAllStringSubmatch(page(t), -1) {
		for _, folder := range folders[cited[1]] {
			for test := range testenv.Tests(t, folder) {
				declared[cited[1]+"."+test] = true
			}
		}
		delete(folders, cited[1])
		if !declared[cited[1]+"."+cited[2]] {
			t.Errorf("there is no %s", cited[0])
		}
	}
	if len(declared) == 0 {
		t.Error("the page names no test")
	}
}

func TestEveryMisbehaviourThatThePageNamesExists(t *testing.T) {
	lists := regexp.MustCompile(`Hostile: ([^.|]+)`).FindAllStringSubmatch(page(t), -1)
	if len(lists) == 0 {
		t.Error("the page names no misbehaviour")
	}
	for _, list := range lists {
		for name := range strings.SplitSeq(list[1], ",") {
			name = strings.Trim(name, " `")
			if !slices.ContainsFunc(poppytest.Misbehaviours(), func(m poppytest.Misbehaviour) bool { return m.Name == name }) {
				t.Errorf("there is no misbehaviour %q", name)
			}
		}
	}
}

func TestEveryRowSaysWhatHoldsIt(t *testing.T) {
	seen := map[string]bool{}
	for _, row := range tableRow.FindAllStringSubmatch(page(t), -1) {
		id, rest := row[1], row[3]
		if seen[id] {
			t.Errorf("%s has two rows", id)
		}
		seen[id] = true
		if strings.Count(rest, "|") != 3 {
			t.Errorf("%s lacks its section, its rule or what holds it", id)
		}
		if !citation.MatchString(rest) && !exemption.MatchString(rest) {
			t.Errorf("%s names no test, and gives no reason", id)
		}
	}
	if len(seen) == 0 {
		t.Error("the page has no rows")
	}
}

func TestTheFirstParagraphCountsTheRows(t *testing.T) {
	var alone, helped, duties, unmet, inapplicable int
	rows := tableRow.FindAllStringSubmatch(page(t), -1)
	for _, row := range rows {
		// A row counts by what its last cell says first: a duty that is followed by a test is still a duty.
		switch held := strings.TrimSpace(strings.Split(row[3], "|")[2]); {
		case strings.Contains(held, "**Not met"):
			unmet++
		case strings.HasPrefix(held, "**Does not apply"):
			inapplicable++
		case strings.HasPrefix(held, "**The application's duty"):
			duties++
		case strings.Contains(held, "**The application's duty"):
			helped++
		default:
			alone++
		}
	}
	want := fmt.Sprintf("Of the %d rows, the SDK holds %d alone and %d with the application's help. %d are the application's duty, and %d are not met, wholly or in part. Rows that do not apply: %d.",
		len(rows), alone, helped, duties, unmet, inapplicable)
	if !strings.Contains(strings.Join(strings.Fields(page(t)), " "), want) {
		t.Errorf("the page should say: %s", want)
	}
}

func TestEveryRequirementHasARowAtItsLevel(t *testing.T) {
	source := read(t, testenv.SharedData(t, "protocol/core.md")) + read(t, testenv.SharedData(t, "protocol/extensions.md"))
	ours := map[string]string{}
	for _, row := range tableRow.FindAllStringSubmatch(page(t), -1) {
		ours[row[1]] = row[2]
	}
	for _, want := range append(listItem.FindAllStringSubmatch(source, -1), tableRow.FindAllStringSubmatch(source, -1)...) {
		if id, level := want[1], want[2]; ours[id] != level {
			t.Errorf("%s is a %s, and the table has %q", id, level, ours[id])
		}
		delete(ours, want[1])
	}
	for id, level := range ours {
		t.Errorf("the table has %s as a %s, which it is not", id, level)
	}
}
