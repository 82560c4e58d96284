package tools

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/poppy"
)

// findTwins returns, for each MCP tool that does what an operation does, that operation.
// It goes by a name that is the same but for its spelling, and then by the summary or the arguments.
func findTwins(entries []*Entry) map[*Entry]*Entry {
	spelling := func(e *Entry) string { return strings.ToLower(strings.ReplaceAll(respell(e.ID, ""), "_", "")) }
	operations := map[string][]*Entry{}
	twins := map[*Entry]*Entry{}
	for _, e := range entries { // Operations come first.
		if e.own {
			continue
		}
		switch alike := operations[spelling(e)]; {
		case e.Channel == poppy.ChannelAPI:
			operations[spelling(e)] = append(alike, e)
		case len(alike) == 1 && spelling(e) != "" && sameAction(alike[0], e):
			twins[e] = alike[0]
		}
	}
	return twins
}

func sameAction(operation, tool *Entry) bool {
	summary := func(e *Entry) string {
		first, _, _ := strings.Cut(e.Description, "\n")
		return strings.ToLower(strings.TrimRight(first, ". "))
	}
	return operation.Hints.ReadOnly == tool.Hints.ReadOnly &&
		(summary(operation) == summary(tool) || slices.Equal(argumentNames(operation), argumentNames(tool)))
}

// argumentNames has the members of a body in its place.
func argumentNames(e *Entry) []string {
	var top, body struct{ Properties map[string]json.RawMessage }
	_ = json.Unmarshal(e.schema(), &top) // It is our own writing.
	if json.Unmarshal(top.Properties["body"], &body) == nil && body.Properties != nil {
		delete(top.Properties, "body")
		maps.Copy(top.Properties, body.Properties)
	}
	return slices.Sorted(maps.Keys(top.Properties))
}
