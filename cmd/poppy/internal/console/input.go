package console

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLine = 1 << 20
	// typedAhead is longer than a waiting line takes to read, and shorter than a person notices.
	typedAhead = 100 * time.Millisecond
)

type line struct {
	text string
	err  error
}

// ReadLine returns the next line of standard input without its ending, or
// [io.EOF]. The prompt is shown only if the line is typed. If ctx ends first, the
// line goes to the next call.
func (c *Console) ReadLine(ctx context.Context, prompt string) (string, error) {
	c.prompt(prompt)
	return c.await(ctx, c.nextLine)
}

// ReadSecret is [Console.ReadLine] without echo. After ctx has ended, nothing more can be read.
func (c *Console) ReadSecret(ctx context.Context, prompt string) (string, error) {
	if !c.typed() {
		return c.ReadLine(ctx, prompt)
	}
	if c.reading != nil {
		return "", errors.New("a secret cannot be read while another line is being typed")
	}
	fd := int(c.in.Fd())
	before, err := term.GetState(fd)
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(fd, before) }() // An interrupted read would leave echo off.
	c.prompt(prompt)
	text, err := c.await(ctx, func() (string, error) {
		secret, err := term.ReadPassword(fd)
		return string(secret), err
	})
	if err == nil {
		c.Notef("\n")
	}
	return text, err
}

// Answer is a person's answer to a question.
type Answer int

// The answers. An empty line, like the end of input, is none.
const (
	NoAnswer Answer = iota
	Yes
	No
	Always
	All
)

// Ask puts a question to the person at the terminal, until the answer is clear.
func (c *Console) Ask(ctx context.Context, question string) (Answer, error) {
	return c.ask(ctx, question, "", NoAnswer)
}

// AskOrAlways is [Console.Ask] with a third answer, [Always].
func (c *Console) AskOrAlways(ctx context.Context, question string) (Answer, error) {
	return c.ask(ctx, question, "always", Always)
}

// AskOrAll is [Console.Ask] with a third answer, [All].
func (c *Console) AskOrAll(ctx context.Context, question string) (Answer, error) {
	return c.ask(ctx, question, "all", All)
}

func (c *Console) ask(ctx context.Context, question, thirdWord string, third Answer) (Answer, error) {
	for {
		text, err := c.ReadLine(ctx, question+" ")
		if err != nil && !errors.Is(err, io.EOF) {
			return NoAnswer, err
		}
		switch strings.ToLower(strings.TrimSpace(text)) {
		case "":
			return NoAnswer, nil
		case "y", "yes":
			return Yes, nil
		case "n", "no":
			return No, nil
		case "a", thirdWord:
			if third != NoAnswer {
				return third, nil
			}
		}
		c.Notef("Type y or n.\n")
	}
}

// DiscardTyped drops the lines that have been typed or pasted so far, so that none
// answers a question which the person has not seen yet.
func (c *Console) DiscardTyped(ctx context.Context) {
	for err := error(nil); err == nil; {
		moment, cancel := context.WithTimeout(ctx, typedAhead)
		err = c.next(moment, c.nextLine).err
		cancel()
	}
}

// ReadAll returns all of standard input as it is, if that is at most limit bytes.
func (c *Console) ReadAll(ctx context.Context, limit int64) ([]byte, error) {
	text, err := c.await(ctx, func() (string, error) {
		data, err := textfile.ReadAll(c.in, limit)
		return string(data), err
	})
	return []byte(text), err
}

func (c *Console) prompt(text string) {
	if c.typed() {
		c.Notef("%s", Bold(text))
	}
}

// await ends the prompt's line if the person has not.
func (c *Console) await(ctx context.Context, read func() (string, error)) (string, error) {
	got := c.next(ctx, read)
	if got.err != nil && c.typed() {
		c.Notef("\n")
	}
	return got.text, got.err
}

// next runs a read, which cannot be cancelled, so that its caller can be.
func (c *Console) next(ctx context.Context, read func() (string, error)) line {
	if c.reading == nil {
		reading := make(chan line, 1)
		c.reading = reading
		go func() {
			text, err := read()
			reading <- line{text, err}
		}()
	}
	select {
	case got := <-c.reading:
		c.reading = nil
		return got
	case <-ctx.Done():
		return line{err: ctx.Err()}
	}
}

func (c *Console) nextLine() (string, error) {
	if c.lines == nil {
		c.lines = bufio.NewReaderSize(c.decoded(), maxLine)
	}
	text, err := c.lines.ReadSlice('\n')
	switch {
	case errors.Is(err, bufio.ErrBufferFull):
		return "", fmt.Errorf("reading a line: %w: the limit is %d MiB", textfile.ErrTooLarge, maxLine>>20)
	case errors.Is(err, io.EOF) && len(text) > 0:
		err = nil
	}
	return strings.TrimRight(string(text), "\r\n"), err
}

// decoded heeds the byte-order mark that Windows puts before what it pipes.
func (c *Console) decoded() io.Reader {
	in := bufio.NewReader(c.in)
	if c.typed() {
		return in
	}
	if first, err := in.Peek(1); err != nil || first[0] < 0xef {
		return in
	}
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop))
}
