package poppytest

import (
	"fmt"
	"maps"
	"regexp"
	"strings"
	"testing"
	"time"
)

func FuzzWildcardMatch(f *testing.F) {
	f.Add("/v1/orders/*/cancel", "/v1/orders/1/cancel")
	f.Add("*a*a", "a")
	f.Add("**/token", "/t1/token")
	f.Fuzz(func(t *testing.T, pattern, s string) {
		re, err := regexp.Compile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `.*`) + `$`)
		if err != nil || strings.ContainsRune(pattern+s, '\uFFFD') {
			t.Skip()
		}
		if got := wildcardMatch(pattern, s); got != re.MatchString(s) {
			t.Errorf("wildcardMatch(%q, %q) = %v", pattern, s, got)
		}
	})
}

func FuzzParseExtensions(f *testing.F) {
	f.Add(`"operations";v="3", "shop.example/a\"b";v="1";x`)
	f.Add(`"links";v="1", "links";v="2"`)
	f.Add(`("links");v="1", links;v=1`)
	f.Fuzz(func(t *testing.T, header string) {
		declared, err := parseExtensions([]string{header})
		if err != nil || len(declared) == 0 {
			return
		}
		var lines []string
		for name, version := range declared {
			lines = append(lines, fmt.Sprintf("%q;v=%q", name, version))
		}
		if again, err := parseExtensions(lines); err != nil || !maps.Equal(again, declared) {
			t.Errorf("%q declares %q, which reads back as %q: %v", header, declared, again, err)
		}
		if _, err := parseExtensions([]string{header, lines[0]}); err == nil {
			t.Errorf("%q can declare %s twice", header, lines[0])
		}
	})
}

func TestAJTIIsRememberedForAPeriodAndThenDropped(t *testing.T) {
	s, start := seenIDs{period: time.Minute}, time.Now()
	s.spend("first", start)
	s.spend("second", start.Add(59*time.Second))
	if s.spend("second", start.Add(119*time.Second)) {
		t.Error("a jti was forgotten within its period")
	}
	if !s.spend("first", start.Add(5*time.Minute)) {
		t.Error("a jti was kept past two periods")
	}
}
