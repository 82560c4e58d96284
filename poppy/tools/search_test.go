package tools_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// describe has the Company serve another OpenAPI description.
func (w *fixture) describe(text []byte) {
	w.Company.Handle("GET api.shop.example/v1/openapi.json", http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) { _, _ = rw.Write(text) }))
}

func (w *fixture) search(set *tools.Set, query string) (names []string) {
	w.Helper()
	var found struct{ Tools []struct{ Name string } }
	if err := json.Unmarshal(w.succeed(set, "poppy_search_tools", fmt.Sprintf(`{"query":%q}`, query)).Value, &found); err != nil {
		w.Fatal(err)
	}
	for _, tool := range found.Tools {
		names = append(names, tool.Name)
	}
	return names
}

// tokens counts a token for every two bytes of the tools as a vendor is sent them,
// and of the instructions. Tokenizers give English and JSON three to four bytes each.
func tokens(offered []tools.Tool) int {
	size := len(tools.Instructions())
	for _, tool := range offered {
		size += len(fmt.Sprintf(`{"name":%q,"description":%q,"input_schema":%s},`, tool.Name, tool.Description, tool.InputSchema))
	}
	return size / 2
}

func TestAThousandOperationsCostUnderTwoThousandTokens(t *testing.T) {
	w := newFixture(t, nil)
	paths := map[string]any{"/products": map[string]any{"get": map[string]any{
		"operationId": "searchProducts", "summary": "Search the products", "parameters": []any{map[string]any{"name": "q", "in": "query"}},
	}}}
	for i := range 999 {
		paths[fmt.Sprintf("/things%d/{id}", i)] = map[string]any{"get": map[string]any{
			"operationId": fmt.Sprint("getThing", i), "description": strings.Repeat("Reads a thing. ", 50), "tags": []string{fmt.Sprint(i, strings.Repeat(" topic", 20))},
			"parameters": []any{map[string]any{"name": "id", "in": "path", "required": true}},
		}}
	}
	text, _ := json.Marshal(map[string]any{"openapi": "3.1.0", "servers": []any{map[string]any{"url": w.Company.APIURL("")}}, "paths": paths})
	w.describe(text)
	set := w.open(nil, nil)
	offered := w.tools(set)
	checkForVendors(t, offered)
	t.Logf("%d tokens", tokens(offered))
	if entries := len(w.catalog(set).Entries); len(offered) != 3 || tokens(offered) >= 2000 || entries < 1000 {
		t.Errorf("%d tools for %d entries, at %d tokens", len(offered), entries, tokens(offered))
	}

	if found := w.search(set, "find a product"); found[0] != "searchProducts" {
		t.Errorf("found %v", found)
	}
	w.contains(offered[1].Call(t.Context(), []byte(`{"name":"searchProducts"}`)).Text, `"input_schema":{"type":"object","properties":{"q"`)
	w.contains(offered[2].Call(t.Context(), []byte(`{"name":"searchProducts","arguments":{"q":"copper"}}`)).Text, "Copper kettle")
	w.contains(offered[2].Call(t.Context(), []byte(`{"name":"searchProducts","arguments":"{\"q\":\"glass\"}"}`)).Text, "Glass teapot")
	w.contains(w.succeed(set, "poppy_search_tools", `{"query":"zeppelin"}`).Text, "Nothing matches", "poppy_send_message")
}

func TestAFewOutsizeSchemasAreSearchedToo(t *testing.T) {
	w := newFixture(t, nil)
	properties := map[string]any{}
	for i := range 500 {
		properties[fmt.Sprint("field", i)] = map[string]any{"type": "string", "description": strings.Repeat("Words. ", 10)}
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		w.route(poppytest.Route{Method: "POST", Path: "/" + name, Name: name, OpenAPI: map[string]any{"requestBody": map[string]any{
			"content": map[string]any{"application/json": map[string]any{"schema": map[string]any{"properties": properties}}},
		}}}, "")
	}
	set := w.open(nil, nil)
	if offered, r := w.tools(set), w.succeed(set, "poppy_describe_tool", `{"name":"a"}`); len(offered) != 3 || strings.Contains(r.Text, "were cut") {
		t.Errorf("%d tools, and a description of %d bytes", len(offered), len(r.Text))
	}
}

func readFile(t *testing.T, parts ...string) []byte {
	data, err := os.ReadFile(filepath.Join(parts...))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func apiOnly() *poppytest.Options {
	return &poppytest.Options{MCP: poppytest.MCPOptions{Off: true}, Conversations: poppytest.ConversationOptions{Off: true}, Tasks: poppytest.TasksOptions{Off: true}}
}

// survey holds every tool of a description to the vendors' rules, and counts them.
func (w *fixture) survey(text []byte) (set *tools.Set, usable, skipped int) {
	w.describe(text)
	set = w.open(nil, &tools.Options{MaxTools: 1 << 20})
	offered := w.tools(set)
	checkForVendors(w, offered)
	c := w.catalog(set)
	for i, e := range c.Entries {
		var plain, shown struct{ Properties map[string]json.RawMessage }
		if json.Unmarshal(e.InputSchema(), &plain) != nil || json.Unmarshal(offered[i].InputSchema, &shown) != nil || len(plain.Properties) != len(shown.Properties) {
			w.Errorf("%s lost arguments: %s", e.Name, offered[i].InputSchema)
		}
		if e.Channel == poppy.ChannelAPI {
			usable++
		}
	}
	for _, s := range c.Skipped {
		if s.Name == "" || s.Reason == "" {
			w.Errorf("skipped with no reason: %+v", s)
		}
	}
	return set, usable, len(c.Skipped)
}

func TestEveryExampleDescriptionGivesToolsOrReasons(t *testing.T) {
	root := filepath.Join(testenv.NodeModules(t), "@readme", "oas-examples")
	shared := newFixture(t, apiOnly())
	var files, usable, skipped int
	for _, pattern := range []string{"3.[01]/*/*.json", "3.[01]/*/*.yaml", "3.[01]/*/*/*.json", "3.[01]/*/*/*.yaml"} {
		found, _ := filepath.Glob(filepath.Join(root, pattern))
		for _, file := range found {
			name, _ := filepath.Rel(root, file)
			t.Run(name, func(t *testing.T) {
				w := &fixture{agenttest.Fixture{T: t, Company: shared.Company, Store: shared.Store}}
				// Several are served over plain HTTP, which is no fault of their operations.
				_, u, s := w.survey([]byte(strings.ReplaceAll(string(readFile(t, file)), "http://", "https://")))
				files, usable, skipped = files+1, usable+u, skipped+s
			})
		}
	}
	t.Logf("%d files give %d tools and %d reasons", files, usable, skipped)
	if files < 100 || usable*100 < (usable+skipped)*97 {
		t.Error("that is too few")
	}
}

func TestGitHubsDescriptionGivesToolsThatASearchFinds(t *testing.T) {
	w := newFixture(t, apiOnly())
	set, usable, skipped := w.survey(readFile(t, testenv.NodeModules(t), "@octokit", "openapi", "generated", "api.github.com.json"))
	t.Logf("%d tools and %d reasons", usable, skipped)
	if usable < 1000 || usable*100 < (usable+skipped)*97 {
		t.Error("that is too few")
	}

	if found := w.search(set, "issue comment"); strings.Contains(found[0], "delete") {
		t.Errorf("a deletion that was not asked for comes first: %v", found)
	}
	for query, want := range map[string]string{
		"create an issue": "issues_create", "merge pull request": "pulls_merge", "delete a repository": "repos_delete",
		"list my gists": "gists_list", "star a repo": "activity_star-repo-for-authenticated-user", "add a comment to an issue": "issues_create-comment",
		"latest release": "repos_get-latest-release", "rename branch": "repos_rename-branch", "cancel workflow run": "actions_cancel-workflow-run",
		"follow user": "users_follow", "search code": "search_code", "remove collaborator from repository": "repos_remove-collaborator",
		"edit a milestone": "issues_update-milestone", "fork repository": "repos_create-fork", "rate limits": "rate-limit_get",
		"repos/get": "repos_get",
	} {
		found := w.search(set, query)
		t.Logf("%q: place %d", query, slices.Index(found, want)+1)
		if !slices.Contains(found[:min(len(found), 5)], want) {
			t.Errorf("%q finds %v, and %s should be in the first five", query, found, want)
		}
	}
}
