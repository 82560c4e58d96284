package apidoc

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// A description's URLs, with every variable and reference expanded, may come
// to maxExpansion bytes, where each counts for urlOverhead more than its length.
const (
	maxExpansion = 32 << 20
	urlOverhead  = 128
)

// maxOperations bounds the memory of a catalog, where each takes over a kilobyte.
const maxOperations = 100_000

// Methods are the HTTP methods that a path item can list.
var Methods = [...]string{
	http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch,
	http.MethodDelete, http.MethodHead, http.MethodOptions, http.MethodTrace,
}

// An Endpoint is one method of one path.
type Endpoint struct {
	Method string // empty if the whole path item is unreadable
	Path   string // as written
	Err    error  // why it cannot be called; if nil, there is at least one server

	Segments  [][]Part // of the path, with literal parts decoded
	Query     string   // what a path such as "/search?kind=book" has after its "?"
	Servers   *ServerList
	Item      PathItem
	Operation *Node
}

// A Part is literal text or the name of a variable.
type Part struct {
	Text     string
	Variable bool
}

// A PathItem is a path item and, in order, those that its $ref leads to.
type PathItem []*Node

// Get returns a field from the nearest item that has it.
func (p PathItem) Get(name string) *Node {
	for _, item := range p {
		if n := item.Get(name); n != nil {
			return n
		}
	}
	return nil
}

type walker struct {
	doc   *Document
	lists map[*Node]*ServerList
	spent int
}

// spend charges for one URL, and reports whether the work is still within bounds.
func (w *walker) spend(length int) bool {
	w.spent += length + urlOverhead
	return w.spent <= maxExpansion
}

// Endpoints lists the operations under "paths", in the order written.
// Webhooks and callbacks are requests that the Company sends, and are not among them.
func (d *Document) Endpoints() ([]Endpoint, error) {
	paths := d.Root.Get("paths")
	if paths != nil && !paths.Is(Object) && !paths.Is(Null) {
		return nil, errors.New(`its "paths" is not an object`)
	}
	w := &walker{doc: d, lists: map[*Node]*ServerList{}}
	var all []Endpoint
	for path, node := range paths.Members() {
		if strings.HasPrefix(path, "x-") {
			continue
		}
		// Segments cost far more memory than their text.
		if !w.spend(len(path) + urlOverhead/2*(strings.Count(path, "/")+strings.Count(path, "{"))) {
			break
		}
		all = append(all, w.endpoints(path, node)...)
		if len(all) > maxOperations {
			return nil, fmt.Errorf("the number of its operations is %w of %d", bounded.ErrTooLarge, maxOperations)
		}
	}
	if w.spent > maxExpansion {
		return nil, bounded.Exceeded("the expansion of its servers and paths", maxExpansion)
	}
	return all, nil
}

func (w *walker) endpoints(path string, node *Node) []Endpoint {
	item, err := w.doc.pathItem(node)
	if err != nil {
		return []Endpoint{{Path: path, Err: err}}
	}
	segments, query, pathErr := splitPath(path)
	var found []Endpoint
	for _, method := range Methods {
		operation := item.Get(strings.ToLower(method))
		if operation == nil {
			continue
		}
		w.spend(0)
		e := Endpoint{Method: method, Path: path, Segments: segments, Query: query, Item: item}
		e.Operation, err = w.doc.Follow(operation)
		list := w.doc.Root.Get("servers")
		for _, nearer := range []*Node{item.Get("servers"), e.Operation.Get("servers")} {
			if hasItems(nearer) {
				list = nearer
			}
		}
		e.Servers = w.servers(list)
		switch {
		case err != nil || pathErr != nil:
			e.Err = cmp.Or(err, pathErr)
		case !e.Operation.Is(Object):
			e.Err = errors.New("the operation is not an object")
		case method == http.MethodTrace:
			e.Err = errors.New("TRACE would echo the User's token in the response")
		case len(e.Servers.Servers) == 0:
			e.Err = cmp.Or(e.Servers.err, errors.New("it has no server"))
		}
		found = append(found, e)
	}
	return found
}

func (d *Document) pathItem(n *Node) (PathItem, error) {
	item := PathItem{n}
	if _, err := d.Follow(n); err != nil {
		return nil, err
	}
	for n.Get("$ref").Is(String) {
		n, _ = d.Lookup(n.Get("$ref").Text()) // Follow has just found each of these
		item = append(item, n)
	}
	if !n.Is(Object) && !n.Is(Null) {
		return nil, errors.New("the path item is not an object")
	}
	return item, nil
}

// splitPath reads a key of "paths". Some descriptions add a query or a fragment
// to tell apart operations that share a method and a path.
func splitPath(path string) (segments [][]Part, query string, err error) {
	if len(path) > maxURL {
		return nil, "", bounded.Exceeded("the path", maxURL)
	}
	rest, _, _ := strings.Cut(path, "#")
	rest, query, _ = strings.Cut(rest, "?")
	for segment := range strings.SplitSeq(strings.TrimPrefix(rest, "/"), "/") {
		parts := splitTemplate(segment)
		for i, part := range parts {
			if strings.ContainsAny(part.Text, "{}") || part.Text == "" {
				return nil, "", fmt.Errorf("the braces in the path %s do not pair up around a name", plaintext.Quote(path))
			}
			if !part.Variable {
				parts[i].Text = unescape(part.Text)
			}
		}
		segments = append(segments, parts)
	}
	return segments, query, nil
}

// splitTemplate cuts s at its {variables}.
func splitTemplate(s string) []Part {
	var parts []Part
	for s != "" {
		before, rest, _ := strings.Cut(s, "{")
		name, after, closed := strings.Cut(rest, "}")
		if !closed {
			return append(parts, Part{Text: s})
		}
		if before != "" {
			parts = append(parts, Part{Text: before})
		}
		parts = append(parts, Part{Text: name, Variable: true})
		s = after
	}
	return parts
}
