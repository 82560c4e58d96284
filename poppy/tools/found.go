package tools

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

const (
	defaultFound, maxFound = 8, 50
	maxSignature           = 300
)

// A foundTool is an entry as a search gives it.
type foundTool struct {
	Name     string `json:"name"`
	Summary  string `json:"summary"`
	ReadOnly bool   `json:"read_only"`
	// Arguments is left out of an overview.
	Arguments string `json:"arguments,omitempty"`
}

func summarize(entries []*Entry) []foundTool {
	found := make([]foundTool, len(entries))
	for i, e := range entries {
		summary := plaintext.Shorten(plaintext.Line(plaintext.Shorten(e.Description, maxIndexedText)), maxSummary)
		found[i] = foundTool{Name: e.Name, Summary: summary, ReadOnly: e.onlyReads()}
	}
	return found
}

func withSignatures(entries []*Entry) []foundTool {
	found := summarize(entries)
	for i, e := range entries {
		shown := e.shownSchema()
		found[i].Arguments = schema.Signature(shown.text, shown.ownNames, maxSignature)
	}
	return found
}

func searchTools(ctx context.Context, s *Set, args finderArguments) (output, error) {
	c, err := s.wholeCatalog(ctx)
	if err != nil {
		return output{}, err
	}
	var answer struct {
		About string      `json:"about,omitempty"`
		Tools []foundTool `json:"tools"`
	}
	var note string
	x, limit := c.index(), min(max(args.Limit, 0), maxFound)
	found := x.search(args.Query, cmp.Or(limit, defaultFound))
	switch {
	case len(found) > 0:
		answer.Tools, note = withSignatures(found), "The best matches."
	case strings.TrimSpace(args.Query) != "":
		found = generalTools(x.all())
		found = found[:min(len(found), cmp.Or(limit, maxGeneral), maxGeneral)]
		answer.About, answer.Tools = s.overview(c), withSignatures(found)
		note = "Nothing matches those words. Search for an action, such as \"find product\", or with an empty query. These tools take any subject."
	default:
		// Ours come first, as they are the ways to learn more.
		found = x.all()
		slices.SortStableFunc(found, func(a, b *Entry) int { return cmp.Compare(rank(a), rank(b)) })
		found = found[:min(len(found), cmp.Or(limit, maxFound))]
		answer.About, answer.Tools = s.overview(c), summarize(found)
		note = fmt.Sprintf("Here are %d of the company's %d tools. Search for a name to get its arguments.", len(found), x.size())
	}
	if slices.ContainsFunc(c.Skipped, func(s Skipped) bool { return s.Err != nil }) {
		note += " Some of its tools cannot be listed now."
	}
	return output{Value: toJSON(answer), Note: note + howToCall(found, args.Domain != "")}, nil
}

// howToCall names the tool that calls each of found.
func howToCall(found []*Entry, readToolListed bool) string {
	text := ` In arguments, "?" is optional and "…" needs ` + describeName + "."
	if readToolListed {
		text += " Call a read_only one with " + callReadName + ", and any other with " + callName + "."
	}
	for _, e := range found {
		if e.note != "" {
			text += "\n" + e.Name + ": " + e.note
		}
		if e.sometimesReads && readToolListed {
			text += " Make its reads with " + callReadName + "."
		}
	}
	return text
}

func rank(e *Entry) int {
	if e.own {
		return 0
	}
	return 1
}

const maxGeneral = 4

// generalTools returns those that search or ask in plain words, and the one that reads a page.
func generalTools(entries []*Entry) (general []*Entry) {
	for _, word := range words("search ask message page") {
		var named []*Entry
		for _, e := range entries {
			if slices.Contains(nameWords(e), word) && (e.own || word == "search" && e.Hints.ReadOnly) {
				named = append(named, e)
			}
		}
		general = append(general, named[:min(len(named), 2)]...)
	}
	return general
}
