package console

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/mdp/qrterminal/v3"
)

const (
	// A wait that is over within spinDelay shows nothing.
	spinDelay    = 300 * time.Millisecond
	spinInterval = 100 * time.Millisecond
	clearLine    = "\r\x1b[K"
	// A longer link makes a QR code that fits no terminal.
	maxQRLink = 300
)

// Spin shows on a terminal that something is awaited, until stop is called. It
// has to be stopped before a question is asked. stop can be called again.
func (c *Console) Spin(label string) (stop func()) {
	if !c.err.escapes {
		return func() {}
	}
	label = styled(label).text
	if c.err.width > 0 {
		label = cut(label, c.err.width-3)
	}
	frames, done := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"), make(chan struct{})
	var spinner sync.WaitGroup
	spinner.Go(func() {
		for i, wait := 0, spinDelay; ; i, wait = i+1, spinInterval {
			select {
			case <-done:
				return
			case <-time.After(wait):
			}
			c.mu.Lock()
			fmt.Fprintf(c.err, "%s%c %s", clearLine, frames[i%len(frames)], label)
			c.spinning = true
			c.mu.Unlock()
		}
	})
	return sync.OnceFunc(func() {
		close(done)
		spinner.Wait()
		c.write(&c.err, "")
	})
}

func (c *Console) clearSpinner() {
	if c.spinning {
		fmt.Fprint(c.err, clearLine)
		c.spinning = false
	}
}

// QR draws a link as a QR code, if standard error is a terminal.
func (c *Console) QR(link string) {
	if !c.err.terminal || len(link) > maxQRLink {
		return
	}
	var code, painted strings.Builder
	qrterminal.GenerateWithConfig(link, qrterminal.Config{Level: qrterminal.L, Writer: &code, HalfBlocks: true, QuietZone: 2})
	for line := range strings.Lines(code.String()) {
		// White on black whatever the theme, or the code would be inverted on a light one.
		painted.WriteString(c.err.paint(Styled{"97;40", strings.TrimSuffix(line, "\n")}) + "\n")
	}
	c.write(&c.err, painted.String())
}
