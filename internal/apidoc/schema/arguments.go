package schema

import (
	"cmp"

	"github.com/poppygo/poppy-go/internal/apidoc"
)

// MaxBytes bounds the schema of one operation's arguments.
const MaxBytes = 64 << 10

// An Argument is one member of the object of arguments.
type Argument struct {
	Name, Description    string
	Required, Deprecated bool
	Schema               *apidoc.Node // added to the Set; nil allows anything
	Shape                Shape        // if not Described, it stands in for Schema
	// Fields marks the argument as an object, and gives the shape of each member that holds files.
	Fields map[string]Shape
	// MergePatch marks it as a JSON merge patch, whose members can all be null.
	MergePatch bool
}

// A Shape is how a value is given.
type Shape uint8

// The shapes of a value.
const (
	Described Shape = iota // as its schema says
	Text                   // a string
	File                   // the name of a file
	Files                  // a list of such names
)

// A level is how much of a schema is written out.
type level struct {
	depth int  // of values within values
	terse bool // no descriptions or examples below the arguments, and no long enums
}

// levels are tried in turn until the schema fits.
var levels = []level{{16, false}, {5, false}, {16, true}, {5, true}, {3, true}, {2, true}, {1, true}, {0, true}}

// Arguments returns the schema of an object that holds args and nothing else.
// It is within MaxBytes if the names alone are well within that.
func (s *Set) Arguments(args []Argument) []byte { return s.arguments(args, nil) }

// Validator returns the one for [Set.Arguments].
func (s *Set) Validator(args []Argument) (*Validator, error) {
	return Compile(s.arguments(args, map[int]bool{}))
}

func (s *Set) arguments(args []Argument, recurs map[int]bool) []byte {
	for _, l := range levels {
		c := &converter{Set: s, level: l, left: MaxBytes, recurs: recurs}
		if whole := envelope(args, c.argument); c.left >= 0 {
			if text := whole.json(); len(text) <= MaxBytes {
				return text
			}
		}
	}
	return envelope(args, func(Argument) object { return object{} }).json()
}

func envelope(args []Argument, convert func(Argument) object) object {
	var properties object
	var required []string
	for _, arg := range args {
		properties = append(properties, member{arg.Name, convert(arg)})
		if arg.Required {
			required = append(required, arg.Name)
		}
	}
	whole := object{{"type", "object"}, {"properties", properties}, {"additionalProperties", false}}
	if required != nil {
		whole.set("required", required)
	}
	return whole
}

func (c *converter) argument(arg Argument) object {
	if arg.Shape != Described {
		return c.shaped(arg.Shape, cmp.Or(arg.Description, arg.Schema.Get("description").Text()))
	}
	out := c.convert(arg.Schema, place{whole: arg.Schema, files: arg.Fields, patch: arg.MergePatch})
	if arg.Fields != nil {
		out.set("type", "object")
	}
	if arg.Description != "" {
		out.set("description", c.prose(arg.Description))
	}
	if arg.Deprecated {
		out.set("deprecated", true)
	}
	return out
}

func (c *converter) shaped(shape Shape, description string) object {
	out := object{{"type", "string"}}
	if shape != Text {
		out.set("description", "The name of a file that the application supplies: neither a path nor the content.")
		c.left -= 100
	}
	if shape == Files {
		out = object{{"type", "array"}, {"items", out}}
	}
	if description != "" {
		description = c.prose(description)
		if note, ok := out.get("description").(string); ok {
			description = note + " " + description
		}
		out.set("description", description)
	}
	return out
}
