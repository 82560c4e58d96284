// Package strictjson reads JSON so that no two readers can disagree on what a
// document says. It forgives a byte-order mark, and refuses what is ambiguous.
// Its cost is linear in the size of the input.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

const maxDepth = 200

var (
	// halfPairs reads an escaped half of a surrogate pair as U+FFFD. JavaScript
	// writes one when it cuts a string inside an emoji.
	halfPairs = jsontext.AllowInvalidUTF8(true)

	// decoding fills a value as encoding/json does, for which our types and the
	// application's are written, but for the case of names.
	decoding = jsonv2.JoinOptions(
		jsonv1.DefaultOptionsV1(),
		jsonv2.MatchCaseInsensitiveNames(false),
		jsonv2.WithUnmarshalers(jsonv2.JoinUnmarshalers(
			jsonv2.UnmarshalFromFunc(decodeAny),
			jsonv2.UnmarshalFromFunc(decodeEmptyList),
			jsonv2.UnmarshalFunc(decodeNumber),
		)),
	)
)

// Clean returns data as UTF-8 with no byte-order mark. It reads UTF-8, and the
// UTF-16 that a mark announces.
func Clean(data []byte) ([]byte, error) {
	text := plaintext.Decode(data)
	if !plaintext.IsText(text) {
		return nil, encodingError(text)
	}
	return text, nil
}

// Check reports whether data is exactly one JSON value in UTF-8, with no duplicate
// member names and no nesting past 200 levels. Its errors give a line and a
// column, never the text, which may be secret.
func Check(data []byte) error {
	if !plaintext.IsText(data) {
		return encodingError(data)
	}
	// IsValid allocates nothing, but has no depth limit to set and gives no reason.
	brackets := bytes.Count(data, []byte("{")) + bytes.Count(data, []byte("["))
	if brackets <= maxDepth && jsontext.Value(data).IsValid(halfPairs) {
		return nil
	}
	tokens := jsontext.NewDecoder(bytes.NewBuffer(data), halfPairs)
	for {
		if _, err := tokens.ReadToken(); err != nil {
			return explainSyntax(err, data)
		}
		switch depth := tokens.StackDepth(); {
		case depth > maxDepth:
			return invalid(data, int(tokens.InputOffset())-1, fmt.Sprintf("nesting is past the limit of %d levels", maxDepth))
		case depth == 0:
			return checkEnd(data, int(tokens.InputOffset()))
		}
	}
}

func checkEnd(data []byte, end int) error {
	rest := bytes.TrimLeft(data[end:], " \t\r\n")
	if len(rest) > 0 {
		return invalid(data, len(data)-len(rest), "more text follows the value")
	}
	return nil
}

// Unmarshal applies [Clean] and [Check], then decodes data into v, with numbers in
// an interface kept as [json.Number]. A member fills a struct field only if their
// names match exactly; others are ignored. An empty array within data also fills a struct
// or a map. A type with its own UnmarshalJSON gets
// its part of the text unchanged, and should call Unmarshal in turn.
func Unmarshal(data []byte, v any) error {
	data = plaintext.Decode(data)
	if err := Check(data); err != nil {
		return err
	}
	if err := jsonv2.Unmarshal(data, v, decoding); err != nil {
		return explainDecoding(err, data)
	}
	return nil
}

// decodeAny keeps a number's digits, and leaves any other value to json/v2.
func decodeAny(in *jsontext.Decoder, v *any) error {
	if in.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	digits, err := in.ReadValue()
	*v = json.Number(digits)
	return err
}

// decodeEmptyList reads [] as {} for a member or an item that has to be an object. PHP
// writes an empty object so.
func decodeEmptyList(in *jsontext.Decoder, v any) error {
	if in.PeekKind() != '[' || in.StackDepth() == 0 || !IsEmptyList(bytes.TrimLeft(in.UnreadBuffer(), ",: \t\r\n")) {
		return errors.ErrUnsupported
	}
	if kind := reflect.TypeOf(v).Elem().Kind(); kind != reflect.Struct && kind != reflect.Map {
		return errors.ErrUnsupported
	}
	if err := in.SkipValue(); err != nil {
		return err
	}
	return jsonv2.Unmarshal([]byte("{}"), v)
}

// IsEmptyList reports whether text starts with an empty JSON array.
func IsEmptyList(text []byte) bool {
	rest, ok := bytes.CutPrefix(text, []byte("["))
	return ok && bytes.HasPrefix(bytes.TrimLeft(rest, " \t\r\n"), []byte("]"))
}

// decodeNumber fills a [json.Number], which json/v2 would take for a string.
func decodeNumber(value []byte, n *json.Number) error { return json.Unmarshal(value, n) }

// An Object is a JSON object whose members stay as they were written.
type Object map[string]json.RawMessage

// Members returns the members of a JSON object, or nil for anything else. It also
// reads what [Check] refuses as ambiguous, so that a caller can tell what kind of
// message it is refusing.
func Members(data []byte) Object {
	var members Object
	if jsonv2.Unmarshal(data, &members, halfPairs, jsontext.AllowDuplicateNames(true)) != nil {
		return nil
	}
	return members
}

// Text returns a member that is a string. Any other type counts as absent.
func (o Object) Text(name string) string {
	var text string
	_ = jsonv2.Unmarshal(o[name], &text, halfPairs)
	return text
}
