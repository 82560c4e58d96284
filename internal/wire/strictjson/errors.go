package strictjson

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// encodingError points at the first byte that text cannot hold.
func encodingError(data []byte) error {
	offset := 0
	for {
		r, size := utf8.DecodeRune(data[offset:])
		if r == 0 || r == utf8.RuneError && size <= 1 {
			return fmt.Errorf("the text is not UTF-8 at %s: it may be compressed, or in another encoding such as Windows-1252, "+
				"UTF-32, or UTF-16 with no byte-order mark; save it as UTF-8", position(data, offset))
		}
		offset += size
	}
}

// quotedInput matches the part of jsontext's message that quotes the document.
var quotedInput = regexp.MustCompile("^(invalid [a-z ]+?) ('.+?'|`.+?`|\".+\")( |$)")

func explainSyntax(err error, data []byte) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case !ok:
		return invalid(data, len(data), "the document is empty")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return invalid(data, len(data), "the document is cut short")
	}
	return invalid(data, int(syntax.ByteOffset), quotedInput.ReplaceAllString(syntax.Err.Error(), "$1$3"))
}

// hints name what people often leave in JSON, by how the text at the error starts.
var hints = map[rune]string{
	'<':      " (it looks like HTML or XML)",
	'/':      " (JSON has no comments)",
	'#':      " (JSON has no comments)",
	'`':      " (remove the Markdown fence)",
	',':      " (remove the extra comma)",
	'\'':     " (JSON takes only straight double quotes)",
	'“':      " (JSON takes only straight double quotes)",
	'\u00a0': " (that is a no-break space)",
	'\ufeff': " (that is an extra byte-order mark)",
}

func invalid(data []byte, offset int, why string) error {
	first, _ := utf8.DecodeRune(data[offset:])
	return fmt.Errorf("invalid JSON at %s: %s%s", position(data, offset), why, hints[first])
}

// position names a place as an editor would.
func position(text []byte, offset int) string {
	before := text[:min(max(offset, 0), len(text))]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("line %d, column %d", bytes.Count(before, []byte{'\n'})+1, utf8.RuneCount(line)+1)
}

// A decodeError rewords an error of the decoder, whose own text names Go types
// and can quote the document at any length.
type decodeError struct {
	message string
	cause   error
}

func (e *decodeError) Error() string { return e.message }
func (e *decodeError) Unwrap() error { return e.cause }

func explainDecoding(err error, data []byte) error {
	mismatch, ok := err.(*jsonv1.UnmarshalTypeError) //nolint:errorlint // one that is wrapped was explained by a nested Unmarshal
	if !ok {
		return &decodeError{plaintext.Line(plaintext.Shorten(err.Error(), 300)), err}
	}
	subject := "the value"
	if mismatch.Field != "" {
		subject = plaintext.Quote(mismatch.Field)
	}
	found, _, _ := strings.Cut(mismatch.Value, " ")
	return &decodeError{
		fmt.Sprintf("unexpected JSON %s near %s: %s must be %s", found, position(data, int(mismatch.Offset)-1), subject, describe(mismatch.Type)),
		&json.UnmarshalTypeError{Value: found, Type: mismatch.Type, Offset: mismatch.Offset, Field: mismatch.Field},
	}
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
