package tools

import (
	"regexp"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
)

func TestAdviceInDoubtNeverSaysThatNothingWasDoneOrToCallAgain(t *testing.T) {
	w := &writer{company: "shop.example", limit: 1000}
	misleads := regexp.MustCompile(`(?i)not done|nothing was|call again|try again|correct it`)
	for _, cause := range []error{
		&poppy.SignInRequiredError{Request: &poppy.SignInRequest{ID: "waiting"}}, &CompanyError{}, &session.RateLimitError{},
		discovery.ErrNotAllowed, poppy.ErrTooMany,
	} {
		for _, err := range []error{outcome.Unknown(cause), &poppy.OutcomeUnknownError{Approval: &poppy.Approval{Outcome: operations.Unknown}, Err: cause}} {
			if text := w.advice(err); !strings.HasPrefix(text, inDoubtAdvice) || misleads.MatchString(text) {
				t.Errorf("for a %T in a %T: %s", cause, err, text)
			}
		}
	}
}
