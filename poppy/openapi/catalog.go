package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/poppygo/poppy-go/internal/apidoc"
	"github.com/poppygo/poppy-go/internal/apidoc/descriptions"
	"github.com/poppygo/poppy-go/internal/apidoc/routes"
	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

const (
	maxSummary     = 500 // characters
	maxDescription = 8000
	// Beyond a share of its own length, a description may cost this many steps to
	// read and keep this many bytes of schemas.
	baseSteps      = 500_000
	baseSchemaRoom = 8 << 20
)

// A catalog is the operations of one description, shared by all its Users.
type catalog struct {
	doc            *apidoc.Document
	routes         *routes.Table
	schemas        *schema.Set
	index          *index
	roomForSchemas atomic.Int64
	grow           func(bytes int64)
	merged         slot // for [mergedIndex]
}

// keep reports whether a schema or a validator of that size may stay, and charges for it if so.
// Many operations can refer to one large schema, so only so much is kept.
func (c *catalog) keep(bytes int64) bool {
	if c.roomForSchemas.Add(-bytes) < 0 {
		c.roomForSchemas.Add(bytes)
		return false
	}
	c.grow(bytes)
	return true
}

// A reader fills a catalog. It counts its steps, because $refs let a small
// description ask for a great deal of work.
type reader struct {
	*catalog
	stepsLeft int
}

func (r *reader) spend(steps int) bool {
	r.stepsLeft -= steps
	return r.stepsLeft >= 0
}

// readCatalog reads the description that a Company lists at api.
func readCatalog(d descriptions.Text, api string) (*catalog, error) {
	doc, err := apidoc.Parse(d.Data, d.URL)
	if err != nil {
		return nil, err
	}
	endpoints, err := doc.Endpoints()
	if err != nil {
		return nil, err
	}
	c := &catalog{doc: doc, routes: d.Routes, schemas: schema.NewSet(doc), grow: d.Grow}
	c.roomForSchemas.Store(baseSchemaRoom + int64(len(d.Data)))
	r := &reader{catalog: c, stepsLeft: baseSteps + len(d.Data)/8}
	entries := make([]entry, len(endpoints))
	for i := range endpoints {
		e := &endpoints[i]
		op := r.operation(e, api)
		if err = e.Err; err == nil {
			op.plan, err = r.plan(e)
		}
		if r.stepsLeft < 0 {
			return nil, fmt.Errorf("the expansion of its $refs is %w for a description of its length", bounded.ErrTooLarge)
		}
		op.Uploads = err == nil && op.plan.body != nil && (op.plan.body.kind == uploadBody || op.plan.body.kind == binaryBody)
		entries[i] = entry{operation: op, err: err}
	}
	c.index = newIndex(entries)
	c.index.grow = c.grow
	return c, nil
}

func (r *reader) operation(e *apidoc.Endpoint, api string) *Operation {
	prose := func(field string, limit int) string {
		text := plaintext.Shorten(cmp.Or(e.Operation.Get(field), e.Item.Get(field)).Text(), limit)
		r.spend(len(text) / 64)
		return strings.TrimSpace(plaintext.Block(text))
	}
	op := &Operation{
		ID:          label(e.Operation.Get("operationId").Text()),
		API:         api,
		Method:      e.Method,
		Path:        plaintext.Line(plaintext.Shorten(e.Path, maxDescription)),
		Summary:     plaintext.Line(prose("summary", maxSummary)),
		Description: prose("description", maxDescription),
		Deprecated:  e.Operation.Get("deprecated").True(),
	}
	for tag := range e.Operation.Get("tags").Items() {
		r.spend(1)
		op.Tags = append(op.Tags, label(tag.Text()))
	}
	security := r.readSecurity(op, r.doc.Requirements(e))
	op.operationHandle = hook.New(operationHook{Security: security, written: cmp.Or(e.Operation.Get("description"), e.Item.Get("description")).Text()})

	consequential := e.Consequential()
	op.ReadOnly = outcome.Safe(e.Method) && !consequential.True()
	op.Idempotent = op.ReadOnly || e.Method == http.MethodPut || e.Method == http.MethodDelete
	op.Destructive = !op.ReadOnly && consequential.Text() != "false"
	return op
}

func label(text string) string { return plaintext.Line(plaintext.Shorten(text, maxName)) }

// readSecurity reads a list of requirements, of which any one is enough, and returns the scopes of each.
func (r *reader) readSecurity(op *Operation, requirements *apidoc.Node) (security [][]string) {
	op.NeedsSignIn = requirements.Is(apidoc.Array) && requirements.Len() > 0
	for requirement := range requirements.Items() {
		r.spend(1)
		needsToken := false
		for name, list := range requirement.Members() {
			r.spend(1 + list.Len())
			scheme, _ := r.doc.Follow(r.doc.Root.Get("components").Get("securitySchemes").Get(name))
			kind, httpScheme := scheme.Get("type").Text(), scheme.Get("scheme").Text()
			needsToken = needsToken || list.Len() > 0 || kind == "oauth2" || kind == "openIdConnect" ||
				strings.EqualFold(httpScheme, "Bearer") || strings.EqualFold(httpScheme, "DPoP")
		}
		op.NeedsSignIn = op.NeedsSignIn && needsToken
	}
	security, op.Scopes = apidoc.Scopes(requirements)
	for _, scopes := range security { // One of them is op.Scopes.
		for i, scope := range scopes {
			scopes[i] = label(scope)
		}
	}
	return security
}

func (r *reader) plan(e *apidoc.Endpoint) (*plan, error) {
	p := &plan{catalog: r.catalog, endpoint: e}
	sample := p.path(func(string) string { return "x" })
	if u, err := p.url(e.Servers.Servers[0], sample); err != nil || !routes.Plain(u) {
		return nil, errors.New("a server could take its path for another, so no Session is sent there")
	}
	var err error
	if p.body, err = r.body(e.Operation.Get("requestBody")); err != nil {
		return nil, fmt.Errorf("its request body: %w", err)
	}
	if err := r.parameters(p); err != nil {
		return nil, err
	}
	return p, nil
}

// path fills the operation's path with escaped values.
func (p *plan) path(value func(variable string) string) string {
	var path strings.Builder
	for _, segment := range p.endpoint.Segments {
		path.WriteByte('/')
		for _, part := range segment {
			if part.Variable {
				path.WriteString(value(part.Text))
			} else {
				path.WriteString(pathDelimiters.Replace(url.PathEscape(part.Text)))
			}
		}
	}
	return path.String()
}

// pathDelimiters restores what a literal path, such as OData's, may hold unescaped (RFC 3986 §3.3).
var pathDelimiters = strings.NewReplacer("%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*", "%2C", ",", "%3B", ";")

func (p *plan) url(server apidoc.Server, path string) (*url.URL, error) {
	return url.Parse("https://" + server.Authority + server.Path + path)
}

// listed asks the check that the Session will apply, so that the two never disagree.
func (p *plan) listed(u *url.URL) bool {
	_, ok := p.catalog.routes.Match(p.endpoint.Method, u)
	return ok
}
