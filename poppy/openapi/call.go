package openapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// CallOptions come from the application, where arguments may come from a model.
// Nil means the defaults.
type CallOptions struct {
	// Files are those that the arguments may name. Where an operation takes a
	// file, its argument is the [File.Name] of one of these, and never a path.
	Files []File
	// OpenFile, if set, is asked for a name that is not among Files. The name
	// is as untrusted as the arguments. It returns [ErrNoFile] to refuse.
	OpenFile func(ctx context.Context, name string) (File, error)
	// Header is added to the request, and replaces what the arguments set.
	Header http.Header
	// Server is one of [Operation.Servers]. The default is the first.
	Server string
}

// A File is content to upload.
type File struct {
	// Name is what the arguments call it. The Company sees only its last element.
	Name string
	// ContentType defaults to a guess from the name, the data and the operation.
	ContentType string
	Data        []byte
}

func (o *CallOptions) file(ctx context.Context, name string) (File, error) {
	for _, file := range o.Files {
		if file.Name == name {
			return file, nil
		}
	}
	if o.OpenFile == nil {
		return File{}, ErrNoFile
	}
	return o.OpenFile(ctx, name)
}

// A Response is an API's answer, read in full.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// ReadResponse returns what [Client.Call] would have, for a request that was
// approved later. response is that of a [poppy.Result] or a
// [poppy.NotPerformedError]. If it is no longer kept, the error is
// [operations.ErrIncomplete], and the outcome stands.
func ReadResponse(response *operations.Response) (*Response, error) {
	if response == nil || response.Incomplete {
		return nil, operations.ErrIncomplete
	}
	resp := &Response{Status: response.Status, Header: response.Header, Body: response.Body}
	switch {
	case resp.Status == 0:
		return nil, errors.New("the response is not that of an API")
	case resp.Status/100 != 2:
		return nil, resp.failure()
	}
	return resp, nil
}

func (r *Response) failure() error {
	return &poppy.StatusError{Status: r.Status, RetryAfter: headers.AskedWait(r.Status, r.Header), Header: r.Header, Body: r.Body}
}

// Decode reads a JSON body into v, as [json.Unmarshal] does, but with numbers
// in an interface kept as [json.Number]. An empty body leaves v as it is.
func (r *Response) Decode(v any) error {
	body, err := strictjson.Clean(r.Body)
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	if err := strictjson.Check(body); err != nil {
		return fmt.Errorf("the body, of type %s: %w", plaintext.Quote(r.Header.Get("Content-Type")), err)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	return decoder.Decode(v)
}

// Call calls the named operation and decodes its JSON result as a T.
// The arguments and errors are those of [Client.Call].
func Call[T any](ctx context.Context, c *Client, name string, args any, opts *CallOptions) (T, error) {
	var result, zero T
	resp, err := c.Call(ctx, name, args, opts)
	if err != nil {
		return zero, err
	}
	if err := resp.Decode(&result); err != nil {
		return zero, c.failed(name, &ResultError{Response: resp, Err: err})
	}
	return result, nil
}

// Call is [Client.NewRequest] followed by [Client.Do].
func (c *Client) Call(ctx context.Context, name string, args any, opts *CallOptions) (*Response, error) {
	req, err := c.NewRequest(ctx, name, args, opts)
	if err != nil {
		return nil, err
	}
	resp, err := c.send(req)
	if err != nil {
		return nil, c.failed(name, err)
	}
	return resp, nil
}

// NewRequest checks the arguments and builds the named operation's request,
// without sending it. The request holds no secret of the Session's, and its
// GetBody gives the body again, so it can be shown and stored.
//
// The arguments are one JSON object, as [Operation.InputSchema] describes it:
// a [json.RawMessage], or a map or struct for [json.Marshal], or nil for none.
// If they are at fault, the error is an [*ArgumentError].
func (c *Client) NewRequest(ctx context.Context, name string, args any, opts *CallOptions) (*http.Request, error) {
	op, err := c.Operation(name)
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	ctx = context.WithValue(ctx, consequentialKey{}, outcome.Safe(op.Method) && !op.ReadOnly)
	req, err := op.request(ctx, args, cmp.Or(opts, &CallOptions{}))
	if err != nil {
		return nil, outcome.NotPerformed(c.failed(name, err))
	}
	return req, nil
}

// Do sends a request through the Session and reads the answer. A status outside
// 2xx is a [*poppy.StatusError], and a success whose body is cut off or over the limit
// is a [*ResultError]. A needed sign-in or approval is the Session's own error.
func (c *Client) Do(req *http.Request) (*Response, error) {
	resp, err := c.send(req)
	if err != nil {
		return nil, c.failed(req.Method+" "+req.URL.EscapedPath(), err)
	}
	return resp, nil
}

// consequentialKey marks a request as a write, although its method is a read's.
type consequentialKey struct{}

func (c *Client) send(req *http.Request) (*Response, error) {
	consequential, _ := req.Context().Value(consequentialKey{}).(bool)
	write := consequential || !outcome.Safe(req.Method)
	answer, err := c.http.Do(req)
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	resp := &Response{Status: answer.StatusCode, Header: answer.Header}
	if req.Method != http.MethodHead { // whose Content-Length is that of a body not sent
		resp.Body, err = bounded.Body(answer, c.maxResponse, "the response")
	}
	switch {
	case resp.Status/100 != 2 && err != nil:
		return nil, markStatus(write, answer, fmt.Errorf("%w, and its body is unreadable: %w", resp.failure(), err))
	case resp.Status/100 != 2:
		return nil, markStatus(write, answer, resp.failure())
	case err != nil:
		return nil, problem.At(c.company, &ResultError{Response: resp, Err: err})
	}
	return resp, nil
}

// markStatus says what an answer outside 2xx means for a write.
func markStatus(write bool, answer *http.Response, err error) error {
	// After a redirect, the status is that of some other request.
	redirected := answer.Request != nil && answer.Request.Response != nil
	switch {
	case outcome.Refuses(answer.StatusCode) && !redirected:
		return outcome.NotPerformed(err)
	case !write:
		return err
	}
	return outcome.Unknown(err)
}

func (c *Client) failed(what string, err error) error {
	return problem.Errorf(c.company, "%s at %s: %w", label(what), c.company, err)
}
