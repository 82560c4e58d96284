package tools

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/openapi"
)

// An ownTool is one that this package defines, over a typed client.
type ownTool struct {
	id, description string
	channel         poppy.Channel
	hints           Hints
	schema          json.RawMessage
	// needs is the extension that an added tool is offered with.
	needs discovery.Extension
	// rename, if set, gives arguments the schema's names.
	rename func(json.RawMessage) json.RawMessage
	// run gets arguments that fit the schema.
	run func(ctx context.Context, s *Set, args json.RawMessage) (output, error)
	// question, if set, completes the confirmation of a call.
	question func(ctx context.Context, s *Set, call *ownCall, p *poppy.Proposal) error
	// complete, if set, fills in what only a call's arguments tell of its request.
	complete func(ctx context.Context, s *Set, args json.RawMessage, req *request) error
	// proposesItself and sometimesReads are those of its [Entry].
	proposesItself, sometimesReads bool

	compile   sync.Once
	validator *schema.Validator
	broken    error
}

var (
	reads    = Hints{ReadOnly: true, Idempotent: true}
	undoable = Hints{}
	final    = Hints{Destructive: true}
)

// with makes the run of a tool whose arguments decode into an A.
func with[A any](run func(context.Context, *Set, A) (output, error)) func(context.Context, *Set, json.RawMessage) (output, error) {
	return func(ctx context.Context, s *Set, args json.RawMessage) (output, error) {
		var decoded A
		if err := json.Unmarshal(args, &decoded); err != nil {
			return output{}, outcome.NotPerformed(badArgument("", "cannot be read: "+strings.TrimPrefix(err.Error(), "json: ")))
		}
		return run(ctx, s, decoded)
	}
}

// accountTools stands in for the tools that a server lists only to a signed-in User.
var accountTools = &ownTool{
	id: "list_account_tools", channel: poppy.ChannelMCP, hints: reads, schema: objectSchema(""),
	description: "This company has more tools, for a signed-in user. Call this if the task needs the user's account and no other tool fits.",
}

func init() { accountTools.run = listAccountTools }

func listAccountTools(ctx context.Context, s *Set, _ json.RawMessage) (output, error) {
	c, err := s.signedInCatalog(ctx)
	if err != nil {
		return output{}, err
	}
	entries := slices.DeleteFunc(slices.Clone(c.others), func(e *Entry) bool { return e.Channel != poppy.ChannelMCP })
	return output{Value: toJSON(summarize(entries)), Note: "These tools can be used now."}, nil
}

func (s *Set) listOwn(ctx context.Context) listing {
	l := s.listShopping(ctx)
	for _, tool := range slices.Concat(s.chatTools(), s.errandTools(), s.taskTools(), s.pageTools(), addedTools(s.session)) {
		l.entries = append(l.entries, tool.entry(s))
	}
	return l
}

func (t *ownTool) entry(s *Set) *Entry {
	return &Entry{
		ID: t.id, Channel: t.channel, Description: t.description, Hints: t.hints, own: true,
		sometimesReads: t.sometimesReads,
		proposesItself: t.proposesItself || t.needs.Name != "" && !t.hints.ReadOnly,
		schema:         func() json.RawMessage { return t.schema },
		prepare: func(ctx context.Context, _ *Catalog, args json.RawMessage) (*request, error) {
			req, err := t.prepare(s, args)
			if err == nil && t.complete != nil {
				err = t.complete(ctx, s, args, req)
			}
			return req, err
		},
	}
}

// An ownCall is both the stored request and the terms of a confirmation.
type ownCall struct {
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
	// Earlier are the messages that a yes to this one confirms too.
	Earlier json.RawMessage `json:"earlier_messages,omitempty"`
}

// confirmedKey holds the [ownCall] that has had its yes, in the context of its run.
type confirmedKey struct{}

func (t *ownTool) prepare(s *Set, args json.RawMessage) (*request, error) {
	args = t.renamed(args)
	if err := t.check(args); err != nil {
		return nil, err
	}
	call := ownCall{Tool: ownPrefix + t.id, Arguments: args}
	identity := call.Tool + "\n" + approvals.Canonical(args)
	return &request{
		identity: identity,
		send:     func(ctx context.Context) (output, error) { return t.run(ctx, s, args) },
		propose: func(ctx context.Context) (p poppy.Proposal, err error) {
			p = poppy.Proposal{Channel: poppy.ChannelTool, Action: call.Tool, Identity: identity}
			// A message can ask for anything, a payment too, so each is asked about.
			if t.channel != poppy.ChannelConversation {
				p.Always = call.Tool
			}
			if t.question != nil {
				err = t.question(ctx, s, &call, &p)
			}
			p.Request, p.Terms = toJSON(call), plaintext.SpelledOut(call)
			return p, err
		},
		sender: sendOwn,
	}, nil
}

func (t *ownTool) renamed(args json.RawMessage) json.RawMessage {
	if t.rename == nil {
		return args
	}
	return t.rename(args)
}

func (t *ownTool) check(args json.RawMessage) error {
	t.compile.Do(func() { t.validator, t.broken = schema.Compile(t.schema) })
	if t.broken != nil {
		return t.broken
	}
	decoder := json.NewDecoder(bytes.NewReader(args))
	decoder.UseNumber()
	var value any
	if err := decoder.Decode(&value); err != nil {
		return err
	}
	if !schema.Ordinary(value) {
		return badArgument("", "have a number that is out of range")
	}
	var problems []openapi.Problem
	for _, p := range t.validator.Check(value) {
		problems = append(problems, asProblem(p))
	}
	if problems != nil {
		return ownArgumentError{&ArgumentError{Problems: problems}}
	}
	return nil
}

// adviceHeader keeps a refusal's advice in the ledger. No Company's header is stored beside it.
const adviceHeader = "Poppy-Advice"

// deliver runs a call that the User has confirmed, for the ledger.
func (t *ownTool) deliver(ctx context.Context, s *Set, args json.RawMessage) (operations.Reply, error) {
	out, err := t.run(ctx, s, t.renamed(args))
	if e, ok := errors.AsType[*CompanyError](err); ok && (t.hints.ReadOnly || outcome.IsNotPerformed(err)) {
		refusal := &operations.Response{Status: e.Status, Header: http.Header{adviceHeader: {e.advice}}, Body: e.forModel()}
		return operations.Reply{Outcome: operations.NotPerformed, Response: refusal}, nil
	}
	if err != nil && t.hints.ReadOnly {
		err = outcome.NotPerformed(err)
	}
	if err != nil {
		return operations.Reply{}, err
	}
	return operations.Reply{Outcome: operations.Performed, Response: &operations.Response{Body: toJSON(out)}}, nil
}

func builtInTools() []*ownTool {
	tools := slices.Concat(chatTools, taskTools, pageTools)
	for _, tool := range shopping {
		tools = append(tools, tool.ownTool)
	}
	return append(tools, accountTools, errandsTool)
}

// sendOwn is the sender for [poppy.ChannelTool].
func sendOwn(ctx context.Context, in *poppy.Session, d poppy.Delivery) (operations.Reply, error) {
	var call ownCall
	if err := json.Unmarshal(d.Request, &call); err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	for _, tool := range slices.Concat(builtInTools(), addedTools(in)) {
		if ownPrefix+tool.id == call.Tool {
			s := New(in, nil)
			defer func() { _ = s.Close() }() // The outcome stands, whatever becomes of a connection.
			return tool.deliver(context.WithValue(ctx, confirmedKey{}, call), s, call.Arguments)
		}
	}
	return operations.Reply{}, outcome.NotPerformed(fmt.Errorf("%w in this version: %s", ErrNoTool, call.Tool))
}
