package tools_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestDescribe_OfferedOnlyAfterACut(t *testing.T) {
	w := newFixture(t, nil)
	describes := func(tool tools.Tool) bool { return tool.Name == "poppy_describe_tool" }
	if slices.ContainsFunc(w.tools(w.open(nil, nil)), describes) {
		t.Error("it is offered with nothing cut")
	}
	w = newFixture(t, nil)
	w.mcpTool(mcp.Tool{Name: "wordy", Description: strings.Repeat("<", 200)}, "")
	offered := w.tools(w.open(nil, nil))
	checkForVendors(t, offered)
	if !slices.ContainsFunc(offered, describes) {
		t.Fatal("it is not offered")
	}
	w.contains(offered[slices.IndexFunc(offered, func(tool tools.Tool) bool { return tool.Name == "wordy" })].Description, "Read all of it with poppy_describe_tool")
	if n := len(w.tools(w.open(nil, &tools.Options{MaxTools: len(offered) - 1}))); n != 3 {
		t.Errorf("%d tools, where it would pass MaxTools", n)
	}
}

func TestDescribe_PagesAnyLength(t *testing.T) {
	var long strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&long, "<é\"%d\n", i)
	}
	w := newFixture(t, nil)
	w.mcpTool(mcp.Tool{Name: "wordy", Description: long.String()}, "")
	w.route(poppytest.Route{Method: "GET", Path: "/wordy", Name: "wordyAPI", OpenAPI: map[string]any{"description": long.String()}}, "")
	page, next := regexp.MustCompile(`(?s)from="shop.example">\n(.*)\n</company`), regexp.MustCompile(`call again with offset (\d+)`)
	for _, limit := range []int{0, 1500} {
		set := w.open(nil, &tools.Options{MaxResultBytes: limit})
		for _, name := range []string{"wordy", "wordyAPI"} {
			text := w.succeed(set, "poppy_describe_tool", `{"name":"`+name+`"}`).Text
			w.contains(text, "input_schema")
			read := field(t, []byte(page.FindStringSubmatch(text)[1]), "description")
			for next.MatchString(text) {
				text = w.succeed(set, "poppy_describe_tool", `{"name":"`+name+`","offset":`+next.FindStringSubmatch(text)[1]+`}`).Text
				read += strings.ReplaceAll(page.FindStringSubmatch(text)[1], `\u003c`, "<")
			}
			if !strings.HasSuffix(read, strings.TrimSpace(long.String())) {
				t.Errorf("%s, with the limit %d: read %d bytes of %d", name, limit, len(read), long.Len())
			}
		}
	}
}
