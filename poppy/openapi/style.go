package openapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"net/url"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/apidoc"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/oapi-codegen/runtime"
)

// An encoding is how a parameter, or a field of a form, is written.
//
// The styles themselves are oapi-codegen/runtime's. It trusts its input, and
// ours may come from a model, so here we escape keys and keep nulls away from it.
type encoding struct {
	name          string // as sent
	in            location
	style         string
	explode       bool
	allowReserved bool
	asJSON        bool
}

func readEncoding(n *apidoc.Node, in location, name string) encoding {
	e := encoding{name: name, in: in, style: n.Get("style").Text(), allowReserved: in == inQuery && n.Get("allowReserved").True()}
	if !slices.Contains(styles[in], e.style) {
		e.style = styles[in][0]
	}
	explode := n.Get("explode")
	e.explode = explode.True() || explode == nil && e.style == "form" || e.style == "deepObject"
	return e
}

var (
	// What the runtime writes between values, and a query may not hold.
	queryDelimiters = strings.NewReplacer(" ", "%20", "|", "%7C", "[", "%5B", "]", "%5D")
	// What allowReserved can leave as it is without letting a value end.
	harmlessReserved = strings.NewReplacer("%2F", "/", "%3A", ":", "%40", "@", "%3F", "?", "%2C", ",", "%24", "$")
)

// write returns a value as it is sent. That is empty for an empty list or object.
func (e encoding) write(value any) (string, error) {
	if e.asJSON {
		value = jsonText(value)
	}
	value, err := e.prepare(value, 0)
	if err != nil {
		return "", err
	}
	style := e.style
	switch v := value.(type) {
	case []any:
		if len(v) == 0 {
			return "", nil
		}
	case map[string]any:
		if len(v) == 0 {
			return "", nil
		}
		value, style = e.object(v)
	default:
		if e.in == inQuery {
			style = "form"
		}
	}
	at := runtime.ParamLocationQuery
	switch e.in {
	case inPath:
		at = runtime.ParamLocationPath
	case inHeader:
		at = runtime.ParamLocationHeader
	}
	text, err := runtime.StyleParamWithOptions(style, e.explode, e.name, value, runtime.StyleParamOptions{ParamLocation: at})
	switch {
	case err != nil:
		return "", errors.New(plaintext.Quote(err.Error()))
	case e.in == inCookie:
		return strings.ReplaceAll(text, "&", "; "), nil
	case e.allowReserved:
		return harmlessReserved.Replace(queryDelimiters.Replace(text)), nil
	case e.in == inQuery:
		return queryDelimiters.Replace(text), nil
	}
	return text, nil
}

// prepare returns a copy of value with scalars as text and no null members.
func (e encoding) prepare(value any, depth int) (any, error) {
	if text, ok := scalarText(value); ok {
		return text, nil
	}
	if value == nil {
		return nil, errors.New("must not have null in a list")
	}
	if depth > 0 && e.style != "deepObject" {
		return nil, fmt.Errorf("must not hold lists or objects, which the %s style cannot write", e.style)
	}
	var err error
	if list, ok := value.([]any); ok {
		list = slices.Clone(list)
		for i := 0; i < len(list) && err == nil; i++ {
			list[i], err = e.prepare(list[i], depth+1)
		}
		return list, err
	}
	members := map[string]any{}
	for key, member := range value.(map[string]any) {
		// Escaped or not, a server would read brackets as deeper nesting.
		if e.style == "deepObject" && strings.ContainsAny(key, "[]") {
			return nil, errors.New("must not have brackets in a name")
		}
		if member != nil {
			if members[key], err = e.prepare(member, depth+1); err != nil {
				return nil, err
			}
		}
	}
	return members, nil
}

// object returns a flat object, and its style, in a form that the runtime writes safely.
func (e encoding) object(members map[string]any) (value any, style string) {
	switch {
	case e.style == "deepObject" || e.in == inHeader:
		return members, e.style
	case !e.explode:
		var list []any
		for _, key := range slices.Sorted(maps.Keys(members)) {
			list = append(list, key, members[key])
		}
		return list, e.style
	}
	escaped := make(map[string]any, len(members))
	for key, member := range members {
		escaped[escapeQuery(key)] = member
	}
	if e.in == inQuery {
		return escaped, "form"
	}
	return escaped, e.style
}

// spreads reports whether an object's members are sent under their own names.
func (e encoding) spreads() bool {
	return (e.in == inQuery || e.in == inCookie) && e.explode && e.style != "deepObject" && !e.asJSON
}

func escapeQuery(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

func scalarText(value any) (string, bool) {
	switch v := value.(type) {
	case string:
		return v, true
	case bool:
		return fmt.Sprint(v), true
	case json.Number:
		// JSON Schema takes 5.0 and 1e3 for integers; a server's parser won't.
		if strings.ContainsAny(string(v), ".eE") {
			if exact, ok := new(big.Rat).SetString(string(v)); ok && exact.IsInt() {
				return exact.Num().String(), true
			}
		}
		return string(v), true
	}
	return "", false
}

// jsonText writes a value that was decoded from JSON, and so cannot fail.
func jsonText(value any) string {
	text, _ := plaintext.Marshal(value)
	return string(text)
}
