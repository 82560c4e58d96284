package session

import (
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// A RateLimitError means that a Company answered 429, or asked earlier for a
// wait that is not over (§5.6). The request was not acted on.
type RateLimitError struct {
	// Company is the Company's domain.
	Company string
	// RetryAfter is how long to wait before sending again. It is zero when the
	// Company named no time.
	RetryAfter time.Duration
}

// Error names the Company and the wait.
func (e *RateLimitError) Error() string {
	if e.RetryAfter <= 0 {
		return fmt.Sprintf("%s is limiting requests: try again later", e.Company)
	}
	return fmt.Sprintf("%s is limiting requests: try again in %v", e.Company, (e.RetryAfter + time.Second - 1).Truncate(time.Second))
}

// As serves poppy.Explain.
func (e *RateLimitError) As(target any) bool { return problem.RateLimited.Note(target, e.Company) }
