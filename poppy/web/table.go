package web

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

const (
	cellSeparator = " | "
	// maxTableDepth bounds how often text is copied from a cell to the one around it.
	maxTableDepth = 12
	// maxColumnSpan is HTML's own limit.
	maxColumnSpan = 1000
)

// A table gathers its cells, since a row cannot be written before the number of columns is known.
type table struct {
	rows []tableRow
	// headed means that it has a heading cell, and holdsHeaded that a table inside it has.
	headed, holdsHeaded bool
	// groupStarts means that the next row is the first of its group, which no cell above reaches into.
	groupStarts bool
}

type tableRow struct {
	cells       []tableCell
	startsGroup bool
}

type tableCell struct {
	text          string
	columns, rows int
}

// tableRole returns "table", "rowgroup", "row", "cell", "heading" or "".
func tableRole(n *html.Node) string {
	switch role := keyword(n, "role"); {
	case n.DataAtom == atom.Table, role == "table", role == "grid", role == "treegrid":
		return "table"
	case n.DataAtom == atom.Thead, n.DataAtom == atom.Tbody, n.DataAtom == atom.Tfoot, role == "rowgroup":
		return "rowgroup"
	case n.DataAtom == atom.Tr, role == "row":
		return "row"
	case n.DataAtom == atom.Th, role == "columnheader", role == "rowheader":
		return "heading"
	case n.DataAtom == atom.Td, role == "cell", role == "gridcell":
		return "cell"
	}
	return ""
}

// content reads what is inside n, which may be a table or a part of one.
func (r *reader) content(n *html.Node, in inherited) {
	role, t := tableRole(n), in.table
	switch {
	case role == "table" && !in.hidden && in.tableDepth < maxTableDepth:
		r.readTable(n, in)
	case role == "table":
		in.table = nil
		r.children(n, in)
	case t == nil || role == "" || in.collapsed:
		r.children(n, in)
	case role == "rowgroup":
		t.groupStarts = true
		r.children(n, in)
	case role == "row":
		t.rows = append(t.rows, tableRow{startsGroup: t.groupStarts})
		t.groupStarts = false
		r.children(n, in)
	case len(t.rows) == 0:
		r.children(n, in)
	default:
		t.headed = t.headed || role == "heading"
		r.readCell(n, in)
	}
}

func (r *reader) readTable(n *html.Node, in inherited) {
	t, headedBefore := &table{}, r.headedTables
	in.table = t
	in.tableDepth++
	r.children(n, in)
	t.holdsHeaded = r.headedTables > headedBefore
	if t.headed {
		r.headedTables++
	}
	role := keyword(n, "role")
	laysOutPage := !t.headed && (t.holdsHeaded || role == "presentation" || role == "none") ||
		!slices.ContainsFunc(t.rows, func(row tableRow) bool { return len(row.cells) > 1 })
	if laysOutPage {
		t.list(&r.text)
		return
	}
	lines, fits := t.align(&r.tableBudget)
	if !fits {
		r.text.line("[A table that is too large to align. Its cells follow, one to a line.]")
		t.list(&r.text)
	}
	for _, line := range lines {
		r.text.line(line)
	}
}

func (r *reader) readCell(n *html.Node, in inherited) {
	row, outer := &in.table.rows[len(in.table.rows)-1], r.text
	in.table, r.text = nil, textWriter{}
	r.children(n, in)
	cell := tableCell{text: string(r.text.out), columns: min(max(span(n, "colspan"), 1), maxColumnSpan), rows: cmp.Or(span(n, "rowspan"), math.MaxInt32)}
	row.cells, r.text = append(row.cells, cell), outer
}

// span reads a number as HTML does, up to the first character that is no digit. The default is 1.
func span(n *html.Node, name string) int {
	text := strings.TrimSpace(cmp.Or(attribute(n, name), attribute(n, "aria-"+name)))
	count, err := strconv.Atoi(text[:len(text)-len(strings.TrimLeft(text, "0123456789"))])
	if err != nil {
		return 1
	}
	return count
}

// list writes each cell as a block.
func (t *table) list(w *textWriter) {
	for _, row := range t.rows {
		for _, cell := range row.cells {
			w.line(cell.text)
		}
	}
}

// withinCell keeps a cell's blocks and bars from passing for rows and columns.
var withinCell = strings.NewReplacer("\n", "; ", "|", "¦")

// align returns a line for each row, with as many cells as any other. A cell that
// spans is repeated in each place that it covers. What that adds is taken from budget.
func (t *table) align(budget *int) (lines []string, fits bool) {
	grid, width, fits := t.place(budget)
	if !fits {
		return nil, false
	}
	for i, places := range grid {
		if cells := t.rows[i].cells; len(cells) == 1 && cells[0].columns >= width && len(places) == cells[0].columns {
			lines = append(lines, places[0]) // It is about the whole table.
			continue
		}
		*budget -= width * len(cellSeparator)
		if *budget < 0 {
			return nil, false
		}
		row := make([]string, width)
		copy(row, places)
		if slices.ContainsFunc(row, func(text string) bool { return text != "" }) {
			lines = append(lines, strings.Trim(strings.Join(row, cellSeparator), " "))
		}
	}
	return lines, true
}

// place follows HTML's table model. width leaves out the last columns if no cell starts in them.
func (t *table) place(budget *int) (grid [][]string, width int, fits bool) {
	var above []tableCell // by column: the cell that is there, and the rows that it still covers
	for _, row := range t.rows {
		if row.startsGroup {
			above = nil
		}
		column := 0
		for _, cell := range row.cells {
			for column < len(above) && above[column].rows > 0 {
				column++
			}
			width = max(width, column+1)
			cell.text = withinCell.Replace(cell.text)
			*budget += len(cell.text) - cell.columns // Its first place adds nothing.
			if *budget < 0 {
				return nil, 0, false
			}
			above = append(above, make([]tableCell, max(column+cell.columns-len(above), 0))...)
			above[column] = cell
			cell.text = shorten(cell.text)
			for next := 1; next < cell.columns; next++ {
				above[column+next] = cell
			}
			column += cell.columns
		}
		places := make([]string, len(above))
		for i, cell := range above {
			*budget -= 1 + len(cell.text)
			places[i], above[i] = cell.text, tableCell{}
			if cell.rows > 1 {
				above[i] = tableCell{text: shorten(cell.text), rows: cell.rows - 1}
			}
		}
		if *budget < 0 {
			return nil, 0, false
		}
		grid = append(grid, places)
		for len(above) > 0 && above[len(above)-1].rows == 0 {
			above = above[:len(above)-1]
		}
	}
	return grid, width, true
}
