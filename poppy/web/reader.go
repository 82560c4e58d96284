package web

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// markAttribute marks a step that is the User's to take (Browser Control §4).
const markAttribute = "data-poppy-user-step"

// A reader walks a document once, for its text, links and forms.
type reader struct {
	location, base *url.URL
	charset        string
	// urlBudget keeps a long base URL from being multiplied by many short links.
	urlBudget int64
	// tableBudget does the same for the cells that spans and short rows add.
	tableBudget  int
	headedTables int
	styles       styleSheet
	unread       unread

	text     textWriter
	title    string
	links    []Link
	linked   map[Link]bool
	byID     map[string]*html.Node
	forms    []*html.Node
	marked   map[*html.Node]bool // forms inside a marked element
	controls []*control
	labels   labelling
	captchas map[*html.Node]bool // forms that have one
	// tableForm is a form opened directly inside a table. The parser leaves it
	// empty, yet it owns the controls that follow.
	tableForm *html.Node
}

// inherited holds what an element takes from its ancestors.
type inherited struct {
	form                                   *html.Node
	hidden, marked, disabled, preformatted bool
	// collapsed is hidden, and leaving no gap. framed is inside a frame's own HTML.
	collapsed, framed bool
	// pressable is inside a link, a button or a label.
	pressable bool
	style     textStyle
	// cover is the nearest element in a form that is kept out of sight, or nil.
	cover *cover
	// table is nil inside a cell.
	table      *table
	tableDepth int
}

// newReader returns a reader of a page of size bytes, at location.
func newReader(location *url.URL, size int, urlBudget int64) *reader {
	return &reader{
		location: location, base: location, urlBudget: urlBudget, tableBudget: 256<<10 + 8*size, styles: styleSheet{around: map[string]int{}},
		linked: map[Link]bool{}, byID: map[string]*html.Node{}, marked: map[*html.Node]bool{}, captchas: map[*html.Node]bool{},
		labels: labelling{byFor: map[string]string{}},
	}
}

func (r *reader) read(root *html.Node, page *Page) {
	hasBase := false
	for n := range root.Descendants() {
		if href, ok := lookup(n, "href"); ok && n.DataAtom == atom.Base && !hasBase {
			hasBase = true
			if base, err := resolve(r.location, href); err == nil {
				r.base = base
			}
		}
		if n.DataAtom == atom.Style && n.FirstChild != nil {
			r.styles.add(html.UnescapeString(n.FirstChild.Data)) // parseHTML has escaped it.
		}
	}
	r.children(root, inherited{})
	page.Title, page.Notice, page.Forms = r.title, r.notice(), r.gatherForms()
}

func (r *reader) children(n *html.Node, in inherited) {
	// A disabled fieldset spares its first legend.
	disables, spared := n.DataAtom == atom.Fieldset && has(n, "disabled"), false
	for child := range n.ChildNodes() {
		inner := in
		if disables && child.DataAtom == atom.Legend && !spared {
			spared = true
		} else {
			inner.disabled = in.disabled || disables
		}
		switch {
		case child.Type == html.ElementNode:
			r.element(child, inner)
		case child.Type != html.TextNode || in.hidden:
		case in.preformatted:
			r.text.styled(plaintext.Block(child.Data), in.style)
		default:
			r.labels.note(child.Data, r.text.startsLine())
			r.text.words(child.Data, in.style)
		}
	}
}

func (r *reader) element(n *html.Node, in inherited) {
	if id := attribute(n, "id"); id != "" && r.byID[id] == nil {
		r.byID[id] = n
	}
	look, parts := r.styles.enter(n)
	defer r.styles.leave(parts)
	in.style, in.cover = in.style.with(look.textStyle), in.coverAt(n, look.concealment)
	in.hidden, in.collapsed = in.hidden || isHidden(n), in.collapsed || takesNoRoom(n)
	if n.DataAtom != atom.Form {
		// A form's own mark follows ownership, not nesting.
		in.marked = in.marked || has(n, markAttribute)
	}
	if in.form != nil && isCaptcha(n, in.cover != nil) {
		r.captchas[in.form] = true
	}
	if r.leaf(n, in) {
		return
	}
	switch n.DataAtom {
	case atom.Object, atom.Video, atom.Audio, atom.Source:
		r.embed(n, in)
	case atom.Form:
		r.startForm(n, in)
		in.form = n
	case atom.Pre:
		in.preformatted = true
	case atom.A, atom.Area, atom.Button, atom.Label:
		in.pressable = true
	}
	r.container(n, in)
}

// leaf reads n if it is an element whose children are not the page's text, and reports whether it is.
func (r *reader) leaf(n *html.Node, in inherited) bool {
	switch n.DataAtom {
	case atom.Style, atom.Template, atom.Datalist, atom.Noembed, atom.Noframes:
	case atom.Script:
		r.unread.scripts = r.unread.scripts || !strings.Contains(keyword(n, "type"), "json")
	case atom.Meta:
		if strings.TrimSpace(keyword(n, "http-equiv")) == "refresh" {
			r.refresh(r.base, attribute(n, "content"))
		}
	case atom.Iframe, atom.Frame, atom.Embed:
		r.embed(n, in)
	case atom.Title:
		r.title = cmp.Or(r.title, label(textOf(n)))
	case atom.Input, atom.Select, atom.Textarea:
		r.listChoices(r.addControl(n, in), in)
	case atom.Img:
		r.picture(n, in)
	default:
		return r.symbol(n, in)
	}
	return true
}

func (r *reader) startForm(n *html.Node, in inherited) {
	if in.framed {
		return // It is no form of the page's, and keeps its controls from any that is.
	}
	r.labels.forget()
	r.forms, r.marked[n], r.tableForm = append(r.forms, n), in.marked, nil
	switch n.Parent.DataAtom {
	case atom.Table, atom.Tbody, atom.Thead, atom.Tfoot, atom.Tr:
		r.tableForm = n
	}
}

// container reads n's children, and then takes what n needs of their text.
func (r *reader) container(n *html.Node, in inherited) {
	start, firstControl, tableForm := len(r.text.out), len(r.controls), r.tableForm
	switch n.DataAtom {
	case atom.A, atom.Area, atom.Button, atom.Label, atom.Legend:
		start = r.text.offset()
	}
	var button *control
	if n.DataAtom == atom.Button {
		button = r.addControl(n, in)
	}
	r.open(n, in)
	r.content(n, in)
	r.close(n, in)

	if !in.hidden && isMountPoint(n) && len(r.text.out)-start < len("Loading, please wait…") && firstControl == len(r.controls) {
		r.unread.emptyMount = true
	}
	switch n.DataAtom {
	case atom.Noscript:
		r.unread.fallback += len(r.text.out) - start
	case atom.A, atom.Area:
		r.addLink(n, in, start)
	case atom.Button:
		// A form in a dialog that is still closed has written no text.
		button.label = cmp.Or(button.label, r.text.since(start), shortText(n))
		r.labels.forget()
	case atom.Label:
		r.addLabel(n, cmp.Or(r.text.since(start), shortText(n)), r.controls[firstControl:])
	case atom.Legend:
		r.labels.legend = r.text.since(start)
	case atom.Table:
		if r.tableForm != tableForm {
			r.tableForm = nil
		}
	}
}

// open and close write what stands around an element's text.
func (r *reader) open(n *html.Node, in inherited) {
	if in.hidden {
		return
	}
	r.close(n, in)
	switch n.DataAtom {
	case atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6:
		r.text.prefix = strings.Repeat("#", int(n.Data[1]-'0')) + " "
	case atom.Li:
		r.text.prefix = "- "
	}
}

func (r *reader) close(n *html.Node, in inherited) {
	if in.hidden {
		return
	}
	switch n.DataAtom {
	case atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6, atom.Li:
		r.text.prefix = ""
		r.text.breakLine()
	case atom.Address, atom.Article, atom.Aside, atom.Blockquote, atom.Br, atom.Caption, atom.Dd, atom.Details, atom.Dialog,
		atom.Div, atom.Dl, atom.Dt, atom.Fieldset, atom.Figcaption, atom.Figure, atom.Footer, atom.Form, atom.Header, atom.Hr,
		atom.Legend, atom.Main, atom.Nav, atom.Ol, atom.P, atom.Pre, atom.Section, atom.Summary, atom.Table, atom.Tr, atom.Ul:
		r.text.breakLine()
	case atom.Td, atom.Th:
		r.text.separate(cellSeparator)
	case atom.Button, atom.Label:
		r.text.separate(" ")
	}
}

func (r *reader) addLink(n *html.Node, in inherited, start int) {
	href, ok := lookup(n, "href")
	href = strings.TrimSpace(href)
	if !ok || in.hidden || href == "" || href[0] == '#' {
		return
	}
	if encoded, ok := strings.CutPrefix(href, protectedMailPath); ok {
		href = "mailto:" + decodeMailAddress(encoded)
	}
	switch scheme, address, _ := strings.Cut(href, ":"); strings.ToLower(scheme) {
	case "tel", "sms", "mailto", "callto", "fax":
		if unescaped, err := url.PathUnescape(address); err == nil {
			address = unescaped
		}
		r.text.words(" ("+label(strings.ToLower(scheme)+":"+address)+")", in.style)
		return
	}
	u := r.upgrade(r.resolve(r.base, href))
	if u == nil || u.Scheme != "https" || u.Host == "" || u.User != nil {
		return
	}
	r.link(Link{
		Text: cmp.Or(r.text.since(start), label(cmp.Or(attribute(n, "aria-label"), attribute(n, "title"), attribute(n, "alt")))),
		URL:  printable(u), UserStep: in.marked,
	})
}

// listChoices writes the options of a list that belongs to no form, and so is in no Field.
func (r *reader) listChoices(c *control, in inherited) {
	if c.kind != "select" || in.hidden || len(c.options) == 0 || c.name != "" && !in.framed && (c.around != nil || has(c.node, "form")) {
		return
	}
	labels := make([]string, len(c.options))
	for i, option := range c.options {
		labels[i] = option.Label
	}
	r.text.words(" [Choices: "+strings.Join(labels, "; ")+"] ", textStyle{})
}

func (r *reader) link(link Link) {
	if !r.linked[link] {
		r.linked[link], r.links = true, append(r.links, link)
	}
}

// upgrade turns a plain HTTP link to the page's own host, which old pages have, into one that can be followed.
func (r *reader) upgrade(u *url.URL) *url.URL {
	if u != nil && u.Scheme == "http" && strings.TrimPrefix(u.Host, "www.") == strings.TrimPrefix(r.location.Host, "www.") {
		u.Scheme = r.location.Scheme
	}
	return u
}

// resolve returns nil for what is no URL, and once the budget is spent.
func (r *reader) resolve(base *url.URL, reference string) *url.URL {
	r.urlBudget -= int64(len(reference) + len(base.Host) + len(base.Path) + len(base.RawQuery))
	if r.urlBudget < 0 {
		return nil
	}
	u, _ := resolve(base, reference)
	return u
}
