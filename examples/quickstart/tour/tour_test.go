package tour

import (
	"strings"
	"testing"
)

func TestTheTourTellsOfEachStep(t *testing.T) {
	var out strings.Builder
	if err := Run(t.Context(), &out); err != nil {
		t.Fatal(err)
	}
	rest := out.String()
	for _, want := range []string{
		"speaks Poppy 1.0", "ettle, ", `sign in for "orders:read"`, "Order 1001", "Cancel order 1001", "Outcome: performed",
		"Company: ", "order 1001 is cancelled", "0 live grants", "no fault",
	} {
		var found bool
		_, rest, found = strings.Cut(rest, want)
		if !found {
			t.Fatalf("%q is missing or out of order in:\n%s", want, out.String())
		}
	}
}
