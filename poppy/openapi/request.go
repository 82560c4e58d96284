package openapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/net/http/httpguts"

	"github.com/poppygo/poppy-go/internal/apidoc"
	"github.com/poppygo/poppy-go/internal/apidoc/routes"
	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// A builder turns one call's arguments into a request, and gathers every problem on the way.
type builder struct {
	ctx      context.Context
	plan     *plan
	options  *CallOptions
	problems []Problem
	faulted  map[string]bool // the paths that have a problem
	err      error           // a failure that is not the arguments' fault
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

func pointer(path []string) string {
	var p strings.Builder
	for _, token := range path {
		p.WriteString("/" + pointerEscapes.Replace(token))
	}
	return p.String()
}

// problem notes a problem, unless that value has one already.
func (b *builder) problem(message string, path ...string) {
	if at := pointer(path); !b.faulted[at] {
		b.faulted[at] = true
		b.problems = append(b.problems, Problem{Path: at, Message: message})
	}
}

func (o *Operation) request(ctx context.Context, args any, options *CallOptions) (*http.Request, error) {
	server, err := o.plan.server(options.Server)
	if err != nil {
		return nil, err
	}
	validator, err := o.plan.validator()
	if err != nil {
		return nil, fmt.Errorf("the schema of its arguments is unusable: %w", err)
	}
	b := &builder{ctx: ctx, plan: o.plan, options: options, faulted: map[string]bool{}}
	var req *http.Request
	if values := b.decode(args); len(b.problems) == 0 {
		values = b.mend(validator, values)
		for _, p := range validator.Check(values) {
			b.faulted[pointer(p.Path)] = true
			b.problems = append(b.problems, Problem{Path: pointer(p.Path), Message: p.Message})
		}
		req = b.build(server, values)
	}
	switch {
	case len(b.problems) > 0:
		return nil, &ArgumentError{Problems: slices.Compact(b.problems)}
	case b.err != nil:
		return nil, b.err
	}
	return req, nil
}

func (p *plan) server(chosen string) (apidoc.Server, error) {
	for _, server := range p.endpoint.Servers.Servers {
		if chosen == "" || strings.TrimRight(chosen, "/") == strings.TrimRight(server.URL, "/") {
			return server, nil
		}
	}
	return apidoc.Server{}, fmt.Errorf("%s is not among its servers", plaintext.Quote(chosen))
}

// decode returns the arguments as decoded JSON, with every digit of their numbers.
func (b *builder) decode(args any) map[string]any {
	var text []byte
	var err error
	switch args := args.(type) {
	case json.RawMessage:
		text = args
	case []byte:
		text = args
	default:
		text, err = json.Marshal(args)
	}
	var decoded any
	if err == nil && len(bytes.TrimSpace(text)) > 0 {
		err = strictjson.Unmarshal(text, &decoded)
	}
	values, isObject := decoded.(map[string]any)
	switch {
	case err != nil:
		b.problem("the arguments are not valid JSON: " + plaintext.Line(err.Error()))
	case decoded == nil:
		return map[string]any{}
	case !isObject:
		b.problem("the arguments must be one JSON object")
	}
	b.checkNumbers(values, nil)
	// Models, and structs without omitempty, write null for what they leave out.
	for _, p := range b.plan.parameters {
		if values[p.Name] == nil {
			delete(values, p.Name)
		}
	}
	if b.plan.body != nil && values[bodyArgument] == nil {
		delete(values, bodyArgument)
	}
	return values
}

// mend reads arguments as their writer meant them. A JSON body that is not described as a
// string is taken for the object or array that its text spells, even where any value fits.
func (b *builder) mend(validator *schema.Validator, values map[string]any) map[string]any {
	if text, ok := values[bodyArgument].(string); ok && b.plan.body != nil && b.plan.body.kind == jsonBody && !b.plan.body.takesString {
		switch spelled, _ := schema.Spelled(text); spelled.(type) {
		case map[string]any, []any:
			values[bodyArgument] = spelled
		}
	}
	return validator.Mend(values).(map[string]any)
}

func (b *builder) checkNumbers(value any, path []string) {
	switch v := value.(type) {
	case json.Number:
		if !schema.OrdinaryNumber(string(v)) {
			b.problem("has too many digits, or too large an exponent", path...)
		}
	case []any:
		for i, item := range v {
			b.checkNumbers(item, append(path, strconv.Itoa(i)))
		}
	case map[string]any:
		for name, member := range v {
			b.checkNumbers(member, append(path, name))
		}
	}
}

func (b *builder) build(server apidoc.Server, values map[string]any) *http.Request {
	header := http.Header{"Accept": {b.plan.accept()}}
	variables, query, cookies := map[string]string{}, slices.Clone(b.plan.fixedQuery), []string(nil)
	for _, p := range b.plan.parameters {
		switch text, given := b.parameter(p, values); {
		case !given:
		case p.in == inPath:
			variables[p.name] = text
		case p.in == inQuery:
			query = append(query, text)
		case p.in == inHeader:
			header.Set(p.name, text)
		default:
			cookies = append(cookies, text)
		}
	}
	if cookies != nil {
		header.Set("Cookie", strings.Join(cookies, "; "))
	}
	var content io.Reader
	if value, given := values[bodyArgument]; given && b.plan.body != nil {
		data, mediaType := b.content(value)
		content = bytes.NewReader(data)
		header.Set("Content-Type", mediaType)
	}
	if len(b.problems) > 0 || b.err != nil {
		return nil
	}

	// Each value is harmless alone, but a segment can be made of several.
	u, err := b.plan.url(server, b.plan.path(func(variable string) string { return variables[variable] }))
	if err != nil || !b.plan.listed(u) {
		b.problem("the path parameters together make a path that a server could take for another")
		return nil
	}
	u.RawQuery = strings.Join(query, "&")
	req, err := http.NewRequestWithContext(b.ctx, b.plan.endpoint.Method, u.String(), content)
	b.err = err
	if err != nil {
		return nil
	}
	for name, values := range b.options.Header {
		header[http.CanonicalHeaderKey(name)] = slices.Clone(values)
	}
	req.Header = header
	return req
}

// parameter returns a parameter as it is sent, or false if nothing is to be.
func (b *builder) parameter(p *parameter, values map[string]any) (string, bool) {
	value, given := values[p.Name]
	if !given {
		if p.generated {
			return uuid.NewString(), true
		}
		return "", false
	}
	b.checkSpread(p.encoding, value, func(key string) bool {
		return slices.ContainsFunc(b.plan.parameters, func(other *parameter) bool { return other != p && other.in == p.in && other.name == key }) ||
			slices.ContainsFunc(b.plan.fixedQuery, func(pair string) bool { return strings.HasPrefix(pair+"=", escapeQuery(key)+"=") })
	}, p.Name)
	text, err := p.write(value)
	switch {
	case err != nil:
	case text == "" && p.Required:
		err = errors.New("must not be empty")
	case p.in == inPath && !isPlainSegment(text):
		err = errors.New(`must not be or hold "." or ".." as a part of a path, or a control character`)
	case p.in == inHeader && !httpguts.ValidHeaderFieldValue(text):
		err = errors.New("must not hold a line break or a control character")
	}
	if err != nil {
		b.problem(err.Error(), p.Name)
	}
	return text, err == nil && text != ""
}

func isPlainSegment(escaped string) bool {
	u, err := url.Parse("/" + escaped)
	return err == nil && routes.Plain(u)
}

// checkSpread keeps an object whose members are sent under their own names
// from setting another parameter, unchecked.
func (b *builder) checkSpread(e encoding, value any, taken func(name string) bool, path ...string) {
	members, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(members)) {
		if e.spreads() && taken(key) {
			b.problem("would be sent under the name of another argument", append(slices.Clip(path), key)...)
		}
	}
}

// accept asks for JSON, in the media type of the first success that has content.
func (p *plan) accept() string {
	for status, response := range p.endpoint.Operation.Get("responses").Members() {
		if !strings.HasPrefix(status, "2") {
			continue
		}
		response, _ = p.catalog.doc.Follow(response) // a broken one costs only this preference
		content := response.Get("content")
		for mediaType := range content.Members() {
			if isJSON(mediaType) && !strings.Contains(mediaType, "*") && content.Get("application/json") == nil {
				return mediaType + ", */*;q=0.5"
			}
		}
		if content.Len() > 0 {
			break
		}
	}
	return "application/json, */*;q=0.5"
}
