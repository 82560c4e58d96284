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
	// question labels the group of a radio button or a checkbox.
	question string
	limits   limits
	// values are what it sends as it stands, and options all that it can.
	values  []string
	options []Option
	target  target // of a button

	multiple, required, readOnly, disabled bool
	hidden, marked, secret                 bool

	// Until its form is known:
	node, around *html.Node
	cover        *cover
	nearby       nearbyText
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
	c.limits = readLimits(n)
	if c.kind != "hidden" {
		c.cover = in.cover.add()
		r.labels.meet(c)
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
		c.readOnly = has(n, "readonly")
	}
}

// groupSeparator stands between the label of an option's group and its own.
const groupSeparator = " > "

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
		text = cmp.Or(attribute(n, "label"), text)
		if group := label(attribute(n.Parent, "label")); group != "" && n.Parent.DataAtom == atom.Optgroup {
			text = group + groupSeparator + text
		}
		c.options = append(c.options, Option{Value: value, Label: label(text)})
		if selected {
			c.values = append(c.values, value)
		}
	}
	if rows, _ := strconv.Atoi(attribute(c.node, "size")); !chosen && !c.multiple && rows <= 1 && len(c.options) > 0 {
		c.values = []string{c.options[0].Value}
	}
}

// gatherForms gives each control to the form that owns it in HTML.
func (r *reader) gatherForms() (forms []*Form) {
	owned := map[*html.Node][]*control{}
	for _, c := range r.controls {
		owner := c.around
		if id, ok := lookup(c.node, "form"); ok {
			owner = r.byID[id]
		}
		owned[owner] = append(owned[owner], c)
	}
	for i, n := range r.forms {
		f := r.newForm(n, owned[n])
		f.index = i
		if f.target.method != dialogMethod {
			forms = append(forms, f.describe(label(cmp.Or(attribute(n, "aria-label"), attribute(n, "name"), attribute(n, "id")))))
		}
	}
	return forms
}

func (r *reader) newForm(n *html.Node, controls []*control) *formSource {
	f := &formSource{page: r.location, charset: formCharset(attribute(n, "accept-charset"), r.charset)}
	f.target = r.target(n, "", target{method: http.MethodGet, encoding: urlEncoded})
	if mark, ok := lookup(n, markAttribute); r.marked[n] || ok && mark != string(Submission) {
		f.step = Interaction
	} else if ok || r.captchas[n] {
		f.step = Submission
	}
	hideTraps(controls)
	r.labelControls(controls)

	checked, markedButton, unnamedField := map[string]*control{}, false, false
	for _, c := range controls {
		if c.disabled || c.kind == "reset" || c.kind == "button" {
			markedButton = markedButton || c.marked && (c.submits() || c.kind == "button")
			continue
		}
		if c.kind == "radio" && c.values != nil {
			if earlier := checked[c.name]; earlier != nil {
				earlier.values = nil
			}
			checked[c.name] = c
		}
		unnamedField = unnamedField || c.name == "" && c.fillable() && !c.checkable()
		r.adopt(f, c)
	}

	// Sending it with no button would go round the marked one, which a script enables or acts for.
	if markedButton && len(f.buttons) == 0 || f.signsIn() {
		f.step = cmp.Or(f.step, Submission)
	}
	// Only a script can send fields that have no names.
	if unnamedField && !slices.ContainsFunc(f.controls, (*control).fillable) {
		f.target.url = nil
		for _, button := range f.buttons {
			button.target.url = nil
		}
	}
	return f
}

func (r *reader) adopt(f *formSource, c *control) {
	n := c.node
	c.node, c.around, c.marked = nil, nil, c.marked || f.step == Interaction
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
