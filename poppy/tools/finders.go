package tools

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// A finder is one of the tools that stand for a whole catalog.
type finder struct {
	name, description string
	hints             Hints
	// properties are the members of the schema's "properties", as JSON text.
	properties string
	required   []string
	run        func(ctx context.Context, s *Set, args finderArguments) (output, error)

	compile       sync.Once
	atOne, atMany *schema.Validator
}

type finderArguments struct {
	Domain    string          `json:"domain"`
	Query     string          `json:"query"`
	Limit     int             `json:"limit"`
	Name      string          `json:"name"`
	Offset    int             `json:"offset"`
	Arguments json.RawMessage `json:"arguments"`
}

const (
	searchName   = ownPrefix + "search_tools"
	describeName = ownPrefix + "describe_tool"
	callName     = ownPrefix + "call_tool"
	callReadName = ownPrefix + "call_readonly_tool"

	callProperties = `"name":{"type":"string"},"arguments":{"type":"object","additionalProperties":true}`

	maxSummary  = 160
	maxOverview = 600
)

var finders = []*finder{{
	name: searchName, hints: reads, run: searchTools,
	description: "Find a company's tools by keywords, such as \"cancel order\", best first, with their arguments. An empty query gives an overview.",
	properties:  `"query":{"type":"string"},"limit":{"type":"integer","minimum":1,"maximum":50}`, required: []string{"query"},
}, {
	name: describeName, hints: reads, run: describeTool,
	description: "Get a tool's whole description and its input schema. Use it where a search does not say enough, or a description is cut.",
	properties:  `"name":{"type":"string"},"offset":{"type":"integer","minimum":0}`, required: []string{"name"},
}, {
	name: callName, hints: final, run: callTool,
	description: "Call a tool that " + searchName + " found, with arguments that fit its input schema.",
	properties:  callProperties, required: []string{"name"},
}}

func findFinder(name string) *finder {
	if name == callReadName {
		return readFinder
	}
	if i := slices.IndexFunc(finders, func(f *finder) bool { return f.name == name }); i >= 0 {
		return finders[i]
	}
	return nil
}

func objectSchema(properties string, required ...string) json.RawMessage {
	text := `{"type":"object","properties":{` + properties + `},"additionalProperties":false`
	if len(required) > 0 {
		text += `,"required":` + string(toJSON(required))
	}
	return json.RawMessage(text + "}")
}

func (f *finder) tool(s *Set) Tool {
	return Tool{Name: f.name, Description: f.description, InputSchema: f.schema(""), Hints: f.hints, call: s.Call}
}

func (s *Set) finderTools(c *Catalog) []Tool {
	var tools []Tool
	for _, f := range finders {
		tools = append(tools, f.tool(s))
	}
	tools[0].Description += fmt.Sprintf(" This company has %d tools. It says:\n%s", c.size(), quote(c.company, s.overview(c), maxOverview))
	return tools
}

// overview says what a Company's tools are about, so that a model knows what to search for.
func (s *Set) overview(c *Catalog) string {
	company := s.session.Company()
	lines := []string{plaintext.Shorten(company.Name, 60)}
	if len(c.api.topics) > 0 {
		lines = append(lines, "Topics: "+strings.Join(c.api.topics, ", "))
	}
	for _, api := range company.APIs[:min(len(company.APIs), 5)] {
		lines = append(lines, plaintext.Shorten(plaintext.Line(api.Description), maxSummary))
	}
	return strings.TrimSpace(strings.Join(lines, "\n"))
}

// schema has domain among its properties, if that is not empty.
func (f *finder) schema(domain string) json.RawMessage {
	if domain == "" {
		return objectSchema(f.properties, f.required...)
	}
	return objectSchema(`"domain":`+domain+","+f.properties, append([]string{"domain"}, f.required...)...)
}

// read decodes a finder's arguments. Only a [Companies] takes a domain.
func (f *finder) read(args json.RawMessage, takesDomain bool) (given finderArguments, err error) {
	f.compile.Do(func() {
		// These are our own writing.
		f.atOne, _ = schema.Compile(f.schema(""))
		f.atMany, _ = schema.Compile(f.schema(`{"type":"string"}`))
	})
	validator := f.atOne
	if takesDomain {
		validator = f.atMany
	}
	var asWritten struct{ Arguments json.RawMessage }
	_ = json.Unmarshal(args, &asWritten) // It is one object.
	args, unknown := mendArguments(validator, args)
	if unknown != nil {
		return given, ownArgumentError{unknown}
	}
	if err := json.Unmarshal(args, &given); err != nil {
		return given, badArgument("", "do not fit the schema of "+f.name+": "+plaintext.Quote(strings.TrimPrefix(err.Error(), "json: ")))
	}
	if given.Name == "" && slices.Contains(f.required, "name") {
		return given, badArgument("/name", "is required")
	}
	given.Arguments = asWritten.Arguments
	return given, nil
}

func (f *finder) call(ctx context.Context, s *Set, args json.RawMessage, takesDomain bool) (output, error) {
	given, err := f.read(args, takesDomain)
	if err != nil {
		return output{}, outcome.NotPerformed(err)
	}
	return f.run(ctx, s, given)
}

func callTool(ctx context.Context, s *Set, args finderArguments) (output, error) {
	inner, err := checkArguments(args.Arguments, s.opts.MaxArgumentBytes)
	if err != nil {
		return output{}, err
	}
	return s.call(ctx, args.Name, inner)
}
