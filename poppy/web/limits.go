package web

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"golang.org/x/net/html"
)

// limits are those that a browser holds a field's value to. Many sites check nothing
// else. They are stored.
type limits struct {
	Min       string `json:"min,omitempty"`
	Max       string `json:"max,omitempty"`
	MaxLength int    `json:"max_length,omitempty"`
}

func readLimits(n *html.Node) limits {
	length, _ := strconv.Atoi(attribute(n, "maxlength"))
	return limits{Min: label(attribute(n, "min")), Max: label(attribute(n, "max")), MaxLength: length}
}

// A valueFormat is the only way in which a browser writes the value of a type of input.
type valueFormat struct {
	syntax  *regexp.Regexp
	example string
}

const (
	dateSyntax = `\d{4}-\d\d-\d\d`
	timeSyntax = `([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,3})?)?`
)

var (
	numberFormat = valueFormat{regexp.MustCompile(`^-?(\d+|\d*\.\d+)([eE][-+]?\d+)?$`), "12 or 1.5"}
	valueFormats = map[string]valueFormat{
		"number": numberFormat, "range": numberFormat,
		"date":           {regexp.MustCompile(`^` + dateSyntax + `$`), "2030-12-31"},
		"month":          {regexp.MustCompile(`^\d{4}-(0[1-9]|1[0-2])$`), "2030-12"},
		"week":           {regexp.MustCompile(`^\d{4}-W[0-5]\d$`), "2030-W52"},
		"time":           {regexp.MustCompile(`^` + timeSyntax + `$`), "15:30"},
		"datetime-local": {regexp.MustCompile(`^` + dateSyntax + `T` + timeSyntax + `$`), "2030-12-31T15:30"},
	}
)

// checkValue returns why a browser would not send what was typed into c, as the end of a
// sentence about the field. Even a form that skips its checks gets no value in another format.
func (c *control) checkValue(values []string, skipChecks bool) error {
	if c.options != nil || len(values) != 1 || values[0] == "" {
		return nil
	}
	value := values[0]
	format, hasFormat := valueFormats[c.kind]
	switch {
	case hasFormat && (!format.syntax.MatchString(value) || strings.HasPrefix(c.kind, "date") && !startsWithDay(value)):
		return fmt.Errorf("takes a value such as %s", format.example)
	case !hasFormat && c.limits.MaxLength > 0 && utf8.RuneCountInString(value) > c.limits.MaxLength:
		return fmt.Errorf("takes at most %d characters", c.limits.MaxLength)
	case skipChecks:
	case c.kind == "email" && !strings.Contains(strings.Trim(value, "@"), "@"):
		return errors.New("takes an email address")
	case hasFormat:
		return c.limits.check(format, value)
	}
	return nil
}

func startsWithDay(value string) bool {
	_, err := time.Parse(time.DateOnly, value[:len(time.DateOnly)])
	return err == nil
}

func (l limits) check(format valueFormat, value string) error {
	hasMin, hasMax := format.syntax.MatchString(l.Min), format.syntax.MatchString(l.Max)
	switch {
	case hasMin && hasMax && format.compare(l.Min, l.Max) > 0: // A time's range can pass midnight.
	case hasMin && format.compare(value, l.Min) < 0:
		return fmt.Errorf("takes nothing below %s", plaintext.Quote(l.Min))
	case hasMax && format.compare(value, l.Max) > 0:
		return fmt.Errorf("takes nothing above %s", plaintext.Quote(l.Max))
	}
	return nil
}

// compare orders two values that have the format. Seconds count only if both have them.
func (f valueFormat) compare(a, b string) int {
	if f != numberFormat {
		shared := min(len(a), len(b))
		return strings.Compare(a[:shared], b[:shared])
	}
	x, _ := strconv.ParseFloat(a, 64)
	y, _ := strconv.ParseFloat(b, 64)
	return cmp.Compare(x, y)
}
