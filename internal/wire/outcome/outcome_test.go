package outcome

import (
	"errors"
	"fmt"
	"io/fs"
	"testing"
)

func TestAMarkReplacesOthersAndKeepsAllElse(t *testing.T) {
	inner, outer := &fs.PathError{Op: "open", Err: fs.ErrClosed}, errors.New("outer")
	for name, tc := range map[string]struct {
		err                   error
		notPerformed, unknown bool
	}{
		"unknown over not performed": {Unknown(fmt.Errorf("%w: %w", outer, NotPerformed(inner))), false, true},
		"not performed over unknown": {NotPerformed(fmt.Errorf("%w: %w", outer, Unknown(inner))), true, false},
		"marked twice":               {Unknown(NotPerformed(errors.Join(outer, inner))), false, true},
		"unmarked":                   {Cause(fmt.Errorf("%w: %w", outer, Unknown(inner))), false, false},
	} {
		if errors.Is(tc.err, ErrNotPerformed) != tc.notPerformed || errors.Is(tc.err, ErrUnknown) != tc.unknown {
			t.Errorf("%s: wrong marks on %v", name, tc.err)
		}
		if found, _ := errors.AsType[*fs.PathError](tc.err); found != inner || !errors.Is(tc.err, outer) || !errors.Is(tc.err, fs.ErrClosed) {
			t.Errorf("%s: %v has lost a cause", name, tc.err)
		}
	}
}
