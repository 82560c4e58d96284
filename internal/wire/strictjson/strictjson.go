// Package strictjson reads JSON so that no two readers can disagree on what a
// document says. It forgives how the text was saved, and refuses what is
// ambiguous. Its cost is linear in the size of the input.
package strictjson

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// Check reports whether data is exactly one JSON value in UTF-8, with no duplicate
// member names and no nesting past 200 levels. Its errors give a line and a
// column, never the text, which may be secret.
func Check(data []byte) error {
	s := scanner{data: data}
	return s.document(nil)
}

// Unmarshal applies [Clean] and [Check], then decodes data into v, with numbers in
// an interface kept as [json.Number]. A member fills a struct field only if their
// names match exactly; others are ignored. A type with its own UnmarshalJSON gets
// its part of the text unchanged, and should call Unmarshal in turn.
func Unmarshal(data []byte, v any) error {
	data, err := Clean(data)
	if err != nil {
		return err
	}
	s := scanner{data: data}
	if err := s.document(shapeOf(v)); err != nil {
		return err
	}
	visible := data
	if s.masked != nil {
		visible = s.masked
	}
	decoder := json.NewDecoder(bytes.NewReader(visible))
	decoder.UseNumber()
	if err := decoder.Decode(v); err != nil {
		return explain(err, data)
	}
	return nil
}

// A decodeError rewords an error of encoding/json, whose own text names Go types
// and can quote the document at any length.
type decodeError struct {
	message string
	cause   error
}

func (e *decodeError) Error() string { return e.message }
func (e *decodeError) Unwrap() error { return e.cause }

func explain(err error, data []byte) error {
	mismatch, ok := err.(*json.UnmarshalTypeError) //nolint:errorlint // one that is wrapped was explained by a nested Unmarshal
	if !ok {
		return &decodeError{plaintext.Line(plaintext.Shorten(err.Error(), 300)), err}
	}
	subject := "the value"
	if mismatch.Field != "" {
		subject = plaintext.Quote(mismatch.Field)
	}
	found, _, _ := strings.Cut(mismatch.Value, " ")
	return &decodeError{fmt.Sprintf("unexpected JSON %s near %s: %s must be %s",
		found, position(data, int(mismatch.Offset)-1), subject, describe(mismatch.Type)), err}
}

func describe(t reflect.Type) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	zero := reflect.Zero(t)
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[json.Number]() || zero.CanFloat():
		return "a number"
	case kind == reflect.String || reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return "a string"
	case zero.CanInt() || zero.CanUint():
		return "a whole number that fits in " + kind.String()
	case kind == reflect.Bool:
		return "true or false"
	case kind == reflect.Slice || kind == reflect.Array:
		return "an array"
	}
	return "an object"
}
