package remotesigner

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/cloudflare/circl/blindsign/blindrsa"
)

// variant is the one whose signatures verify as PS384. The randomized variants
// sign a prefix too. It is safe only for a message that the signer cannot guess
// (RFC 9474 §7.3), and each JWT has a random jti, made on the device.
const variant = blindrsa.SHA384PSSDeterministic

// maxMessageBytes bounds a request and its answer, which need 2 KiB or so.
const maxMessageBytes = 16 << 10

var base64url = base64.RawURLEncoding.Strict()

type request struct {
	KeyID        string `json:"kid"`
	SigningInput string `json:"signing_input,omitempty"`
	Blinded      string `json:"blinded_message,omitempty"`
}

type answer struct {
	Signature   string `json:"signature,omitempty"`
	Code        string `json:"error,omitempty"`
	Description string `json:"error_description,omitempty"`
}

// An Error is an answer from the operator's server other than a signature. It is
// never a Company's doing.
type Error struct {
	// Status is the HTTP status: 401 when the User must sign in to the
	// application again, 403 when the operator declined, and 429 at a rate limit.
	Status int
	// Code is unauthenticated, rate_limited, refused, unknown_key,
	// invalid_request or unavailable. It is empty if something other than the
	// handler answered, such as a proxy.
	Code string
	// Description is the handler's explanation, if any.
	Description string
	// RetryAfter is how long to wait, or zero if the server named no time.
	RetryAfter time.Duration
}

// Error gives the status, the explanation and the wait.
func (e *Error) Error() string {
	text := fmt.Sprintf("the remote signer answered %d %s", e.Status, http.StatusText(e.Status))
	switch {
	case e.Description != "":
		text += ": " + plaintext.Shorten(plaintext.Line(e.Description), 200)
	case e.Status/100 == 3:
		text += ": redirects are not followed, so configure its final URL"
	}
	if e.RetryAfter > 0 {
		text += fmt.Sprintf(": try again in %v", e.RetryAfter)
	}
	return text
}

// As serves poppy.Explain.
func (*Error) As(target any) bool { return problem.Application.Note(target, "") }
