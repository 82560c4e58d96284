package openapi

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
)

func gitHubFile(tb testing.TB) string {
	return filepath.Join(testenv.NodeModules(tb), "@octokit", "openapi", "generated", "api.github.com.json")
}

func readFile(tb testing.TB, path string) string {
	tb.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

// survey loads a description, and counts the operations whose schemas compile
// and those skipped. It fails for one that is neither.
func survey(t *testing.T, text string) (usable []string, skipped []Skipped) {
	c, err := loadTexts(t, map[string]string{origin + "/openapi": text})
	if err != nil {
		t.Fatal(err)
	}
	for op := range c.Operations() {
		if _, err := op.plan.validator(); err != nil || len(op.InputSchema()) > schema.MaxBytes {
			t.Errorf("%s: %d bytes, %v", op.Name, len(op.InputSchema()), err)
		}
		usable = append(usable, op.Name)
	}
	skipped = slices.Collect(c.Skipped())
	for _, s := range skipped {
		if s.Reason == "" {
			t.Errorf("%s is skipped with no reason", s.Name)
		}
	}
	return usable, skipped
}

// countOperations is a count that owes nothing to our reader.
func countOperations(t *testing.T, text string) (count int) {
	var doc struct {
		Paths map[string]map[string]json.RawMessage
	}
	if err := json.Unmarshal([]byte(text), &doc); err != nil {
		t.Fatal(err)
	}
	for _, item := range doc.Paths {
		for _, method := range strings.Fields("get put post delete options head patch trace") {
			if item[method] != nil {
				count++
			}
		}
	}
	return count
}

func TestEveryExampleGivesOperationsOrReasons(t *testing.T) {
	root := filepath.Join(testenv.NodeModules(t), "@readme", "oas-examples")
	var files []string
	for _, pattern := range []string{"3.[01]/*/*.json", "3.[01]/*/*.yaml", "3.[01]/*/*/*.json", "3.[01]/*/*/*.yaml"} {
		found, _ := filepath.Glob(filepath.Join(root, pattern))
		files = append(files, found...)
	}
	var usableCount, total int
	for _, file := range files {
		name, _ := filepath.Rel(root, file)
		t.Run(name, func(t *testing.T) {
			text := readFile(t, file)
			usable, skipped := survey(t, text)
			if filepath.Ext(file) == ".json" && len(usable)+len(skipped) < countOperations(t, text) {
				t.Errorf("%d usable and %d skipped of %d", len(usable), len(skipped), countOperations(t, text))
			}
			// Several examples are served over plain HTTP, which is no fault of their operations.
			usable, skipped = survey(t, strings.ReplaceAll(text, "http://", "https://"))
			usableCount, total = usableCount+len(usable), total+len(usable)+len(skipped)
			for _, s := range skipped {
				t.Logf("%s: %s", s.Name, s.Reason)
			}
		})
	}
	t.Logf("%d of %d operations in %d files are usable", usableCount, total, len(files))
	if len(files) < 100 || usableCount*100 < total*97 {
		t.Error("that is too few")
	}
}

func TestGitHubsOperationsAreUsable(t *testing.T) {
	text := readFile(t, gitHubFile(t))
	usable, skipped := survey(t, text)
	total := countOperations(t, text)
	t.Logf("%d of %d operations are usable; skipped: %v", len(usable), total, skipped)
	if len(usable)+len(skipped) != total || len(usable)*100 < total*97 {
		t.Error("that is too few")
	}
}

// A schema that compiles could still refuse everything, so GitHub's own example
// bodies are put through. A few of them contradict its schemas.
func TestGitHubsExampleBodiesAreAccepted(t *testing.T) {
	c, err := loadTexts(t, map[string]string{origin: readFile(t, gitHubFile(t))})
	if err != nil {
		t.Fatal(err)
	}
	var accepted, total int
	for op := range c.Operations() {
		doc := op.plan.catalog.doc
		body, _ := doc.Follow(op.plan.endpoint.Operation.Get("requestBody"))
		for _, example := range body.Get("content").Get("application/json").Get("examples").Members() {
			example, _ = doc.Follow(example)
			_, err := c.NewRequest(t.Context(), op.Name, map[string]any{"body": example.Get("value").Value()}, nil)
			refusal, _ := errors.AsType[*ArgumentError](err)
			total++
			if err == nil || refusal != nil && !slices.ContainsFunc(refusal.Problems, func(p Problem) bool { return strings.HasPrefix(p.Path, "/body") }) {
				accepted++
			} else {
				t.Log(err)
			}
		}
	}
	t.Logf("%d of %d are accepted", accepted, total)
	if total < 300 || accepted*100 < total*97 {
		t.Error("that is too few")
	}
}

// BenchmarkGitHub sets all our work on GitHub's description (routes,
// operations and every schema) against encoding/json's decoding alone, in turns.
func BenchmarkGitHub(b *testing.B) {
	text := readFile(b, gitHubFile(b))
	var ours, baseline time.Duration
	for b.Loop() {
		start := time.Now()
		c, err := loadTexts(b, map[string]string{origin: text})
		if err != nil {
			b.Fatal(err)
		}
		for op := range c.Operations() {
			op.InputSchema()
		}
		ours += time.Since(start)

		start = time.Now()
		if err := json.Unmarshal([]byte(text), new(any)); err != nil {
			b.Fatal(err)
		}
		baseline += time.Since(start)
	}
	b.ReportMetric(ours.Seconds()*1000/float64(b.N), "ours-ms")
	b.ReportMetric(baseline.Seconds()*1000/float64(b.N), "encoding/json-ms")
	b.ReportMetric(float64(ours)/float64(baseline), "ratio")
}
