package web

import (
	"cmp"
	"encoding/hex"
	"regexp"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// The classes that icon fonts give to yes and no.
var (
	tickClass  = regexp.MustCompile(`(^|\s)(fa|bi|icon|glyphicon|lucide|mdi|dashicons)-(circle-|square-)?(check(mark)?|tick|ok|yes)(-(circle|square|lg|fill|o))*(\s|$)`)
	crossClass = regexp.MustCompile(`(^|\s)(fa|bi|icon|glyphicon|lucide|mdi|dashicons)-(circle-|square-)?(times|xmark|x|cross|close|remove|ban|no)(-(circle|square|lg|fill|o))*(\s|$)`)
)

// symbol writes the meaning of n if it is a drawing or stands in for other text, and
// reports whether it is. In a table of prices, an icon is often all that a cell has.
func (r *reader) symbol(n *html.Node, in inherited) bool {
	isDrawing := n.Namespace != "" && n.DataAtom == atom.Svg
	var text string
	switch encoded := attribute(n, "data-cfemail"); {
	case encoded != "":
		text = decodeMailAddress(encoded)
	case !in.pressable && (isDrawing || isIcon(n)):
		text = iconText(n)
	}
	if text != "" && !in.hidden {
		r.text.words(" "+text+" ", in.style)
	}
	return isDrawing || text != ""
}

func isIcon(n *html.Node) bool {
	return n.FirstChild == nil && (n.DataAtom == atom.Span || n.Data == inert+"i" || n.DataAtom == atom.Div && keyword(n, "role") == "img")
}

func iconText(n *html.Node) string {
	name := label(cmp.Or(attribute(n, "aria-label"), attribute(n, "title")))
	for child := range n.ChildNodes() {
		if child.Data == "title" && child.Type == html.ElementNode {
			name = cmp.Or(name, shortText(child))
		}
	}
	switch class := attribute(n, "class"); {
	case name != "":
	case tickClass.MatchString(class):
		return "✓"
	case crossClass.MatchString(class):
		return "✗"
	}
	return name
}

// protectedMailPath starts the link that Cloudflare puts in place of a mail link, and its script turns back.
const protectedMailPath = "/cdn-cgi/l/email-protection#"

// decodeMailAddress reads that script's encoding: hexadecimal bytes, each XORed with the first.
func decodeMailAddress(encoded string) string {
	data, err := hex.DecodeString(encoded)
	if err != nil || len(data) == 0 {
		return ""
	}
	for i := 1; i < len(data); i++ {
		data[i] ^= data[0]
	}
	return label(string(data[1:]))
}
