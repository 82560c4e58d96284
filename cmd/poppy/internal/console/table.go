package console

import (
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

const (
	gap = 2
	// A longer cell overflows, and so does not push every other row aside.
	maxColumn = 72
	minProse  = 24
)

// A Row is a table's cells, each treated as an argument of [Console.Printf].
type Row []any

// Prose is a last cell that may be cut where the terminal's line ends.
type Prose string

// Table writes rows in aligned columns, under the headings if there are any.
func (c *Console) Table(rows []Row, headings ...string) {
	if c.JSON {
		return
	}
	if len(headings) > 0 {
		var head Row
		for _, heading := range headings {
			head = append(head, Bold(heading))
		}
		rows = append([]Row{head}, rows...)
	}
	c.write(&c.out, c.out.table(rows))
}

func (s stream) table(rows []Row) string {
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row {
			if w := columns(styled(cell).text); w <= maxColumn {
				widths[i] = max(widths[i], w)
			}
		}
	}
	var text strings.Builder
	for _, row := range rows {
		text.WriteString(s.row(row, widths) + "\n")
	}
	return text.String()
}

func (s stream) row(row Row, widths map[int]int) string {
	var text strings.Builder
	used := 0
	for i, value := range row {
		cell := styled(value)
		if _, prose := value.(Prose); prose && s.width > 0 {
			cell.text = cut(cell.text, max(s.width-used, minProse))
		}
		w := columns(cell.text)
		padding := max(widths[i]-w, 0) + gap
		text.WriteString(s.paint(cell) + strings.Repeat(" ", padding))
		used += w + padding
	}
	return strings.TrimRight(text.String(), " ")
}

func cut(text string, room int) string {
	if columns(text) <= room {
		return text
	}
	for i, r := range text {
		room -= runeColumns(r)
		if room < 1 {
			return text[:i] + "…"
		}
	}
	return text
}

// columns is how much of a terminal's line text takes.
func columns(text string) (n int) {
	for _, r := range text {
		n += runeColumns(r)
	}
	return n
}

func runeColumns(r rune) int {
	switch kind := width.LookupRune(r).Kind(); {
	case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
		return 0
	case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
		return 2
	}
	return 1
}
