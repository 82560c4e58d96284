package operations

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// Extension returns the name and version by which Companies list Operations.
func Extension() discovery.Extension {
	return discovery.Extension{Name: "operations", Version: "3"}
}

// ErrMalformed means that a Company asked for approval of something that is no
// valid operation. Nothing was performed, and there is nothing to approve.
var ErrMalformed = problem.Invalid.New("malformed operation")

// maxBytes bounds an operation on every channel, as [bounded.Peek] does an API's 403.
const maxBytes = 4 << 20

var errTooLarge = fmt.Errorf("set of terms %w of 4 MiB: %w", bounded.ErrTooLarge, ErrMalformed)

// An Operation is one revision of the terms of an action that a Company has
// not performed (§3). Everything in it is the Company's text.
type Operation struct {
	// ID names the action, across its revisions.
	ID string `json:"operation_id"`
	// Revision names these terms. Revisions have no order.
	Revision string `json:"revision"`
	// Summary states the terms in prose, and may be empty. Links, images and
	// HTML in it are to be shown as the characters that they are.
	Summary string `json:"summary,omitempty"`
	// Terms is a JSON object, as the Company wrote it, so that numbers keep
	// every digit.
	Terms json.RawMessage `json:"terms"`
	// ExpiresAt is the last moment at which this revision can be approved.
	ExpiresAt time.Time `json:"expires_at"`
	// UserApprovalRequired means that no earlier instruction can approve these
	// terms: the User has to be asked. Version 3 of Operations never says so.
	UserApprovalRequired bool `json:"user_approval_required,omitempty"`
}

// Parse reads an operation object from any channel. It refuses duplicate
// member names, since the User might be shown one value and charged the other.
func Parse(data json.RawMessage) (*Operation, error) {
	if len(data) == 0 {
		return nil, fmt.Errorf("%w: it is missing", ErrMalformed)
	}
	if len(data) > maxBytes {
		return nil, errTooLarge
	}
	var op Operation
	if err := strictjson.Unmarshal(data, &op); err != nil {
		return nil, fmt.Errorf("%w: %s", ErrMalformed, plaintext.Shorten(plaintext.Line(err.Error()), 200))
	}
	switch {
	case !plaintext.IsID(op.ID):
		return nil, fmt.Errorf("%w: operation_id %s is not an ID", ErrMalformed, plaintext.Quote(op.ID))
	case !plaintext.IsID(op.Revision):
		return nil, fmt.Errorf("%w: revision %s is not an ID", ErrMalformed, plaintext.Quote(op.Revision))
	case !bytes.HasPrefix(op.Terms, []byte("{")):
		return nil, fmt.Errorf("%w: terms is not a JSON object", ErrMalformed)
	case op.ExpiresAt.IsZero():
		return nil, fmt.Errorf("%w: expires_at is missing", ErrMalformed)
	}
	// Package time reads some offsets that RFC 3339 forbids, and then cannot write them.
	if _, err := op.ExpiresAt.MarshalText(); err != nil {
		return nil, fmt.Errorf("%w: expires_at is no time of RFC 3339", ErrMalformed)
	}
	return &op, nil
}
