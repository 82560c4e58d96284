package loyalty

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// A Voucher is what a reward is claimed with.
type Voucher struct {
	Code   string `json:"code"`
	Reward string `json:"reward"`
}

// Vouchers returns those that the User was given at the Session's Company.
func Vouchers(s *poppy.Session) poppy.Records[Voucher] { return poppy.RecordsOf[Voucher](s, name) }

// A redemption is the request that the ledger keeps. Every send has its Key.
type redemption struct {
	Key  string
	Body json.RawMessage
}

// Redeem spends points on a reward, once the User has agreed. If they are to answer
// later, the error is a [*poppy.ApprovalRequiredError].
func Redeem(ctx context.Context, s *poppy.Session, reward string) (*Voucher, error) {
	body, _ := json.Marshal(map[string]string{"reward": reward}) // Strings always encode.
	request, _ := json.Marshal(redemption{rand.Text(), body})
	reply, err := send(ctx, s, poppy.Delivery{Request: request})
	if reply.Operation != nil || errors.Is(err, poppy.ErrConfirmationNeeded) {
		var result poppy.Result
		result, err = s.Propose(ctx, poppy.Proposal{
			Channel: name, Action: "redeem points", Request: request, Identity: name + " " + reward,
			Operation: reply.Operation, Terms: body, Repeatable: true,
		}, send)
		reply = operations.Reply{Outcome: operations.Performed, Response: result.Response}
	}
	switch {
	case err != nil:
		return nil, err
	case reply.Outcome == operations.NotPerformed:
		return nil, fmt.Errorf("%w: %w", operations.ErrNotPerformed, refusal(ctx, s, reply.Response))
	case reply.Outcome != operations.Performed:
		return nil, fmt.Errorf("%w: %w", operations.ErrOutcomeUnknown, refusal(ctx, s, reply.Response))
	}
	return ReadResponse(reply.Response)
}

// ReadResponse reads the [poppy.Result.Response] of a redemption that was approved later.
func ReadResponse(response *operations.Response) (*Voucher, error) {
	if response.Incomplete {
		return nil, operations.ErrIncomplete
	}
	voucher := new(Voucher)
	return voucher, json.Unmarshal(response.Body, voucher)
}

// send is the channel's one [poppy.Sender]: for the first try, for a yes by the
// callback, and for one that comes later on any instance.
func send(ctx context.Context, s *poppy.Session, d poppy.Delivery) (operations.Reply, error) {
	var r redemption
	if err := json.Unmarshal(d.Request, &r); err != nil {
		return operations.Reply{}, fmt.Errorf("%w: %w", operations.ErrNotPerformed, err)
	}
	reply, err := call(ctx, s, "loyalty:redeem", &operations.Request{
		Method: http.MethodPost, URL: "redemptions", Body: r.Body,
		Header: http.Header{"Content-Type": {"application/json"}, "Idempotency-Key": {r.Key}},
	}, d.Approval)
	if err == nil && reply.Outcome == operations.Performed {
		// The points are spent, so an error here would put the outcome in doubt for nothing.
		if err := keep(ctx, s, reply.Response); err != nil {
			slog.WarnContext(ctx, "a voucher was not stored", "error", err)
		}
	}
	return reply, err
}

func keep(ctx context.Context, s *poppy.Session, response *operations.Response) error {
	voucher, err := ReadResponse(response)
	if err != nil {
		return err
	}
	return Vouchers(s).Put(ctx, voucher.Code, voucher, time.Time{})
}
