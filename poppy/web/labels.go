package web

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// maxNearby is the length past which text beside a control is prose, and no label.
const maxNearby = 120

// nearbyText is what stands beside a control. Many pages label theirs in no other way.
type nearbyText struct {
	// before is the last line or cell before it, and legend that of a fieldset in which it is first.
	before, legend string
	// after is the rest of the line of a radio button or a checkbox.
	after string
}

// A labelling gathers labels as a page is read.
type labelling struct {
	byFor map[string]string // by the ID that they are for
	// line and legend have come since the last control.
	line, legend string
}

func (l *labelling) note(text string, startsLine bool) {
	if strings.TrimSpace(text) == "" {
		return
	}
	if startsLine {
		l.line = ""
	}
	if len(l.line) <= maxNearby {
		l.line += text
	}
}

func (l *labelling) forget() { l.line, l.legend = "", "" }

// meet gives c the text that is beside it.
func (l *labelling) meet(c *control) {
	if len(l.line) <= maxNearby {
		c.nearby.before = label(l.line)
	}
	c.nearby.legend = l.legend
	if c.checkable() {
		c.nearby.after = textAfter(c.node)
	}
	l.forget()
}

// textAfter returns the text that follows n, up to the next control or the end of the line.
func textAfter(n *html.Node) string {
	var text string
	for next := n.NextSibling; next != nil && len(text) <= maxNearby; next = next.NextSibling {
		switch {
		case next.Type == html.TextNode:
			text += next.Data
		case next.DataAtom == atom.Span, next.DataAtom == atom.Label && !has(next, "for"), strings.HasPrefix(next.Data, inert):
			text += shortText(next)
		default:
			return label(text)
		}
	}
	return label(text)
}

// shortText returns the start of the text in n, up to any control, whether or not it is shown.
// Its work is bounded, since any number of controls can name one element.
func shortText(n *html.Node) string {
	var text []byte
	nodes := 0
	for inner := range n.Descendants() {
		nodes++
		if nodes > maxLabel || len(text)+len(inner.Data) > 4*maxLabel ||
			slices.Contains([]atom.Atom{atom.Select, atom.Textarea, atom.Script, atom.Style}, inner.DataAtom) {
			break
		}
		if inner.Type == html.TextNode {
			text = append(text, inner.Data...)
		}
	}
	return label(strings.Join(strings.Fields(string(text)), " "))
}

// addLabel takes a label element, its text and the controls inside it.
func (r *reader) addLabel(n *html.Node, text string, inside []*control) {
	id, named := lookup(n, "for")
	if len(inside) > 0 {
		// Frameworks put a hidden twin before a checkbox.
		if c := inside[len(inside)-1]; !named || attribute(c.node, "id") == id {
			c.label = cmp.Or(c.label, text)
		}
	}
	if named {
		r.labels.byFor[id] = cmp.Or(r.labels.byFor[id], text)
	}
	if len(inside) > 0 || r.byID[id] != nil {
		r.labels.forget() // It is not about the next control.
	}
}

// labelledBy returns the text of the first element that n's aria-labelledby names.
func (r *reader) labelledBy(n *html.Node) string {
	id, _, _ := strings.Cut(strings.TrimSpace(attribute(n, "aria-labelledby")), " ")
	if named := r.byID[id]; named != nil {
		return shortText(named)
	}
	return ""
}

// labelControls completes the labels of one form's controls.
func (r *reader) labelControls(controls []*control) {
	groups, afterChoice := map[string][]*control{}, ""
	for _, c := range controls {
		n := c.node
		if id := attribute(n, "id"); r.byID[id] == n && !c.submits() {
			c.label = cmp.Or(c.label, r.labels.byFor[id])
		}
		c.label = cmp.Or(c.label, r.labelledBy(n), label(cmp.Or(attribute(n, "placeholder"), attribute(n, "title"))))
		if c.kind == "hidden" {
			continue
		}
		if afterChoice != "" && strings.HasPrefix(c.nearby.before, afterChoice) {
			c.nearby.before = ""
		}
		afterChoice = c.nearby.after
		if c.checkable() {
			groups[c.name] = append(groups[c.name], c)
		} else if c.fillable() {
			c.label = cmp.Or(c.label, c.nearby.before)
		}
	}
	for _, group := range groups {
		labelChoices(group)
	}
}

// labelChoices labels the radio buttons or checkboxes of one name, and finds their question.
func labelChoices(group []*control) {
	// Where each text stands before its button, the last button has none after it.
	textFollows := !slices.ContainsFunc(group, func(c *control) bool { return c.label == "" && c.nearby.after == "" })
	if textFollows {
		for _, c := range group {
			c.label = cmp.Or(c.label, c.nearby.after)
		}
	}
	first := group[0]
	question := first.nearby.legend
	if textFollows && !strings.HasPrefix(first.label, first.nearby.before) {
		question = cmp.Or(question, first.nearby.before)
	}
	if len(group) == 1 {
		if !textFollows {
			first.label = first.nearby.before
		}
		return
	}
	for _, c := range group {
		c.question = question
	}
}
