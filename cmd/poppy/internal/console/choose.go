package console

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// An Option is one line of a list to choose from. Its Name can be typed for its number.
type Option struct{ Name, Description string }

// Choose lists options, and asks for one. It returns -1 if the person gives none.
func (c *Console) Choose(ctx context.Context, question string, options []Option) (int, error) {
	chosen, err := c.choose(ctx, question, options, false)
	if len(chosen) == 0 {
		return -1, err
	}
	return chosen[0], nil
}

// ChooseSeveral is [Console.Choose] for any number of options, or "all".
func (c *Console) ChooseSeveral(ctx context.Context, question string, options []Option) ([]int, error) {
	return c.choose(ctx, question, options, true)
}

func (c *Console) choose(ctx context.Context, question string, options []Option, several bool) ([]int, error) {
	var rows []Row
	for i, option := range options {
		rows = append(rows, Row{"", i + 1, Bold(option.Name), Prose(option.Description)})
	}
	c.write(&c.err, c.err.table(rows))
	for {
		text, err := c.ReadLine(ctx, question+" ")
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		chosen, ok := readChoices(text, options)
		switch {
		case ok && (several || len(chosen) <= 1):
			return chosen, nil
		case several:
			c.Notef("Type numbers from 1 to %d, or all.\n", len(options))
		default:
			c.Notef("Type one number from 1 to %d.\n", len(options))
		}
	}
}

func readChoices(text string, options []Option) (chosen []int, ok bool) {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		number, _ := strconv.Atoi(word) // Anything else is 0.
		before := len(chosen)
		for i, option := range options {
			if number == i+1 || number == 0 && word == option.Name || strings.EqualFold(word, "all") {
				chosen = append(chosen, i)
			}
		}
		if len(chosen) == before {
			return nil, false
		}
	}
	slices.Sort(chosen)
	return slices.Compact(chosen), true
}
