package channel

import (
	"errors"

	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
)

// Summary tells the User why they are asked to confirm something. It has none of
// the Company's words. final says that it may not be undoable.
func Summary(company string, final bool) string {
	summary := "Your assistant wants to send this to " + company + ", exactly as shown."
	if final {
		summary += "\nIt may take effect at once, and nothing says that it can be undone."
	}
	return summary
}

// Held reports whether the gate has kept a write back, with no part of it sent.
func Held(err error) bool { return errors.Is(err, pipeline.ErrHeld) && outcome.IsNotPerformed(err) }
