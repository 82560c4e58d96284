package main

import "testing"

func TestCall_UsesStoredDocuments(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	requests := func() int {
		before := len(d.Company.Requests())
		d.ok("call", shop, "searchProducts")
		return len(d.Company.Requests()) - before
	}
	if first, second := requests(), requests(); first != 5 || second != 1 {
		t.Errorf("the first command made %d requests and the second %d, want 5 and 1", first, second)
	}
}
