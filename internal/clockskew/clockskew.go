// Package clockskew tells whether this machine's clock could explain a refusal.
package clockskew

import (
	"net/http"
	"time"
)

// tolerable is half of the minute that Companies commonly allow for iat.
const tolerable = 30 * time.Second

// Of returns how far this machine's clock is ahead of the Date in a response that
// has just arrived. It returns zero for too little to get a signature refused.
func Of(header http.Header) time.Duration {
	theirs, err := http.ParseTime(header.Get("Date"))
	if skew := time.Since(theirs); err == nil && skew.Abs() >= tolerable {
		return skew.Round(time.Second)
	}
	return 0
}
