package tools

import (
	"context"
	"encoding/json"
	"slices"
)

const (
	// maxDescription, with our own words, is within the 1,024 characters that some vendors allow.
	maxDescription = 700
	bytesPerTool   = 4 << 10
)

// A Tool is what a model is offered, in no vendor's form.
type Tool struct {
	// Name matches ^[A-Za-z_][A-Za-z0-9_-]{0,63}$.
	Name string
	// Description has the Company's words capped and marked.
	Description string
	// InputSchema is a JSON Schema with a plain object at its top, and no $ref.
	// An argument whose name vendors refuse, such as "filter[status]", is respelled.
	InputSchema json.RawMessage
	Hints       Hints

	call func(ctx context.Context, name string, args json.RawMessage) *Result
}

// Call is [Set.Call], or [Companies.Call], with the tool's name.
func (t Tool) Call(ctx context.Context, args json.RawMessage) *Result {
	return t.call(ctx, t.Name, args)
}

// Tools returns what to offer a model: each entry of the [Catalog], or past
// [Options.MaxTools] three tools that search, describe and call them. The one that
// describes is also offered if a description had to be cut. Ask again for each
// turn, since a sign-in can change the list.
func (s *Set) Tools(ctx context.Context) ([]Tool, error) {
	catalog, err := s.wholeCatalog(ctx)
	if err != nil {
		return nil, err
	}
	if catalog.size() > s.opts.MaxTools {
		return s.finderTools(catalog), nil
	}
	tools, size := make([]Tool, 0, catalog.size()), 0
	var anyCut bool
	for _, e := range catalog.all() {
		tool := Tool{Name: e.Name, Description: e.Description, InputSchema: slices.Clone(e.shownSchema().text), Hints: e.Hints, call: s.Call}
		if !e.own {
			var cut bool
			tool.Description, cut = e.shownDescription(catalog.company)
			anyCut = anyCut || cut
		}
		tools, size = append(tools, tool), size+len(tool.Description)+len(tool.InputSchema)
	}
	if anyCut {
		tools = append(tools, findFinder(describeName).tool(s))
	}
	if len(tools) > max(s.opts.MaxTools, 0) || size/bytesPerTool >= s.opts.MaxTools && size > 0 {
		return s.finderTools(catalog), nil
	}
	return tools, nil
}

// shownDescription returns the description of a Company's tool as a model gets it.
func (e *Entry) shownDescription(company string) (text string, cut bool) {
	const howToRead = "\nThat is cut. Read all of it with " + describeName + "."
	room := maxDescription - len(e.note)
	cut = !fits(visible(e.Description), room)
	text = "The company named this tool, and wrote its schema and this:\n" + quote(company, e.Description, room)
	if cut {
		text += howToRead
	}
	if e.note != "" {
		text += "\n" + e.note
	}
	return text, cut
}
