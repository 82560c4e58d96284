package apidoc

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

const (
	maxURL = 2048
	// maxVariants is how many combinations of one server's enums are taken.
	maxVariants = 512
)

// A Server is an absolute HTTPS URL that operations' paths are appended to.
type Server struct {
	URL       string // as written, with its variables filled in: the service's name in §4.5
	Authority string // as [guard.Authority] gives it
	Path      string // escaped, with no final slash
}

// A ServerList holds the usable entries of one "servers" field, the first
// entry with its defaults first. Operations that inherit a list share it.
type ServerList struct {
	Servers []Server
	err     error // why the first unusable entry is so
}

// servers expands a "servers" field. A variable takes its default and each
// value of its enum and nothing else, so no template stands for any host.
func (w *walker) servers(list *Node) *ServerList {
	var identity *Node // the same for every alias of the list
	if hasItems(list) {
		identity = &list.children[0]
	}
	if known := w.lists[identity]; known != nil {
		return known
	}
	result := &ServerList{}
	w.lists[identity] = result
	add := func(raw string, err error) {
		var s Server
		if err == nil {
			s, err = w.doc.server(raw)
		}
		w.spend(len(raw) + len(s.URL))
		if err == nil {
			result.Servers = append(result.Servers, s)
		}
		result.err = cmp.Or(result.err, err)
	}
	if identity == nil {
		add("/", nil)
	}
	for entry := range list.Items() {
		template := entry.Get("url")
		if !template.Is(String) {
			add("", errors.New("a server has no url"))
			continue
		}
		parts := splitTemplate(strings.TrimSpace(template.Text()))
		variables := entry.Get("variables")
		for n := 0; n < maxVariants && w.spend(len(template.Text())); n++ {
			raw, exists, err := variant(parts, variables, n)
			if !exists {
				break
			}
			add(raw, err)
			if err != nil && n == 0 {
				break
			}
		}
	}
	return result
}

func hasItems(n *Node) bool { return n.Is(Array) && n.Len() > 0 }

// variant fills a template with the nth combination of its variables' values.
// The first combination is all the defaults.
func variant(parts []Part, variables *Node, n int) (raw string, exists bool, err error) {
	var filled strings.Builder
	chosen := map[string]string{}
	for _, part := range parts {
		value, known := chosen[part.Text]
		if !part.Variable {
			value = part.Text
		} else if !known {
			values := choices(variables.Get(part.Text))
			if len(values) == 0 {
				return "", true, fmt.Errorf("the server variable %s has no default", plaintext.Quote(part.Text))
			}
			value, n = values[n%len(values)], n/len(values)
			chosen[part.Text] = value
		}
		if filled.Len()+len(value) > maxURL {
			return "", true, bounded.Exceeded("a server's URL", maxURL)
		}
		filled.WriteString(value)
	}
	return filled.String(), n == 0, nil
}

func choices(variable *Node) []string {
	var values []string
	if preset := variable.Get("default"); preset.Is(String) || preset.Is(Number) {
		values = append(values, preset.Text())
	}
	for value := range variable.Get("enum").Items() {
		if len(values) == maxVariants {
			break
		}
		if (value.Is(String) || value.Is(Number)) && (len(values) == 0 || value.Text() != values[0]) {
			values = append(values, value.Text())
		}
	}
	return values
}

func (d *Document) server(raw string) (Server, error) {
	refuse := func(why string) (Server, error) {
		return Server{}, fmt.Errorf("the server %s %s", plaintext.Quote(raw), why)
	}
	u, err := url.Parse(cmp.Or(raw, "/"))
	switch {
	case err != nil:
		return refuse("is not a URL")
	case u.User != nil:
		return Server{}, errors.New("a server's URL has a user name in it")
	case u.RawQuery != "" || u.ForceQuery || u.Fragment != "":
		return refuse("has a query or a fragment")
	case !u.IsAbs() && d.location != nil:
		u = d.location.ResolveReference(u)
		if u.Path == "/" {
			u.Path = ""
		}
	}
	if u.Scheme != "https" || u.Hostname() == "" {
		return refuse("is not an HTTPS URL")
	}
	if name := u.Hostname(); !IsASCII(name) {
		ascii, err := idna.Lookup.ToASCII(name)
		if err != nil {
			return refuse("has no valid host")
		}
		u.Host = strings.Replace(u.Host, name, ascii, 1)
	}
	// Clones, so that a table of routes does not keep the whole text alive.
	return Server{
		URL:       u.String(),
		Authority: strings.Clone(guard.Authority(u)),
		Path:      strings.Clone(strings.TrimRight(u.EscapedPath(), "/")),
	}, nil
}

// IsASCII reports whether s is all ASCII.
func IsASCII(s string) bool {
	for i := range len(s) {
		if s[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}
