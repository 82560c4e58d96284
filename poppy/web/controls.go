package web

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A control is an input, select, textarea or button.
type control struct {
	name, kind, label string
	// values are what it sends as it stands, and options all that it can.
	values  []string
	options []Option
	target  target // of a button

	multiple, required, readOnly, disabled bool
	hidden, marked, secret                 bool

	// Until its form is known:
	node, around *html.Node
}

func (c *control) checkable() bool { return c.kind == "checkbox" || c.kind == "radio" }
func (c *control) submits() bool   { return c.kind == "submit" || c.kind == "image" }
func (c *control) forUser() bool   { return c.marked || c.secret || c.kind == "file" }
func (c *control) isSent() bool    { return c.name != "" || c.kind == "image" }
func (c *control) fillable() bool  { return !c.hidden && !c.submits() }

var inputTypes = []string{
	"hidden", "text", "search", "tel", "url", "email", "password", "date", "month", "week", "time", "datetime-local",
	"number", "range", "color", "checkbox", "radio", "file", "submit", "image", "reset", "button",
}

func (r *reader) addControl(n *html.Node, in inherited) *control {
	c := &control{
		node: n, around: cmp.Or(in.form, r.tableForm), name: attribute(n, "name"), kind: n.Data, label: label(attribute(n, "aria-label")),
		values: []string{attribute(n, "value")}, required: has(n, "required"), disabled: in.disabled || has(n, "disabled"), marked: in.marked,
	}
	switch n.DataAtom {
	case atom.Button:
		c.kind = keyword(n, "type")
		if c.kind != "reset" && c.kind != "button" {
			c.kind = "submit"
		}
	case atom.Textarea:
		c.values, c.readOnly = []string{textOf(n)}, has(n, "readonly")
	case atom.Select:
		c.readOptions()
	default:
		c.readInput()
	}
	r.controls = append(r.controls, c)
	return c
}

func (c *control) readInput() {
	n := c.node
	c.kind = keyword(n, "type")
	if !slices.Contains(inputTypes, c.kind) {
		c.kind = "text"
	}
	switch c.kind {
	case "checkbox", "radio":
		value, ok := lookup(n, "value")
		if !ok {
			value = "on"
		}
		c.options, c.values = []Option{{Value: value}}, nil
		if has(n, "checked") {
			c.values = []string{value}
		}
	case "submit", "image":
		c.label = cmp.Or(c.label, label(attribute(n, "alt")), label(c.values[0]), "Submit")
	case "file":
		c.values, c.multiple = []string{""}, has(n, "multiple")
	case "hidden":
		c.hidden = true
	default:
		// Styles hide many a checkbox behind its label, but a hidden text field is
		// a token or a trap for robots.
		c.hidden, c.readOnly = c.kind != "password" && isHidden(n), has(n, "readonly")
	}
}

func (c *control) readOptions() {
	c.multiple, c.values = has(c.node, "multiple"), nil
	chosen := false
	for n := range c.node.Descendants() {
		if n.DataAtom != atom.Option {
			continue
		}
		text := strings.Join(strings.Fields(textOf(n)), " ")
		value, ok := lookup(n, "value")
		if !ok {
			value = text
		}
		selected := has(n, "selected")
		chosen = chosen || selected
		if selected && !c.multiple {
			c.values = nil
		}
		if has(n, "disabled") || n.Parent.DataAtom == atom.Optgroup && has(n.Parent, "disabled") {
			continue
		}
		c.options = append(c.options, Option{Value: value, Label: label(cmp.Or(attribute(n, "label"), text))})
		if selected {
			c.values = append(c.values, value)
		}
	}
	if rows, _ := strconv.Atoi(attribute(c.node, "size")); !chosen && !c.multiple && rows <= 1 && len(c.options) > 0 {
		c.values = []string{c.options[0].Value}
	}
}

// gatherForms gives each control to the form that owns it in HTML.
func (r *reader) gatherForms() []*Form {
	sources := map[*html.Node]*formSource{}
	for i, n := range r.forms {
		f := &formSource{page: r.location, index: i, charset: formCharset(attribute(n, "accept-charset"), r.charset)}
		f.target = r.target(n, "", target{method: http.MethodGet, encoding: urlEncoded})
		if mark, ok := lookup(n, markAttribute); r.marked[n] || ok && mark != string(Submission) {
			f.step = Interaction
		} else if ok {
			f.step = Submission
		}
		sources[n] = f
	}
	type group struct {
		form *formSource
		name string
	}
	checked, markedButton, unnamedField := map[group]*control{}, map[*formSource]bool{}, map[*formSource]bool{}
	for _, c := range r.controls {
		owner := c.around
		if id, ok := lookup(c.node, "form"); ok {
			owner = r.byID[id]
		}
		f := sources[owner]
		if f == nil {
			continue
		}
		if c.disabled || c.kind == "reset" || c.kind == "button" {
			markedButton[f] = markedButton[f] || c.marked && (c.submits() || c.kind == "button")
			continue
		}
		if c.kind == "radio" && c.values != nil {
			if earlier := checked[group{f, c.name}]; earlier != nil {
				earlier.values = nil
			}
			checked[group{f, c.name}] = c
		}
		unnamedField[f] = unnamedField[f] || c.name == "" && c.fillable() && !c.checkable()
		r.adopt(f, c)
	}

	var forms []*Form
	for _, n := range r.forms {
		f := sources[n]
		// Sending it with no button would go round the marked one, which a script enables or acts for.
		if markedButton[f] && len(f.buttons) == 0 || f.signsIn() {
			f.step = cmp.Or(f.step, Submission)
		}
		// Only a script can send fields that have no names.
		if unnamedField[f] && !slices.ContainsFunc(f.controls, (*control).fillable) {
			f.target.url = nil
			for _, button := range f.buttons {
				button.target.url = nil
			}
		}
		if f.target.method != dialogMethod {
			forms = append(forms, f.describe(label(cmp.Or(attribute(n, "aria-label"), attribute(n, "name"), attribute(n, "id")))))
		}
	}
	return forms
}

func (r *reader) adopt(f *formSource, c *control) {
	n := c.node
	c.node, c.around, c.marked = nil, nil, c.marked || f.step == Interaction
	if id := attribute(n, "id"); r.byID[id] == n && !c.submits() {
		c.label = cmp.Or(c.label, r.labels[id])
	}
	c.label = cmp.Or(c.label, label(cmp.Or(attribute(n, "placeholder"), attribute(n, "title"))))
	if c.checkable() {
		c.options[0].Label = c.label
	}
	c.secret = c.asksForSecret(keyword(n, "autocomplete"))
	if c.secret {
		f.step, c.values = cmp.Or(f.step, Submission), nil
	}
	if c.submits() {
		c.target, f.buttons = r.target(n, "form", f.target), append(f.buttons, c)
	}
	if c.isSent() {
		f.controls = append(f.controls, c)
	}
}

// dialogMethod closes a dialog, and sends nothing.
const dialogMethod = "DIALOG"

// target applies a form's attributes to t, or with the prefix "form" a button's.
func (r *reader) target(n *html.Node, prefix string, t target) target {
	if action, ok := lookup(n, prefix+"action"); strings.TrimSpace(action) != "" {
		t.url = r.resolve(r.base, action)
	} else if ok || prefix == "" {
		t.url = r.resolve(r.location, "")
	}
	if method, ok := lookup(n, prefix+"method"); ok {
		t.method = strings.ToUpper(method)
		if t.method != http.MethodPost && t.method != dialogMethod {
			t.method = http.MethodGet
		}
	}
	if has(n, prefix+"enctype") {
		t.encoding = keyword(n, prefix+"enctype")
		if t.encoding != multipartForm && t.encoding != plainText {
			t.encoding = urlEncoded
		}
	}
	t.skipChecks = t.skipChecks || has(n, prefix+"novalidate")
	return t
}
