package openapi

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/poppygo/poppy-go/internal/apidoc"
	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/footprint"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// An Operation is one thing that a Company's API can do. It is shared among
// all Users, and must not be changed. Its text is the Company's, without
// control characters.
type Operation struct {
	// Name is unique within a [Client]. It is the operationId, or without one is
	// made of the method and the path, as in "get_orders_id". Operations that
	// would share a name each get a suffix that depends on nothing else in the
	// description.
	Name string
	// ID is the operationId, if there is one.
	ID string
	// API is the URL of the description, as the Company lists it.
	API string

	Method, Path         string
	Summary, Description string
	Tags                 []string
	Deprecated           bool

	// Scopes are those of the first security requirement that names any (§7).
	Scopes []string
	// NeedsSignIn reports that the description offers no way to call without
	// a token. Either way the Company has the last word.
	NeedsSignIn bool

	// ReadOnly, Idempotent and Destructive are hints, and follow from the method.
	// A GET marked "x-openai-isConsequential: true" is a write, and is sent as one.
	// Every write counts as destructive, unless that mark is false.
	ReadOnly, Idempotent, Destructive bool
	// Uploads reports that the operation takes files: see [CallOptions].
	Uploads bool

	plan *plan
	operationHandle
}

type operationHandle = hook.Handle[operationHook]

// operationHook is the private side of an [Operation], for package tools.
type operationHook struct {
	// Security has the scopes of each requirement. Any one of them is enough.
	Security [][]string
	// written is the description as the document has it.
	written string
}

// WholeDescription returns all of the Description, which is cut after 8,000 characters.
func (h operationHook) WholeDescription() string {
	return strings.TrimSpace(plaintext.Block(h.written))
}

// A Skipped is an operation that cannot be called, or a description that could
// not be read.
type Skipped struct {
	// Name is as an [Operation] would have it. For a description it is the URL.
	Name         string
	API          string
	Method, Path string
	Reason       string
}

// A plan is what it takes to turn arguments into a request.
type plan struct {
	catalog    *catalog
	endpoint   *apidoc.Endpoint
	fixedQuery []string // escaped pairs that the path itself carries
	parameters []*parameter
	body       *body

	mu          sync.Mutex
	inputSchema []byte
	compiled    *schema.Validator
}

// InputSchema returns the JSON Schema (2020-12) of the operation's arguments.
// It has no $ref and is at most 64 KiB: recursion is cut, and an outsize schema
// loses its deepest levels, where it then allows anything.
func (o *Operation) InputSchema() json.RawMessage { return slices.Clone(o.plan.schema()) }

// Servers returns the URLs that the operation can be sent to. The first is the default.
func (o *Operation) Servers() []string {
	var urls []string
	for _, server := range o.plan.endpoint.Servers.Servers {
		urls = append(urls, server.URL)
	}
	return urls
}

func (p *plan) arguments() (args []schema.Argument) {
	for _, parameter := range p.parameters {
		args = append(args, parameter.Argument)
	}
	if p.body != nil {
		args = append(args, p.body.Argument)
	}
	return args
}

func (p *plan) schema() []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inputSchema != nil {
		return p.inputSchema
	}
	text := p.catalog.schemas.Arguments(p.arguments())
	if p.catalog.keep(int64(len(text))) {
		p.inputSchema = slices.Clone(text)
	}
	return text
}

func (p *plan) validator() (*schema.Validator, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.compiled != nil {
		return p.compiled, nil
	}
	validator, err := p.catalog.schemas.Validator(p.arguments())
	if err == nil && p.catalog.keep(footprint.Of(validator)) {
		p.compiled = validator
	}
	return validator, err
}
