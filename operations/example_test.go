package operations_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/operations"
)

// shop stands in for a client that signs, and for the Company behind it, which
// loses its first answer to an approval.
func shop() *http.Client {
	var cancelled bool
	return &http.Client{Transport: transportFunc(func(r *http.Request) (*http.Response, error) {
		switch {
		case r.Header.Get(operations.Header) == "":
			return response(http.StatusForbidden, `{"error":"approval_required","operation":{"operation_id":"cnl_81","revision":"r1",
				"summary":"Cancel order 5512 and refund 18.50 EUR.","terms":{"refund":18.50},"expires_at":"2100-01-01T00:00:00Z"}}`), nil
		case !cancelled:
			cancelled = true
			return nil, io.ErrUnexpectedEOF
		}
		return response(http.StatusOK, `{"status":"cancelled"}`), nil
	})}
}

func Example() {
	ctx, opts := context.Background(), &operations.SendOptions{HTTPClient: shop()}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://api.shop.example/orders/5512/cancel", strings.NewReader("{}"))
	if err != nil {
		log.Fatal(err)
	}
	kept, err := operations.Keep(req, 0)
	if err != nil {
		log.Fatal(err)
	}
	reply, err := kept.Send(ctx, nil, opts)
	if err != nil || reply.Operation == nil {
		log.Fatal(reply.Outcome, err)
	}
	op := reply.Operation
	fmt.Printf("%s %s\n", op.Summary, op.Terms)

	// The User has read the terms, and tapped yes.
	approval := &operations.Approval{OperationID: op.ID, Revision: op.Revision, Approver: operations.ByUser, ApprovedAt: time.Now(), InputType: "tap"}
	reply, err = operations.Settle(ctx, func(ctx context.Context, inDoubt bool) (operations.Reply, error) {
		fmt.Println("sending; in doubt:", inDoubt)
		return kept.Send(ctx, approval, opts)
	}, &operations.SettleOptions{ExpiresAt: op.ExpiresAt})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s %s\n", reply.Outcome, reply.Response.Body)
	// Output:
	// Cancel order 5512 and refund 18.50 EUR. {"refund":18.50}
	// sending; in doubt: false
	// sending; in doubt: true
	// performed {"status":"cancelled"}
}

func ExampleApproval_HeaderValue() {
	fmt.Println(operations.Approval{OperationID: "cnl_81", Revision: "r1", Approver: operations.ByAgent}.HeaderValue())
	// Output: operation_id="cnl_81", revision="r1", approver="agent" <nil>
}
