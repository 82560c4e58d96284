package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// A Definition is an extension's tool, for [PluginOptions.Tools]. Its
// calls are checked, confirmed and reported like any other's.
type Definition struct {
	// Name is up to 58 letters, digits, '_' and '-'. A model sees it after "poppy_",
	// which no Company's tool can start with.
	Name string
	// Description reaches a model unmarked, so it must hold none of a Company's words.
	Description string
	// InputSchema is a JSON Schema of type object.
	InputSchema json.RawMessage
	Hints       Hints
	// Extension is required. The tool is offered only in a Session that declares it.
	Extension discovery.Extension
	// Run makes a call whose arguments fit the schema. It sends with ctx, through s.
	// Where the [Policy] has a write wait, the Session holds it, and the User is shown
	// the [poppy.Proposal] that Run then makes. The result is JSON, and counts as the
	// Company's words. A write's error leaves it in doubt, unless it matches
	// [operations.ErrNotPerformed] or is a [*poppy.StatusError] with a 4xx status.
	Run func(ctx context.Context, s *poppy.Session, args json.RawMessage) (json.RawMessage, error)
}

// definitions are an Agent's added tools.
type definitions struct{ tools []*ownTool }

func compileDefinitions(all []Definition) (*definitions, error) {
	taken := map[string]bool{}
	for _, tool := range builtInTools() {
		taken[tool.id] = true
	}
	added := &definitions{}
	for _, d := range all {
		err := d.check()
		if taken[d.Name] || findFinder(ownPrefix+d.Name) != nil {
			err = errors.New("another tool has its Name")
		}
		if err != nil {
			return nil, fmt.Errorf("the tool %q in tools.PluginOptions.Tools: %w", d.Name, err)
		}
		taken[d.Name] = true
		added.tools = append(added.tools, &ownTool{
			id: d.Name, description: d.Description, channel: poppy.Channel(d.Extension.Name),
			hints: d.Hints, schema: slices.Clone(d.InputSchema), needs: d.Extension, run: d.run,
		})
	}
	return added, nil
}

func (d Definition) check() error {
	var top struct{ Type string }
	switch {
	case d.Name == "" || respell(d.Name, "_-") != d.Name || len(ownPrefix+d.Name) > maxName:
		return errors.New("its Name has to be up to 58 letters, digits, '_' and '-'")
	case d.Run == nil || d.Extension.Name == "":
		return errors.New("it needs a Run and an Extension")
	case json.Unmarshal(d.InputSchema, &top) != nil || top.Type != "object":
		return errors.New("its InputSchema has to be a JSON Schema of type object")
	}
	_, err := schema.Compile(d.InputSchema)
	return err
}

func (d Definition) run(ctx context.Context, s *Set, args json.RawMessage) (_ output, err error) {
	defer appcode.Recover("the tool "+d.Name, &err)
	value, err := d.Run(ctx, s.session, args)
	if e, ok := errors.AsType[*poppy.StatusError](err); ok && outcome.Refuses(e.Status) && !errors.Is(err, operations.ErrOutcomeUnknown) {
		return output{}, outcome.NotPerformed(err)
	}
	if err == nil && !json.Valid(value) {
		return output{Value: toJSON(string(value))}, nil
	}
	return output{Value: value}, err
}

// addedTools returns those that a Session is offered.
func addedTools(s *poppy.Session) []*ownTool {
	all := cmp.Or(poppy.PluginState[definitions](s), &definitions{}).tools
	return slices.DeleteFunc(slices.Clone(all), func(t *ownTool) bool { return !s.Declares(t.needs) })
}
