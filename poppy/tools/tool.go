package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/poppy/openapi"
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
	catalog, err := s.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	if len(catalog.Entries) > s.opts.MaxTools {
		return s.finderTools(catalog), nil
	}
	tools, size := make([]Tool, 0, len(catalog.Entries)), 0
	var anyCut bool
	for _, e := range catalog.Entries {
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

// A shownSchema is an entry's schema as a model gets it.
type shownSchema struct {
	text json.RawMessage
	// ownNames are the Company's names for the arguments that were respelled.
	ownNames map[string]string
}

func (e *Entry) shownSchema() shownSchema {
	e.once.Do(func() { e.shown = showSchema(e.schema(), schema.MaxBytes) })
	return e.shown
}

func showSchema(text json.RawMessage, limit int) shownSchema {
	var top struct{ Properties map[string]json.RawMessage }
	_ = json.Unmarshal(text, &top) // It is our own writing.
	cleaned := make(map[string]string, len(top.Properties))
	for name := range top.Properties {
		cleaned[inSchema(name)] = name
	}

	shown := shownSchema{ownNames: map[string]string{}}
	var err error
	shown.text, err = schema.ForModel(mapStrings(text, true, inSchema), limit, func(name string) string {
		own := cleaned[name]
		alias := identifier(cmp.Or(respell(own, "_"), "argument"))
		if alias == own && len(own) <= maxName {
			return own
		}
		if _, taken := shown.ownNames[alias]; taken || top.Properties[alias] != nil || len(alias) > maxName {
			alias = withSuffix(alias, own)
		}
		shown.ownNames[alias] = own
		return alias
	})
	if err != nil { // Two names differ only in what is invisible.
		return shownSchema{text: json.RawMessage(`{"type":"object","properties":{}}`)}
	}
	return shown
}

// withOwnNames gives respelled arguments their own names back.
func (e *Entry) withOwnNames(args json.RawMessage) (json.RawMessage, error) {
	ownNames := e.shownSchema().ownNames
	if len(ownNames) == 0 {
		return args, nil
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(args, &members); err != nil {
		return nil, err
	}
	for alias, own := range ownNames {
		value, given := members[alias]
		if !given {
			continue
		}
		if members[own] != nil {
			return nil, &ArgumentError{Problems: []openapi.Problem{{Path: "/" + alias, Message: "is also given as " + plaintext.Quote(own)}}}
		}
		members[own] = value
		delete(members, alias)
	}
	return toJSON(members), nil
}
