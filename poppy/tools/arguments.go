package tools

import (
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/poppy/openapi"
)

// request prepares a call, and returns it with the arguments that it has.
func (e *Entry) request(ctx context.Context, in *Catalog, args json.RawMessage) (json.RawMessage, *request, error) {
	args, err := e.asMeant(args)
	if err != nil {
		return nil, nil, err
	}
	req, err := e.prepare(ctx, in, args)
	if err != nil || e.writtenSchema == nil {
		return args, req, err
	}
	send := req.send
	req.send = func(ctx context.Context) (output, error) {
		out, err := send(ctx)
		if refusal, ok := ofThisCall[*CompanyError](err); ok {
			refusal.knownNames = e.knownIfMisnamed(args)
		}
		return out, err
	}
	return args, req, nil
}

// asMeant returns a model's arguments as the tool's own schema has them. It runs before
// the policy and any confirmation, so that those see what is sent.
func (e *Entry) asMeant(args json.RawMessage) (json.RawMessage, error) {
	args, err := e.withOwnNames(args)
	if err != nil {
		return nil, err
	}
	e.compile.Do(func() {
		written := e.writtenSchema
		if written == nil {
			written = e.schema()
		}
		e.validator, _ = schema.CompileLoosely(written) // Without it, arguments go on as they are.
		e.weigh(e.validator)
	})
	args, unknown := mendArguments(e.validator, args, e.shownSchema().clean, inSchema, visible)
	// The other channels check all of a call. An MCP server does that itself, but need not say what it knows.
	if e.writtenSchema != nil && unknown != nil {
		return nil, unknown
	}
	return args, nil
}

// mendArguments is [schema.Validator.Mend] for JSON text, which it keeps if there is nothing
// to mend. It also reports the names that the schema refuses, if any.
func mendArguments(v *schema.Validator, args json.RawMessage, cleaners ...func(string) string) (json.RawMessage, *ArgumentError) {
	var given any
	_ = strictjson.Unmarshal(args, &given) // [checkArguments] has read them.
	if v == nil || given == nil || !schema.Ordinary(given) {
		return args, nil
	}
	meant := v.Mend(given, cleaners...)
	if !reflect.DeepEqual(meant, given) {
		args = toJSON(meant)
	}
	var unknown []openapi.Problem
	for _, p := range v.Check(meant) {
		if p.UnknownName {
			unknown = append(unknown, asProblem(p))
		}
	}
	if unknown == nil {
		return args, nil
	}
	return args, &ArgumentError{Problems: unknown}
}

func asProblem(p schema.Problem) openapi.Problem {
	return openapi.Problem{Path: strings.Join(append([]string{""}, p.Path...), "/"), Message: p.Message}
}

// knownIfMisnamed returns the arguments that a tool declares, if args has some other.
func (e *Entry) knownIfMisnamed(args json.RawMessage) (declared []string) {
	var top struct{ Properties map[string]json.RawMessage }
	var given map[string]json.RawMessage
	if json.Unmarshal(e.schema(), &top) != nil || json.Unmarshal(args, &given) != nil {
		return nil
	}
	for name := range given {
		if top.Properties[name] == nil {
			return slices.Sorted(maps.Keys(top.Properties))
		}
	}
	return nil
}
