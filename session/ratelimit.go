package session

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// maxRetryAfter keeps an absurd Retry-After from overflowing, or from shutting
// a User out for years.
const maxRetryAfter = 24 * time.Hour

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

// RetryAfter reads a response's Retry-After header, in seconds or as an HTTP
// date, up to 24 hours. It reports false if there is none that it can read.
func RetryAfter(header http.Header) (time.Duration, bool) {
	value := strings.TrimSpace(header.Get("Retry-After"))
	if value == "" {
		return 0, false
	}
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, uint64(maxRetryAfter/time.Second))) * time.Second, true
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	// The date is on the Company's clock, so measure from that clock if it is shown.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(until.Sub(now), 0), maxRetryAfter), true
}
