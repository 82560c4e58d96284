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
func findTwins(entries []*Entry, operations *index) map[*Entry]*Entry {
	twins := map[*Entry]*Entry{}
	for _, e := range entries {
		if e.own || e.Channel == poppy.ChannelAPI || spelling(e) == "" {
			continue
		}
		if alike := operations.bySpelling[spelling(e)]; len(alike) == 1 && sameAction(operations.entries[alike[0]], e) {
			twins[e] = operations.entries[alike[0]]
		}
	}
	return twins
}

func spelling(e *Entry) string {
	return strings.ToLower(strings.ReplaceAll(respell(e.ID, ""), "_", ""))
}

// spellingsOf returns the positions of the entries with each spelling.
func spellingsOf(entries []*Entry) map[string][]int {
	positions := map[string][]int{}
	for i, e := range entries {
		positions[spelling(e)] = append(positions[spelling(e)], i)
	}
	return positions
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
