package gateway

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/client/mcpserver"
)

const (
	// holdAfterNo is how long no window opens on a subject to which the person has said no.
	holdAfterNo = time.Minute
	// holdAfterFailure is how long a browser that would not open is left alone.
	holdAfterFailure = time.Minute
)

// A window is one that the gateway has opened in the person's browser.
type window struct {
	// subject is the kind of question and its Company, so that a model cannot get round
	// a no by other arguments or another tool.
	subject            string
	openedAt, deniedAt time.Time
}

// A windowLimiter keeps a model from flooding the person. Only time, or the person's
// yes, makes room. [Gateway.mu] guards it.
type windowLimiter struct {
	// unwelcome are the windows that have no yes, oldest first.
	unwelcome []*window
	failedAt  time.Time
}

// admit returns a window to open, or else tells the model why there is none.
func (l *windowLimiter) admit(subject string) (w *window, refusal string) {
	l.unwelcome = slices.DeleteFunc(l.unwelcome, func(w *window) bool {
		return time.Since(w.openedAt) >= mcpserver.UnwelcomeWindow && time.Since(w.deniedAt) >= holdAfterNo
	})
	for _, w := range l.unwelcome {
		if left := holdAfterNo - time.Since(w.deniedAt); w.subject == subject && left > 0 {
			return nil, fmt.Sprintf("The user has just said no to such a question about this company, so they have not been asked, and cannot be for %s. "+
				"Leave it, unless they ask for it. If they do and cannot wait: ", roundUp(left))
		}
	}
	if len(l.unwelcome) >= mcpserver.MaxUnwelcome {
		return nil, fmt.Sprintf("Too many pages in the user's browser have had no yes, so they have not been asked, and no more open for about %s, or until they say yes to one. "+
			"If they cannot wait: ", roundUp(mcpserver.UnwelcomeWindow-time.Since(l.unwelcome[0].openedAt)))
	}
	w = &window{subject: subject, openedAt: time.Now()}
	l.unwelcome = append(l.unwelcome, w)
	return w, ""
}

func roundUp(d time.Duration) time.Duration { return max(d, 0).Truncate(time.Second) + time.Second }

// end takes what came of w's question, which is nil for a yes.
func (l *windowLimiter) end(w *window, err error) {
	switch {
	case err == nil:
		l.remove(w)
	case errors.Is(err, errAnsweredNo):
		w.deniedAt = time.Now()
	}
}

// fail notes that w did not open.
func (l *windowLimiter) fail(w *window) {
	l.failedAt = time.Now()
	l.remove(w)
}

func (l *windowLimiter) remove(w *window) {
	l.unwelcome = slices.DeleteFunc(l.unwelcome, func(other *window) bool { return other == w })
}

func (l *windowLimiter) failedLately() bool { return time.Since(l.failedAt) < holdAfterFailure }
