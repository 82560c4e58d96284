package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestGlue_HasAtMost40Lines(t *testing.T) {
	source, err := os.ReadFile("glue.go")
	must(t, err)
	code := regexp.MustCompile(`(?ms)^import \(.*?^\)`).ReplaceAllString(string(source), "")
	uncounted := regexp.MustCompile(`^\s*(//.*)?$|^package `)
	var count int
	for line := range strings.SplitSeq(code, "\n") {
		if !uncounted.MatchString(line) {
			count++
		}
	}
	t.Log(count, "lines")
	if count > 40 {
		t.Errorf("glue.go has %d lines besides imports, comments and blanks", count)
	}
}
