package cache

import (
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const floor, ceiling = time.Minute, 24 * time.Hour

func header(lines string) http.Header {
	h := http.Header{}
	for line := range strings.Lines(lines) {
		name, value, _ := strings.Cut(line, ": ")
		h.Add(name, strings.TrimSpace(value))
	}
	return h
}

var lifetimes = map[string]time.Duration{
	"":                                    floor,
	"Cache-Control: public, max-age=3600": time.Hour,
	`Cache-Control: Max-Age="3600"`:       time.Hour,
	"Cache-Control: max-age=1":            floor,
	"Cache-Control: max-age=-5":           floor,
	"Cache-Control: max-age=soon":         floor,
	"Cache-Control: max-age=99999999999999999999999":       ceiling,
	"Cache-Control: max-age=7200, max-age=3600":            time.Hour,
	"Cache-Control: max-age=3600\nCache-Control: no-store": floor,
	"Cache-Control: no-cache, max-age=3600":                floor,
	`Cache-Control: no-cache="Set-Cookie", max-age=3600`:   time.Hour,
	"Cache-Control: max-age=3600\nAge: 1800":               30 * time.Minute,
	"Cache-Control: max-age=3600\nAge: 99999999999999":     floor,
	"Cache-Control: max-age=3600\nExpires: 0":              time.Hour,
	"Expires: 0":                                     floor,
	"Expires: Sat, 01 Jan 2000 02:00:00 GMT":         2 * time.Hour,
	"Expires: Mon, 01 Jan 0001 00:00:00 GMT\nAge: 5": floor,
	"Expires: Tue, 01 Jan 2030 03:00:00 GMT\nDate: Tue, 01 Jan 2030 00:00:00 GMT": 3 * time.Hour,
}

func TestLifetimeFollowsHTTPCachingWithinBounds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for lines, want := range lifetimes {
			if got := Lifetime(header(lines), floor, ceiling); got != want {
				t.Errorf("%q: %v, want %v", lines, got, want)
			}
		}
	})
}

func FuzzLifetime(f *testing.F) {
	for lines := range lifetimes {
		f.Add(lines)
	}
	f.Fuzz(func(t *testing.T, lines string) {
		if got := Lifetime(header(lines), floor, ceiling); got < floor || got > ceiling {
			t.Errorf("%v is out of bounds", got)
		}
	})
}
