package schema

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

const maxMessage = 600

// A Validator checks values against one schema. It is safe for concurrent use.
type Validator struct{ schema *jsonschema.Schema }

// A Problem is one way in which a value breaks its schema.
type Problem struct {
	Path    []string
	Message string
}

// Compile prepares a schema that [Set.Arguments] made.
func Compile(text []byte) (*Validator, error) {
	const name = "urn:poppy:arguments"
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // the default one reads files
	if err := compiler.AddResource(name, doc); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(name)
	if err != nil {
		return nil, errors.New(plaintext.Quote(err.Error()))
	}
	return &Validator{compiled}, nil
}

// Check returns all the problems of a decoded JSON value, whose numbers must
// pass [OrdinaryNumber]. No message repeats a string value, which may be secret.
func (v *Validator) Check(value any) []Problem {
	failure, failed := errors.AsType[*jsonschema.ValidationError](v.schema.Validate(value))
	if !failed {
		return nil
	}
	return explain(failure, message.NewPrinter(language.English))
}

func explain(e *jsonschema.ValidationError, printer *message.Printer) []Problem {
	at := e.InstanceLocation
	each := func(names []string, message string) (problems []Problem) {
		for _, name := range names {
			problems = append(problems, Problem{append(slices.Clip(at), name), message})
		}
		return problems
	}
	switch k := e.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.AllOf:
		var problems []Problem
		for _, cause := range e.Causes {
			problems = append(problems, explain(cause, printer)...)
		}
		slices.SortFunc(problems, func(a, b Problem) int {
			return cmp.Or(slices.Compare(a.Path, b.Path), cmp.Compare(a.Message, b.Message))
		})
		return problems
	case *kind.AnyOf:
		return explainChoices(e, printer)
	case *kind.Required:
		return each(k.Missing, "is required")
	case *kind.AdditionalProperties:
		return each(k.Properties, "is not a known name")
	case *kind.FalseSchema, *kind.Not:
		return []Problem{{at, "is not allowed"}}
	case *kind.Pattern:
		return []Problem{{at, "must match the pattern " + plaintext.Quote(k.Want)}}
	}
	return []Problem{{at, plaintext.Shorten(plaintext.Line(e.ErrorKind.LocalizedString(printer)), maxMessage)}}
}

// explainChoices reports on the one choice that has the value's type, if
// there is just one, and otherwise on all.
func explainChoices(e *jsonschema.ValidationError, printer *message.Printer) []Problem {
	choices := slices.DeleteFunc(slices.Clone(e.Causes), func(cause *jsonschema.ValidationError) bool {
		_, wrongType := cause.ErrorKind.(*kind.Type)
		return wrongType && len(cause.InstanceLocation) == len(e.InstanceLocation)
	})
	switch len(choices) {
	case 0:
		choices = e.Causes
	case 1:
		return explain(choices[0], printer)
	}
	var reasons []string
	for _, choice := range choices {
		var parts []string
		for _, p := range explain(choice, printer) {
			within := p.Path[min(len(e.InstanceLocation), len(p.Path)):]
			parts = append(parts, plaintext.Line(strings.Join(within, "/")+" "+p.Message))
		}
		reasons = append(reasons, "("+strings.Join(parts, "; ")+")")
	}
	return []Problem{{e.InstanceLocation, plaintext.Shorten("fits none of the allowed forms: "+strings.Join(reasons, " or "), maxMessage)}}
}
