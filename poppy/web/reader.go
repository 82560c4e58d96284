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
	root           *html.Node
	location, base *url.URL
	charset        string
	// urlBudget keeps a long base URL from being multiplied by many short links.
	urlBudget int64

	text     textWriter
	title    string
	links    []Link
	linked   map[Link]bool
	byID     map[string]*html.Node
	forms    []*html.Node
	marked   map[*html.Node]bool // forms inside a marked element
	controls []*control
	labels   map[string]string // by the ID that they are for
	// tableForm is a form opened directly inside a table. The parser leaves it
	// empty, yet it owns the controls that follow.
	tableForm *html.Node
}

// inherited holds what an element takes from its ancestors.
type inherited struct {
	form                                   *html.Node
	hidden, marked, disabled, preformatted bool
}

func newReader(root *html.Node, location *url.URL, charset string, urlBudget int64) *reader {
	r := &reader{
		root: root, location: location, base: location, charset: charset, urlBudget: urlBudget,
		linked: map[Link]bool{}, byID: map[string]*html.Node{}, marked: map[*html.Node]bool{}, labels: map[string]string{},
	}
	for n := range root.Descendants() {
		if href, ok := lookup(n, "href"); ok && n.DataAtom == atom.Base {
			if base, err := resolve(location, href); err == nil {
				r.base = base
			}
			break
		}
	}
	return r
}

func (r *reader) read(page *Page) {
	r.children(r.root, inherited{})
	page.Title, page.Text, page.Links, page.Forms = r.title, r.text.out.String(), r.links, r.gatherForms()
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
			r.text.verbatim(plaintext.Block(child.Data))
		default:
			r.text.words(child.Data)
		}
	}
}

func (r *reader) element(n *html.Node, in inherited) {
	if id := attribute(n, "id"); id != "" && r.byID[id] == nil {
		r.byID[id] = n
	}
	if n.Namespace != "" && n.DataAtom == atom.Svg {
		return
	}
	in.hidden = in.hidden || isHidden(n)
	if n.DataAtom != atom.Form {
		// A form's own mark follows ownership, not nesting.
		in.marked = in.marked || has(n, markAttribute)
	}
	switch n.DataAtom {
	case atom.Script, atom.Style, atom.Template, atom.Iframe, atom.Datalist, atom.Noembed, atom.Noframes:
		return
	case atom.Title:
		r.title = cmp.Or(r.title, label(textOf(n)))
		return
	case atom.Input, atom.Select, atom.Textarea:
		r.addControl(n, in)
		return
	case atom.Img:
		if alt := attribute(n, "alt"); alt != "" && !in.hidden {
			r.text.words(" " + alt + " ")
		}
		return
	case atom.Form:
		r.forms, r.marked[n], in.form, r.tableForm = append(r.forms, n), in.marked, n, nil
		switch n.Parent.DataAtom {
		case atom.Table, atom.Tbody, atom.Thead, atom.Tfoot, atom.Tr:
			r.tableForm = n
		}
	case atom.Pre:
		in.preformatted = true
	}

	start, firstControl, tableForm := r.text.out.Len(), len(r.controls), r.tableForm
	var button *control
	if n.DataAtom == atom.Button {
		button = r.addControl(n, in)
	}
	r.open(n, in)
	r.children(n, in)
	r.close(n, in)

	switch n.DataAtom {
	case atom.A, atom.Area:
		r.addLink(n, in, start)
	case atom.Button:
		button.label = cmp.Or(button.label, r.text.since(start))
	case atom.Label:
		if id, ok := lookup(n, "for"); ok {
			r.labels[id] = cmp.Or(r.labels[id], r.text.since(start))
		} else if firstControl < len(r.controls) {
			// Frameworks put a hidden twin before a checkbox.
			c := r.controls[len(r.controls)-1]
			c.label = cmp.Or(c.label, r.text.since(start))
		}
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
	u := r.resolve(r.base, href)
	if u == nil || u.Scheme != "https" || u.Host == "" || u.User != nil {
		return
	}
	link := Link{
		Text: cmp.Or(r.text.since(start), label(cmp.Or(attribute(n, "aria-label"), attribute(n, "title"), attribute(n, "alt")))),
		URL:  printable(u), UserStep: in.marked,
	}
	if !r.linked[link] {
		r.linked[link], r.links = true, append(r.links, link)
	}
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

func isHidden(n *html.Node) bool {
	if has(n, "hidden") || n.DataAtom == atom.Dialog && !has(n, "open") {
		return true
	}
	style := strings.ToLower(strings.Join(strings.Fields(attribute(n, "style")), ""))
	return strings.Contains(style, "display:none") || strings.Contains(style, "visibility:hidden")
}
