package main

import (
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestAGeneratedClientSignsInAndApprovesThroughTheSession(t *testing.T) {
	for _, version := range []string{"1.0", "0.4"} {
		t.Run(version, func(t *testing.T) {
			company := poppytest.Start(t, &poppytest.Options{Version: version})
			var out strings.Builder
			if err := run(t.Context(), company, &out); err != nil {
				t.Fatal(err)
			}
			for _, step := range []string{"Searched signed out: 200", "Signing in for [orders:read]", "Approving \"Cancel order", "Cancelled"} {
				if !strings.Contains(out.String(), step) {
					t.Errorf("no %q in:\n%s", step, &out)
				}
			}
			if n := company.TimesPerformed("cancelOrder"); n != 1 {
				t.Errorf("the order was cancelled %d times", n)
			}
		})
	}
}

func TestGenerated_CompanyWithoutOperations(t *testing.T) {
	company := poppytest.Start(t, &poppytest.Options{NoOperations: true})
	var out strings.Builder
	err := run(t.Context(), company, &out)
	if err != nil || strings.Count(out.String(), "Approving") != 1 || company.TimesPerformed("cancelOrder") != 1 {
		t.Errorf("%v\n%s", err, &out)
	}
}
