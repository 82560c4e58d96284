// Package console is the command's only way to its three streams. Whatever text
// it is given cannot move the cursor, and in JSON mode nothing but JSON objects
// reaches standard output.
package console

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"

	"github.com/poppygo/poppy-go/poppy"
	"golang.org/x/term"
)

// A Console writes results to standard output, and all else to standard error.
// Writing is safe for concurrent use; reading is for one goroutine at a time.
type Console struct {
	// JSON is set for scripts. [Console.Printf] and [Console.Table] then write
	// nothing; without it, [Console.Emit] writes nothing.
	JSON bool

	in       *os.File
	lines    *bufio.Reader
	reading  chan line // a read whose caller has given up
	out, err stream

	mu       sync.Mutex
	spinning bool // the spinner is on the screen
	writeErr error
}

type stream struct {
	io.Writer
	terminal bool
	// escapes means that it understands escape sequences, and colour that they are welcome.
	escapes, colour bool
	width           int
}

// New returns a Console on the three streams.
func New(in *os.File, out, err io.Writer) *Console {
	return &Console{in: in, out: newStream(out), err: newStream(err)}
}

func newStream(w io.Writer) stream {
	s := stream{Writer: w}
	if f, ok := w.(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		s.terminal, s.escapes = true, os.Getenv("TERM") != "dumb"
		s.colour = s.escapes && os.Getenv("NO_COLOR") == ""
		s.width, _, _ = term.GetSize(int(f.Fd())) // Zero means unknown.
	}
	return s
}

// Interactive reports whether a person can be asked: they see standard error, and type standard input.
func (c *Console) Interactive() bool { return c.err.terminal && c.typed() }

// OutputIsTerminal reports whether a person, and no program, reads standard output.
func (c *Console) OutputIsTerminal() bool { return c.out.terminal }

func (c *Console) typed() bool { return term.IsTerminal(int(c.in.Fd())) }

// Err returns the first failure to write to standard output.
func (c *Console) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.writeErr
}

func (c *Console) write(s *stream, text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clearSpinner()
	if _, err := io.WriteString(s, text); s == &c.out {
		c.writeErr = cmp.Or(c.writeErr, err)
	}
}

// Printf writes a result for people. Each argument but an int is made one line
// of plain text, unless it is a [Block].
func (c *Console) Printf(format string, args ...any) {
	if !c.JSON {
		c.write(&c.out, c.out.format(format, args))
	}
}

// Notef is [Console.Printf] to standard error, in either mode.
func (c *Console) Notef(format string, args ...any) { c.write(&c.err, c.err.format(format, args)) }

// Text returns a writer of results for people, which keeps line breaks.
func (c *Console) Text() io.Writer { return textWriter{c} }

type textWriter struct{ *Console }

func (w textWriter) Write(p []byte) (int, error) {
	w.Printf("%s", Block(p))
	return len(p), nil
}

// A Block is text that keeps its line breaks.
type Block string

// Indent returns text with each line indented, so that none can pass for the command's own.
func Indent(text string) Block {
	var indented strings.Builder
	for line := range strings.Lines(strings.TrimSpace(poppy.PlainText(text))) {
		if line != "\n" {
			indented.WriteString("  ")
		}
		indented.WriteString(line)
	}
	return Block(indented.String())
}

// Styled is one line of text with a colour, where there is colour.
type Styled struct{ code, text string }

// Bold marks a heading or a name.
func Bold(text string) Styled { return Styled{"1", text} }

// Faint marks what matters less.
func Faint(text string) Styled { return Styled{"2", text} }

// Red marks a failure.
func Red(text string) Styled { return Styled{"31", text} }

// Green marks a success.
func Green(text string) Styled { return Styled{"32", text} }

// Yellow marks a warning.
func Yellow(text string) Styled { return Styled{"33", text} }

func (s stream) format(format string, args []any) string {
	safe := make([]any, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case int:
			safe[i] = arg
		case Block:
			safe[i] = poppy.PlainText(string(arg))
		default:
			safe[i] = s.paint(styled(arg))
		}
	}
	return fmt.Sprintf(format, safe...)
}

var lineBreaks = strings.NewReplacer("\n", " ", "\t", " ")

// styled makes any value one line of plain text.
func styled(value any) Styled {
	s, ok := value.(Styled)
	if !ok {
		s.text = fmt.Sprint(value)
	}
	s.text = lineBreaks.Replace(poppy.PlainText(s.text))
	return s
}

func (s stream) paint(t Styled) string {
	if !s.colour || t.code == "" || t.text == "" {
		return t.text
	}
	return "\x1b[" + t.code + "m" + t.text + "\x1b[0m"
}
