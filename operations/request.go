package operations

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
)

const (
	defaultMaxRequestBytes  = 32 << 20
	defaultMaxResponseBytes = 16 << 20
	defaultResponseTimeout  = 2 * time.Minute
)

// A Request is an HTTP request, kept exactly so that it can be sent again with
// an approval (§6). Its JSON form is for storage, and holds the whole body.
type Request struct {
	Method string      `json:"method"`
	URL    string      `json:"url"`
	Header http.Header `json:"header,omitempty"`
	Body   []byte      `json:"body,omitempty"`
}

// Keep copies req, less its tokens and signatures, and leaves req ready to be
// sent. It refuses a body of more than maxBytes; zero means 32 MiB.
func Keep(req *http.Request, maxBytes int64) (*Request, error) {
	kept := &Request{Method: cmp.Or(req.Method, http.MethodGet), URL: req.URL.String(), Header: headers.WithoutOwn(req.Header)}
	kept.Header.Del(Header)
	if req.Body == nil || req.Body == http.NoBody {
		return kept, nil
	}
	body, err := bounded.Request(req, cmp.Or(maxBytes, defaultMaxRequestBytes))
	if err != nil {
		return nil, err
	}
	kept.Body, req.Body = body, io.NopCloser(bytes.NewReader(body))
	return kept, nil
}

// String returns the method and the URL, without its query.
func (r Request) String() string { return r.Method + " " + r.target() }

func (r Request) target() string {
	target, _, _ := strings.Cut(r.URL, "?")
	target, _, _ = strings.Cut(target, "#")
	return target
}

// Format writes [Request.String] for every verb: a body can hold anything.
func (r Request) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, r.String()) }

// LogValue returns [Request.String].
func (r Request) LogValue() slog.Value { return slog.StringValue(r.String()) }

// SendOptions configure [Request.Send].
type SendOptions struct {
	// HTTPClient sends the request, and is what signs it. Its redirect policy is
	// not used: an approval follows no redirect. Nil is a guarded client that
	// signs nothing.
	HTTPClient *http.Client
	// MaxBytes limits the response's body. Zero means 16 MiB.
	MaxBytes int64
	// ResponseTimeout limits the time to read that body. Zero means 2 minutes.
	// Past either limit the Response is Incomplete.
	ResponseTimeout time.Duration
}

// Send sends r once, with approval unless that is nil, and reads the reply. Its
// error matches [ErrNotPerformed] if it is certain that this send did nothing.
func (r *Request) Send(ctx context.Context, approval *Approval, opts *SendOptions) (Reply, error) {
	opts = cmp.Or(opts, &SendOptions{})
	req, err := r.build(ctx, approval)
	if err != nil {
		return Reply{Outcome: NotPerformed}, outcome.NotPerformed(r.withoutQuery(err))
	}
	resp, err := guard.Client(opts.HTTPClient).Do(req)
	if err != nil {
		err = r.withoutQuery(err)
		if outcome.IsNotPerformed(err) || guard.NotSent(err) {
			return Reply{Outcome: NotPerformed}, outcome.NotPerformed(err)
		}
		return Reply{Outcome: Unknown}, outcome.Unknown(err)
	}
	bounded.Within(resp, cmp.Or(opts.ResponseTimeout, defaultResponseTimeout))
	defer resp.Body.Close()

	// A malformed operation is a refusal like any other 403.
	reply, _ := ReadReply(resp)
	body, err := bounded.Body(resp, cmp.Or(opts.MaxBytes, defaultMaxResponseBytes), "the response")
	reply.Response = &Response{Status: resp.StatusCode, Header: resp.Header, Body: body, Incomplete: err != nil}
	return reply, nil
}

// withoutQuery takes r's query out of an error that net/http has just made.
func (r *Request) withoutQuery(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		failed.URL = r.target()
	}
	return err
}

func (r *Request) build(ctx context.Context, approval *Approval) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, r.Method, r.URL, bytes.NewReader(r.Body))
	if err != nil {
		return nil, err
	}
	req.Header = headers.WithoutOwn(r.Header)
	if approval == nil {
		return req, nil
	}
	value, err := approval.HeaderValue()
	if err != nil {
		return nil, err
	}
	req.Header.Set(Header, value)
	if first := req.Header.Get("Idempotency-Key"); first != "" {
		req.Header.Set("Idempotency-Key", approvedKey(first, value))
	}
	return req, nil
}

// approvedKey returns the Idempotency-Key of an approved request. The first
// request's key would replay the 403 (§6). This one is derived, so that every
// resend from any machine has the same one.
func approvedKey(first, approval string) string {
	id := uuid.NewSHA1(uuid.NameSpaceURL, []byte(first+"\n"+approval))
	id[6] = id[6]&0x0f | 0x40 // APIs that check a key's form expect version 4.
	if strings.HasPrefix(first, `"`) {
		return `"` + id.String() + `"`
	}
	return id.String()
}
