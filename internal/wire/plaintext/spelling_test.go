package plaintext

import (
	"strings"
	"testing"
)

func TestNearestFindsWhatWasMeantAndNothingFarOff(t *testing.T) {
	names := []string{"getOrders", "getOrder", "setOrder", "ping", "me", "größe"}
	for typed, want := range map[string]string{
		"getOrdr": "getOrder", "getOrdre": "getOrder", "gettOrder": "getOrder", "GET_ORDER": "getOrder", "gteOrdres": "getOrders",
		"letOrder": "getOrder setOrder", "pign": "ping", "Grüße": "größe",
		"be": "", "putThing": "", "": "", "--": "", strings.Repeat("x", 1000): "",
	} {
		if got := strings.Join(Nearest(typed, names, strings.Clone), " "); got != want {
			t.Errorf("%q: got %q, want %q", typed, got, want)
		}
	}
}
