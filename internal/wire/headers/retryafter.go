package headers

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// LongestHold bounds how long a wait keeps back other requests than the one that
// drew it. An absurd one would otherwise shut Users out for years.
const LongestHold = 24 * time.Hour

// longest keeps a wait from overflowing.
const longest = 100 * 365 * 24 * time.Hour

// RetryAfter returns a response's Retry-After, in seconds or as an HTTP date. It reports
// false if there is none that it can read.
func RetryAfter(header http.Header) (time.Duration, bool) {
	value := strings.TrimSpace(header.Get("Retry-After"))
	if value == "" {
		return 0, false
	}
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, uint64(longest/time.Second))) * time.Second, true
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	// The date is on the server's clock, so measure from that clock if it is shown.
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(max(until.Sub(now), 0), longest), true
}

// AskedWait returns the wait of a 429 or a 503, and zero for any other status.
func AskedWait(status int, header http.Header) time.Duration {
	if status != http.StatusTooManyRequests && status != http.StatusServiceUnavailable {
		return 0
	}
	wait, _ := RetryAfter(header)
	return wait
}
