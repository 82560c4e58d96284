package hostconfig

import (
	"slices"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/jsonedit"
)

func (h Host) editJSON(text []byte, s Server) ([]byte, error) {
	var old *entry
	if err := jsonedit.Get(text, &old, h.section, s.Name); err != nil {
		return nil, err
	}
	want, err := s.updated(old)
	if old == nil && h.typed {
		text, err = jsonedit.Set(text, quote("stdio"), h.section, s.Name, "type")
	}
	if err == nil && (old == nil || old.Command != want.Command) {
		text, err = jsonedit.Set(text, quote(want.Command), h.section, s.Name, "command")
	}
	if err == nil && (old == nil || !slices.Equal(old.Args, want.Args)) {
		text, err = jsonedit.Set(text, quoteAll(want.Args), h.section, s.Name, "args")
	}
	return text, err
}
