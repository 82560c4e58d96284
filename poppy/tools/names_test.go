package tools

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/poppy"
)

func FuzzEveryToolGetsANameOfItsOwnThatFindsIt(f *testing.F) {
	f.Add("get,get,a.b,a_b,é,", "get,mcp_get,a/b")
	f.Add("poppy,poppy,_Poppy-x,"+strings.Repeat("x", 70), strings.Repeat("x", 70)+",poppy_read_page")
	valid := regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	f.Fuzz(func(t *testing.T, operations, mcpTools string) {
		var listings [2]listing
		for i, ids := range []string{operations, mcpTools} {
			for id := range strings.SplitSeq(ids, ",") {
				listings[i].entries = append(listings[i].entries, &Entry{ID: id, Channel: []poppy.Channel{poppy.ChannelAPI, poppy.ChannelMCP}[i], schema: func() json.RawMessage { return nil }})
			}
		}
		c := newCatalog(nil, "", []listing{{api: newAPITools(listings[0], func(int64) {})}, listings[1]}).published()
		x := c.index()
		for _, e := range c.Entries[:min(len(c.Entries), 20)] {
			if found, _ := c.Find(e.Name); found != e || !valid.MatchString(e.Name) || strings.HasPrefix(e.Name, ownPrefix) {
				t.Errorf("%q is called %q", e.ID, e.Name)
			}
			if !slices.Contains(x.search(e.Name, len(c.Entries)), e) {
				t.Errorf("a search misses %q", e.Name)
			}
		}
	})
}

func FuzzARespelledArgumentGetsItsOwnNameBack(f *testing.F) {
	f.Add("filter[status]", "filter_status")
	f.Add("<a>", strings.Repeat("é", 70))
	valid := regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)
	f.Fuzz(func(t *testing.T, first, second string) {
		if inSchema(first) == inSchema(second) || !utf8.ValidString(first) || !utf8.ValidString(second) || len(first+second) > 1000 {
			return
		}
		own := map[string]any{first: map[string]int{"minimum": 1}, second: map[string]int{"minimum": 2}}
		e := &Entry{schema: func() json.RawMessage { return toJSON(map[string]any{"type": "object", "properties": own}) }}
		var shown struct {
			Properties map[string]struct{ Minimum int }
		}
		if err := json.Unmarshal(e.shownSchema().text, &shown); err != nil {
			t.Fatal(err)
		}
		given := map[string]int{}
		for name, property := range shown.Properties {
			given[name] = property.Minimum
			if !valid.MatchString(name) {
				t.Errorf("an argument is shown as %q", name)
			}
		}
		args, err := e.withOwnNames(toJSON(given))
		if want := toJSON(map[string]int{first: 1, second: 2}); err != nil || string(args) != string(want) {
			t.Errorf("got %s, want %s: %v", args, want, err)
		}
	})
}
