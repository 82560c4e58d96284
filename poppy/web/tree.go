package web

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// maxAttributes bounds those of one tag. Each later tag costs the tokenizer as
// much as the largest so far.
const maxAttributes = 1024

var errTooManyAttributes = fmt.Errorf("the number of one tag's attributes is %w of %d", bounded.ErrTooLarge, maxAttributes)

// inert goes before the name of a formatting element, to make it an ordinary one.
const inert = "inert-"

// parseHTML builds a tree whose size is in proportion to the text's.
//
// HTML reopens every unclosed formatting element in each later paragraph, so a
// few kilobytes can ask for gigabytes. The parser is therefore given the tokens
// written anew, with those elements renamed. No text keeps a "<", so it finds no
// tag that was not seen here.
func parseHTML(text []byte) (*html.Node, error) {
	var tame bytes.Buffer
	opened := map[atom.Atom]bool{}
	for z := html.NewTokenizer(bytes.NewReader(text)); z.Next() != html.ErrorToken; {
		t := z.Token()
		if len(t.Attr) > maxAttributes {
			return nil, errTooManyAttributes
		}
		if t.Type == html.SelfClosingTagToken || t.DataAtom == atom.Noscript {
			z.NextIsNotRawText() // as after an SVG's <title/>
		}
		switch t.DataAtom {
		case atom.A:
			if t.Type != html.EndTagToken {
				tame.WriteString("</" + inert + "a>") // A link ends the one before it.
			}
			fallthrough
		case atom.B, atom.Big, atom.Code, atom.Em, atom.Font, atom.I, atom.Nobr, atom.S, atom.Small, atom.Strike, atom.Strong, atom.Tt, atom.U:
			t.Data = inert + t.Data
		case atom.Html, atom.Body:
			// The attributes of a repeat would be merged with all before them.
			if opened[t.DataAtom] {
				t.Attr = nil
			}
			opened[t.DataAtom] = true
		}
		if t.Type != html.CommentToken {
			tame.WriteString(t.String())
		}
	}
	// Without scripting, what a page shows in <noscript> is part of it.
	root, err := html.ParseWithOptions(&tame, html.ParseOptionEnableScripting(false))
	if err != nil {
		return nil, err
	}
	for n := range root.Descendants() {
		if n.Type == html.ElementNode && n.Data == inert+"a" {
			n.DataAtom = atom.A
		}
	}
	return root, nil
}

func lookup(n *html.Node, name string) (string, bool) {
	for _, a := range n.Attr {
		if a.Key == name {
			return a.Val, true
		}
	}
	return "", false
}

func attribute(n *html.Node, name string) string {
	value, _ := lookup(n, name)
	return value
}

func keyword(n *html.Node, name string) string { return strings.ToLower(attribute(n, name)) }

func has(n *html.Node, name string) bool {
	_, ok := lookup(n, name)
	return ok
}

// textOf leaves out an option within n, whose text is its own.
func textOf(n *html.Node) string {
	var text strings.Builder
	var write func(*html.Node)
	write = func(n *html.Node) {
		for child := range n.ChildNodes() {
			if child.Type == html.TextNode {
				text.WriteString(child.Data)
			} else if child.DataAtom != atom.Option {
				write(child)
			}
		}
	}
	write(n)
	return text.String()
}
