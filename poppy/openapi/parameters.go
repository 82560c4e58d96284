package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/poppygo/poppy-go/internal/apidoc"
	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

const (
	maxParameters = 512
	// maxParameterNames keeps the names alone well within the bound on a schema.
	maxParameterNames = schema.MaxBytes / 8

	bodyArgument   = "body"
	idempotencyKey = "Idempotency-Key"
)

// A location is where a parameter goes. In a clash of names the earlier keeps its own.
type location int

const (
	inPath location = iota
	inQuery
	inHeader
	inCookie
)

var locationNames = []string{"path", "query", "header", "cookie"}

// styles lists those that suit each location, the default first.
var styles = [...][]string{
	inPath:   {"simple", "label", "matrix"},
	inQuery:  {"form", "spaceDelimited", "pipeDelimited", "deepObject"},
	inHeader: {"simple"},
	inCookie: {"form"},
}

// A parameter is an argument that goes in the URL or the headers.
type parameter struct {
	schema.Argument
	encoding
	generated bool // gets a random value if it is not given
}

// httpHeaders say how a request is carried or where it goes, so no argument sets them.
var httpHeaders = []string{
	"accept", "accept-encoding", "content-type", "content-length", "content-encoding", "content-digest", "cookie", "host",
	"connection", "keep-alive", "expect", "te", "trailer", "transfer-encoding", "upgrade",
	"x-http-method", "x-http-method-override", "x-method-override", "x-original-url", "x-rewrite-url",
}

// isOwnHeader reports whether a header belongs to the protocol or to HTTP.
func isOwnHeader(name string) bool {
	name = strings.ToLower(name)
	return headers.IsOwn(name) || strings.HasPrefix(name, "poppy-") || strings.HasPrefix(name, "proxy-") || slices.Contains(httpHeaders, name)
}

// parameters gathers those of the path, the path item and the operation.
func (r *reader) parameters(p *plan) error {
	type key struct {
		in   location
		name string
	}
	declared := map[key]*apidoc.Node{}
	var order []key
	declare := func(k key, n *apidoc.Node) {
		if _, known := declared[k]; !known {
			order = append(order, k)
		}
		declared[k] = n
	}
	for _, segment := range p.endpoint.Segments {
		for _, part := range segment {
			if part.Variable {
				declare(key{inPath, part.Text}, nil)
			}
		}
	}
	for _, list := range []*apidoc.Node{p.endpoint.Item.Get("parameters"), p.endpoint.Operation.Get("parameters")} {
		if list != nil && !list.Is(apidoc.Array) && !list.Is(apidoc.Null) {
			return errors.New("its parameters are not a list")
		}
		for n := range list.Items() {
			r.spend(4)
			n, err := r.doc.Follow(n)
			if err != nil {
				return fmt.Errorf("a parameter: %w", err)
			}
			name, in := n.Get("name").Text(), n.Get("in").Text()
			k := key{location(slices.Index(locationNames, in)), name}
			_, known := declared[k]
			switch {
			case name == "" || len(name) > maxName:
				return errors.New("a parameter has no usable name")
			case k.in < 0:
				return fmt.Errorf("the parameter %s is in %s, which OpenAPI 3.0 and 3.1 do not have", plaintext.Quote(name), plaintext.Quote(in))
			case k.in == inPath && !known, k.in == inHeader && isOwnHeader(name):
				continue
			case k.in == inHeader:
				k.name = strings.ToLower(name)
			}
			declare(k, n)
		}
	}
	if len(order) > maxParameters {
		return fmt.Errorf("it has more than %d parameters", maxParameters)
	}
	for pair := range strings.FieldsFuncSeq(p.endpoint.Query, func(r rune) bool { return r == '&' }) {
		name, value, hasValue := strings.Cut(pair, "=")
		if k := (key{inQuery, name}); !strings.ContainsAny(pair, "{}") {
			order = slices.DeleteFunc(order, func(other key) bool { return other == k })
			pair = requote(name)
			if hasValue {
				pair += "=" + requote(value)
			}
			p.fixedQuery = append(p.fixedQuery, pair)
		} else if declared[k] == nil {
			return fmt.Errorf("its path has the template %s in a query, and no query parameter of that name", plaintext.Quote(pair))
		}
	}
	slices.SortStableFunc(order, func(a, b key) int { return cmp.Compare(a.in, b.in) })
	for _, k := range order {
		parameter, err := r.parameter(declared[k], k.in, k.name)
		if err != nil {
			return fmt.Errorf("the parameter %s: %w", plaintext.Quote(k.name), err)
		}
		p.parameters = append(p.parameters, parameter)
	}
	return p.nameArguments()
}

func requote(s string) string {
	if plain, err := url.QueryUnescape(s); err == nil {
		s = plain
	}
	return escapeQuery(s)
}

// parameter reads n, which is nil for a variable that only the path names.
func (r *reader) parameter(n *apidoc.Node, in location, name string) (*parameter, error) {
	name = cmp.Or(n.Get("name").Text(), name)
	if (in == inHeader || in == inCookie) && !httpguts.ValidHeaderFieldName(name) {
		return nil, errors.New("HTTP does not allow that name")
	}
	p := &parameter{encoding: readEncoding(n, in, name), Argument: schema.Argument{
		Name:        name,
		Description: n.Get("description").Text(),
		Required:    in == inPath || n.Get("required").True(),
		Deprecated:  n.Get("deprecated").True(),
		Schema:      n.Get("schema"),
	}}
	for mediaType, media := range n.Get("content").Members() {
		p.Schema, p.asJSON = media.Get("schema"), isJSON(mediaType)
		if !p.asJSON {
			p.Shape = schema.Text
		}
		break
	}
	if p.Required && in == inHeader && strings.EqualFold(name, idempotencyKey) {
		// A model that had to make up a key would soon use one twice.
		p.Required, p.generated = false, true
	}
	return p, r.schemas.Add(p.Schema, r.spend)
}

// nameArguments tells apart parameters that share a name with one another or
// with the body: the later is prefixed with its location, as in "query_id".
func (p *plan) nameArguments() error {
	taken := map[string]bool{bodyArgument: p.body != nil}
	var clashing []*parameter
	for _, parameter := range p.parameters {
		if taken[parameter.Name] {
			clashing = append(clashing, parameter)
		}
		taken[parameter.Name] = true
	}
	for _, parameter := range clashing {
		for taken[parameter.Name] {
			parameter.Name = locationNames[parameter.in] + "_" + parameter.Name
		}
		taken[parameter.Name] = true
	}
	length := 0
	for name := range taken {
		length += len(name)
		if plaintext.Line(name) != strings.Join(strings.Fields(name), " ") {
			return fmt.Errorf("the parameter %s has a control character in its name", plaintext.Quote(name))
		}
	}
	if length > maxParameterNames {
		return fmt.Errorf("the names of its parameters come to more than %d bytes", maxParameterNames)
	}
	return nil
}
