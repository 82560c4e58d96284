package schema

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

const (
	maxMessage    = 600
	maxKnownNames = 2000
)

// A Validator checks values against one schema. It is safe for concurrent use.
type Validator struct {
	schema *jsonschema.Schema
	doc    any // the schema as decoded JSON
}

// A Problem is one way in which a value breaks its schema.
type Problem struct {
	Path    []string
	Message string
	// UnknownName means that the schema has no member of that name.
	UnknownName bool
}

// Compile prepares a schema that is known to be valid, and has no $ref.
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
	return &Validator{compiled, doc}, nil
}

// Check returns all the problems of a decoded JSON value, whose numbers must
// pass [OrdinaryNumber]. No message repeats a string value, which may be secret.
func (v *Validator) Check(value any) []Problem {
	failure, failed := errors.AsType[*jsonschema.ValidationError](v.schema.Validate(value))
	if !failed {
		return nil
	}
	return v.explain(failure, message.NewPrinter(language.English))
}

func (v *Validator) explain(e *jsonschema.ValidationError, printer *message.Printer) []Problem {
	at := e.InstanceLocation
	each := func(names []string, p Problem) (problems []Problem) {
		for _, name := range names {
			p.Path = append(slices.Clip(at), name)
			problems = append(problems, p)
		}
		return problems
	}
	switch k := e.ErrorKind.(type) {
	case *kind.Schema, *kind.Group, *kind.AllOf:
		var problems []Problem
		for _, cause := range e.Causes {
			problems = append(problems, v.explain(cause, printer)...)
		}
		slices.SortFunc(problems, func(a, b Problem) int {
			return cmp.Or(slices.Compare(a.Path, b.Path), cmp.Compare(a.Message, b.Message))
		})
		return problems
	case *kind.AnyOf:
		return v.explainChoices(e, printer)
	case *kind.Required:
		return each(k.Missing, Problem{Message: "is required"})
	case *kind.AdditionalProperties:
		problems := each(slices.Sorted(slices.Values(k.Properties)), Problem{Message: "is not a known name", UnknownName: true})
		problems[len(problems)-1].Message += v.knownNames(e.SchemaURL)
		return problems
	case *kind.FalseSchema, *kind.Not:
		return []Problem{{Path: at, Message: "is not allowed"}}
	case *kind.Pattern:
		return []Problem{{Path: at, Message: "must match the pattern " + plaintext.Quote(k.Want)}}
	}
	return []Problem{{Path: at, Message: plaintext.Shorten(plaintext.Line(e.ErrorKind.LocalizedString(printer)), maxMessage)}}
}

var pointerUnescapes = strings.NewReplacer("~1", "/", "~0", "~")

// knownNames lists the members that the schema at a URL declares, as the end of a message.
func (v *Validator) knownNames(schemaURL string) string {
	_, pointer, _ := strings.Cut(schemaURL, "#")
	at := v.doc
	for _, token := range strings.Split(pointer+"/properties", "/")[1:] {
		token, _ = url.PathUnescape(token) // The validator has escaped it.
		switch within := at.(type) {
		case map[string]any:
			at = within[pointerUnescapes.Replace(token)]
		case []any:
			i, _ := strconv.Atoi(token)
			at = within[i]
		}
	}
	properties, _ := at.(map[string]any)
	if len(properties) == 0 {
		return " (it has no named members)"
	}
	names := strings.Join(slices.Sorted(maps.Keys(properties)), ", ")
	return " (the known ones: " + plaintext.Shorten(plaintext.Line(names), maxKnownNames) + ")"
}

// explainChoices reports on the one choice that has the value's type, if
// there is just one, and otherwise on all.
func (v *Validator) explainChoices(e *jsonschema.ValidationError, printer *message.Printer) []Problem {
	choices := slices.DeleteFunc(slices.Clone(e.Causes), func(cause *jsonschema.ValidationError) bool {
		_, wrongType := cause.ErrorKind.(*kind.Type)
		return wrongType && len(cause.InstanceLocation) == len(e.InstanceLocation)
	})
	switch len(choices) {
	case 0:
		choices = e.Causes
	case 1:
		return v.explain(choices[0], printer)
	}
	var reasons []string
	for _, choice := range choices {
		var parts []string
		for _, p := range v.explain(choice, printer) {
			within := p.Path[min(len(e.InstanceLocation), len(p.Path)):]
			parts = append(parts, plaintext.Line(strings.Join(within, "/")+" "+p.Message))
		}
		reasons = append(reasons, "("+strings.Join(parts, "; ")+")")
	}
	return []Problem{{Path: e.InstanceLocation, Message: plaintext.Shorten("fits none of the allowed forms: "+strings.Join(reasons, " or "), maxMessage)}}
}
