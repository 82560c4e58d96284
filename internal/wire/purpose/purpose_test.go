package purpose

import "testing"

func TestTheInnermostPurposeWins(t *testing.T) {
	if got := From(t.Context()); got != (Info{}) {
		t.Errorf("an untagged context has the purpose %v", got)
	}
	refresh := Info{Name: "refresh", Section: "§4.4"}
	if got := From(With(With(t.Context(), Info{Name: "api"}), refresh)); got != refresh {
		t.Errorf("got %v, want %v", got, refresh)
	}
}
