package clock

import (
	"net/http"
	"time"
)

// tolerable is half of the minute that Companies commonly allow for iat.
const tolerable = 30 * time.Second

// Ahead reports whether a stored time that should have passed is so far in the
// future that a faster clock than this one wrote it.
func Ahead(t time.Time) bool { return time.Until(t) >= tolerable }

// Skew returns how far this machine's clock is ahead of the Date in a response that
// has just arrived. It returns zero for too little to get a signature refused.
func Skew(header http.Header) time.Duration {
	theirs, err := http.ParseTime(header.Get("Date"))
	if skew := time.Since(theirs); err == nil && skew.Abs() >= tolerable {
		return skew.Round(time.Second)
	}
	return 0
}
