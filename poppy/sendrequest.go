package poppy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"math"
	"net/http"

	"github.com/google/uuid"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/operations"
)

// renewalKey marks the context of a request for fresh terms.
type renewalKey struct{}

// packRequest returns the request of a proposal on [ChannelAPI]. That is r's JSON, but a
// large body follows it as it is.
func packRequest(r operations.Request) []byte {
	var large []byte
	if len(r.Body) > approvals.LargeRequest {
		large, r.Body = r.Body, nil
	}
	head, _ := json.Marshal(r) // It holds only strings and bytes.
	return append(head, large...)
}

func unpackRequest(packed []byte) (r operations.Request, err error) {
	decoder := json.NewDecoder(bytes.NewReader(packed))
	err = decoder.Decode(&r)
	if rest := packed[decoder.InputOffset():]; len(rest) > approvals.LargeRequest {
		r.Body = rest
	}
	return r, err
}

// sendRequest is the [Sender] of [ChannelAPI].
func sendRequest(ctx context.Context, s *Session, d Delivery) (operations.Reply, error) {
	return sendRequestBy(ctx, s, s.ClientFor(&ClientOptions{Effect: EffectWrite}), d)
}

func sendRequestBy(ctx context.Context, s *Session, client *http.Client, d Delivery) (operations.Reply, error) {
	request, err := unpackRequest(d.Request)
	if err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	if key := request.Header.Get("Idempotency-Key"); key != "" && ctx.Value(renewalKey{}) != nil {
		// The first key would replay the expired terms.
		fresh := uuid.NewString()
		if key[0] == '"' {
			fresh = `"` + fresh + `"`
		}
		request.Header.Set("Idempotency-Key", fresh)
	}
	limits := s.Limits()
	reply, err := request.Send(ctx, d.Approval, &operations.SendOptions{HTTPClient: client, MaxBytes: limits.ResponseBytes, ResponseTimeout: limits.ResponseTimeout})
	if err == nil {
		reply.Response.Declared = s.core.View().Declared(ctx, &request, reply.Response.Header)
	}
	if err == nil && d.Approval == nil && (reply.Response.Status == http.StatusFound || reply.Response.Status == http.StatusSeeOther) {
		// It is the usual "done, see there", and no resend could tell more.
		reply.Outcome = operations.Sent
	}
	return reply, err
}

// An overflow keeps a success open if its body is more than the ledger reads, for a
// caller who is waiting to read it.
type overflow struct {
	next     http.RoundTripper
	limit    int64
	response *http.Response
}

// send is [sendRequest] through o.
func (o *overflow) send(ctx context.Context, s *Session, d Delivery) (operations.Reply, error) {
	o.next = s.ClientFor(&ClientOptions{Effect: EffectWrite}).Transport
	o.limit = min(s.Limits().ResponseBytes, math.MaxInt64-1)
	return sendRequestBy(ctx, s, &http.Client{Transport: o}, d)
}

func (o *overflow) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := o.next.RoundTrip(req)
	if err != nil || resp.StatusCode/100 != 2 {
		return resp, err
	}
	head, err := io.ReadAll(io.LimitReader(resp.Body, o.limit+1))
	if int64(len(head)) > o.limit {
		o.response = new(*resp)
		o.response.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(bytes.NewReader(head), resp.Body), resp.Body}
	} else {
		_ = resp.Body.Close()
	}
	resp.Body = io.NopCloser(bounded.Broken(head, cmp.Or(err, io.EOF)))
	return resp, nil
}
