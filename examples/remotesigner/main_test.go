package main

import (
	"strings"
	"testing"
)

func TestOnlyTheOperatorThatSignsInTheClearLearnsTheCompany(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	inClear, blind, _ := strings.Cut(out.String(), "Blindly")
	if !strings.Contains(inClear, issuer) || strings.Contains(blind, issuer) || strings.Count(out.String(), "must wait 1m0s") != 2 {
		t.Errorf("got:\n%s", &out)
	}
}
