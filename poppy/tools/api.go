package tools

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/openapi"
)

func (s *Set) listAPI(ctx context.Context) listing {
	company := s.session.Company()
	first := slices.IndexFunc(company.APIs, func(api discovery.API) bool { return api.Type == discovery.TypeOpenAPI })
	if first < 0 {
		return listing{}
	}
	client, err := openapi.Connect(ctx, s.session, nil)
	if err != nil {
		return failedListing(poppy.ChannelAPI, company.APIs[first].URL, err)
	}
	l := listing{client: client}
	unread := hook.Of(client).Unread()
	for _, description := range unread {
		l.skip(poppy.ChannelAPI, description.Name, description.Reason)
		l.skipped[len(l.skipped)-1].Err = errors.New(description.Reason)
	}
	// The hints of the Company's scopes are all else that the entries depend on.
	l.api = hook.Of(client).Shared(scopesKey(company), func(charge func(int64)) any {
		return newAPITools(listOperations(client, company, len(unread)), charge)
	}).(*apiTools)
	return l
}

func scopesKey(company *discovery.Company) string {
	digest := sha256.Sum256(toJSON(company.Scopes))
	return string(digest[:])
}

// listOperations leaves out the descriptions that could not be read, of which there are that many.
func listOperations(client *openapi.Client, company *discovery.Company, unread int) (l listing) {
	for _, skipped := range slices.Collect(client.Skipped())[unread:] {
		l.skip(poppy.ChannelAPI, skipped.Name, skipped.Reason)
	}
	for op := range client.Operations() {
		if completionRoute.MatchString(op.Path) || completionName(op.ID) {
			l.skip(poppy.ChannelAPI, op.Name, errCompletion.Error())
			continue
		}
		l.entries = append(l.entries, apiEntry(op, company))
	}
	return l
}

// An operation is one of an API's, in a Set.
type operation struct {
	set    *Set
	client *openapi.Client
	*openapi.Operation
}

func apiEntry(op *openapi.Operation, company *discovery.Company) *Entry {
	route := op.Method + " " + op.Path
	return &Entry{
		ID: cmp.Or(op.ID, op.Name), Channel: poppy.ChannelAPI, Description: describeOperation(op, op.Description),
		Hints:  Hints{ReadOnly: op.ReadOnly, Destructive: !op.ReadOnly && !reversible(op, company), Idempotent: op.Idempotent},
		origin: op.API + " " + route, keywords: route, tags: op.Tags, deprecated: op.Deprecated,
		schema: op.InputSchema,
		prepare: func(ctx context.Context, in *Catalog, args json.RawMessage) (*request, error) {
			return (&operation{in.set, in.client, op}).prepare(ctx, args)
		},
		uncut: func() string { return describeOperation(op, hook.Of(op).WholeDescription()) },
	}
}

// describeOperation puts the rest of what is said of the operation around its description.
func describeOperation(op *openapi.Operation, description string) string {
	if !strings.HasPrefix(description, op.Summary) {
		description = strings.TrimSpace(op.Summary + "\n\n" + description)
	}
	description = cmp.Or(description, plaintext.Line(op.Method+" "+op.Path))
	if op.Deprecated {
		description += "\n\nDeprecated."
	}
	return description
}

// reversible goes by the hints of the operation's scopes, where a scope without
// any counts as irreversible (§4.7), and by the description if it names no scope.
func reversible(op *openapi.Operation, company *discovery.Company) bool {
	if len(op.Scopes) == 0 {
		return !op.Destructive
	}
	return pipeline.ReversibleRequest(company, op.Method, hook.Of(op).Security...)
}

func (op *operation) prepare(ctx context.Context, args json.RawMessage) (*request, error) {
	var files []File
	req, err := op.client.NewRequest(ctx, op.Name, args, &openapi.CallOptions{
		OpenFile: func(ctx context.Context, name string) (openapi.File, error) {
			file, err := op.set.opts.file(ctx, name)
			if err != nil {
				return openapi.File{}, applicationError{err}
			}
			file.Name = cmp.Or(file.Name, name)
			files = append(files, file)
			return openapi.File{Name: file.Name, ContentType: file.ContentType, Data: file.Data}, nil
		},
	})
	if err != nil {
		return nil, err
	}
	kept, err := operations.Keep(req, op.set.session.Limits().RequestBytes)
	if err != nil {
		return nil, err
	}
	// A parameter can fill in any part of a path, and a body can be a JSON-RPC call.
	if completionRoute.MatchString(req.URL.Path) || namesCompletion(kept.Body) {
		return nil, errCompletion
	}

	r := &request{
		identity: approvals.RequestIdentity(kept),
		send:     func(ctx context.Context) (output, error) { return op.send(ctx, kept) },
		propose: func(ctx context.Context) (poppy.Proposal, error) {
			if err := hook.Of(op.set.session).StepUp(ctx, kept); err != nil {
				return poppy.Proposal{}, err
			}
			if err := op.signInFirst(ctx, kept.URL); err != nil {
				return poppy.Proposal{}, err
			}
			return poppy.Proposal{
				Channel: poppy.ChannelAPI, Action: kept.String(), Request: toJSON(kept), HTTPRequest: kept,
				Terms: approvals.ShowRequest(kept, wholeBody(files, kept.Body)), Always: op.kind(kept),
			}, nil
		},
	}
	for _, file := range files {
		if !file.Picked {
			r.unpicked = append(r.unpicked, file.Name)
		}
	}
	return r, nil
}

// kind returns what the User may always allow of a request, or "".
func (op *operation) kind(kept *operations.Request) string {
	if !approvals.MayAlwaysAllow(op.ID, op.Summary+"\n"+op.Description, op.InputSchema()) {
		return ""
	}
	return approvals.RequestKind(kept)
}

// signInFirst spares a User who is signed out from confirming a request that is
// bound to come back for a sign-in, and then confirming it again.
func (op *operation) signInFirst(ctx context.Context, url string) error {
	s := op.set
	unknown := func(scope string) bool {
		_, offered := s.session.Company().Scopes[scope]
		return !offered
	}
	if !op.NeedsSignIn || len(op.Scopes) == 0 || slices.ContainsFunc(op.Scopes, unknown) {
		return nil
	}
	if stamp, err := hook.Of(s.session).Stamp(ctx); stamp != "" || err != nil {
		return err
	}
	route, err := destination.List(url, destination.Destination{Kind: destination.Route, Service: op.Servers()[0]}, nil)
	if err != nil {
		return err
	}
	err = hook.Of(s.session).RequireSignIn(ctx, url, op.Scopes, false, pipeline.Options{Endpoint: route})
	if e, ok := errors.AsType[*poppy.SignInRequiredError](err); ok && e.Request.ID == "" {
		return nil // No sign-in is possible, so the Company has the last word.
	}
	return err
}

// wholeBody returns the name of the file that is all of body, or "".
func wholeBody(files []File, body []byte) string {
	if len(files) == 1 && bytes.Equal(files[0].Data, body) {
		return files[0].Name
	}
	return ""
}

func (op *operation) send(ctx context.Context, kept *operations.Request) (output, error) {
	req, err := http.NewRequestWithContext(ctx, kept.Method, kept.URL, bytes.NewReader(kept.Body))
	if err != nil {
		return output{}, outcome.NotPerformed(err)
	}
	req.Header = kept.Header
	answer := func(status int, header http.Header, body []byte) *operations.Response {
		return &operations.Response{Status: status, Header: header, Body: body, Declared: hook.Of(op.set.session).View().Declared(ctx, kept, header)}
	}
	resp, err := op.client.Do(req)
	if e, ok := ofThisCall[*poppy.StatusError](err); ok {
		refusal := failure(op.set.domain(), answer(e.Status, e.Header, e.Body))
		if !op.ReadOnly {
			refusal.Err = err
		}
		return output{}, refusal
	}
	if e, ok := errors.AsType[*openapi.ResultError](err); ok && !op.ReadOnly {
		out := incomplete
		out.Header = answerHeaders(answer(e.Response.Status, e.Response.Header, nil))
		return out, nil
	}
	if err != nil {
		return output{}, withRefusal(err)
	}
	return readAPIAnswer(answer(resp.Status, resp.Header, resp.Body)), nil
}
