package cache

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Lifetime returns how much longer a response that has just arrived stays fresh
// (RFC 9111 §4.2), held between floor and ceiling. A response that forbids
// caching, says nothing of it or says something unreadable gets floor. The
// ceiling wins over a floor above it.
func Lifetime(h http.Header, floor, ceiling time.Duration) time.Duration {
	age, _, _ := strings.Cut(h.Get("Age"), ",")
	left := max(freshness(h), 0) - seconds(age)
	return min(max(left, floor), ceiling)
}

func freshness(h http.Header) time.Duration {
	var maxAge time.Duration
	hasMaxAge := false
	for _, line := range h.Values("Cache-Control") {
		for directive := range strings.SplitSeq(line, ",") {
			name, value, hasValue := strings.Cut(directive, "=")
			switch strings.ToLower(strings.TrimSpace(name)) {
			case "no-store":
				return 0
			case "no-cache":
				// With a value it concerns only the fields named (RFC 9111 §5.2.2.4).
				if !hasValue {
					return 0
				}
			case "max-age":
				if d := seconds(value); !hasMaxAge || d < maxAge {
					maxAge, hasMaxAge = d, true
				}
			}
		}
	}
	if hasMaxAge {
		return maxAge
	}
	expires, err := http.ParseTime(h.Get("Expires"))
	if err != nil {
		return 0
	}
	// Measuring from Date keeps the two clocks' difference out of it.
	if date, err := http.ParseTime(h.Get("Date")); err == nil {
		return expires.Sub(date)
	}
	return time.Until(expires)
}

// seconds reads delta-seconds, which stop at 2^31 (RFC 9111 §1.2.2).
func seconds(s string) time.Duration {
	n, err := strconv.ParseUint(strings.Trim(s, " \t\""), 10, 31)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0
	}
	return time.Duration(n) * time.Second
}
