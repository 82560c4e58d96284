package guard

import "testing"

func TestTheInnermostPurposeWins(t *testing.T) {
	if got := PurposeOf(t.Context()); got != (Purpose{}) {
		t.Errorf("an untagged context has the purpose %v", got)
	}
	refresh := Purpose{Name: "refresh", Section: "§4.4"}
	if got := PurposeOf(WithPurpose(WithPurpose(t.Context(), Purpose{Name: "api"}), refresh)); got != refresh {
		t.Errorf("got %v, want %v", got, refresh)
	}
}
