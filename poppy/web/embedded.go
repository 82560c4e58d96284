package web

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

const (
	// littleText is less than any page has that holds its own content.
	littleText = 200
	// maxPictures bounds those that are listed in place of a page's text.
	maxPictures = 5
)

// refreshSyntax is HTML's, for a Refresh header or its <meta>: a delay, and then a URL.
var refreshSyntax = regexp.MustCompile(`(?is)^\s*[\d.]+(?:\s*[;,]\s*|\s+)(?:url\s*=\s*)?(?:'([^']*)|"([^"]*)|(.*))`)

// mountPoints are the IDs of the elements that frameworks draw a page into.
var mountPoints = []string{"root", "app", "__next", "__nuxt", "___gatsby", "app-root", "react-root"}

// unread notes what a page shows in a browser, and its text does not.
type unread struct {
	frames, scripts, emptyMount bool
	// refresh is where a browser would go on to, or "".
	refresh string
	// fallback is the length of the text in <noscript>.
	fallback int
	pictures []string
}

// refresh gives the URL to which a browser would go on. It is not followed: the
// page may be the only one that says what became of a form.
func (r *reader) refresh(base *url.URL, content string) {
	match := refreshSyntax.FindStringSubmatch(content)
	if match == nil || r.unread.refresh != "" {
		return
	}
	reference := match[1] + match[2] + match[3]
	u := r.resolve(base, reference)
	if u == nil || strings.TrimSpace(reference) == "" || printable(u) == printable(r.location) {
		return
	}
	if r.pointTo("This page goes on to", u, false) {
		r.unread.refresh = printable(u)
	}
}

// embed reads a frame, or another element that shows what is at a URL.
func (r *reader) embed(n *html.Node, in inherited) {
	isPixel := func(size string) bool { return size == "0" || size == "1" }
	if in.hidden || n.DataAtom == atom.Source && n.Parent.DataAtom == atom.Picture || isPixel(attribute(n, "width")) && isPixel(attribute(n, "height")) {
		return
	}
	if source := attribute(n, "srcdoc"); source != "" && n.DataAtom == atom.Iframe && !in.framed {
		if root, err := parseHTML([]byte(source)); err == nil {
			in.framed = true
			r.text.breakLine()
			r.children(root, in)
			r.text.breakLine()
			return
		}
	}
	what := "Embedded"
	if n.DataAtom == atom.Iframe || n.DataAtom == atom.Frame {
		what = "Frame"
	}
	if title := label(cmp.Or(attribute(n, "title"), attribute(n, "aria-label"), attribute(n, "name"))); title != "" {
		what += " (" + title + ")"
	}
	for _, name := range []string{"src", "data", "data-src"} {
		reference := strings.TrimSpace(attribute(n, name))
		if reference != "" && r.pointTo(what, r.resolve(r.base, reference), in.marked) {
			r.unread.frames = true
			return
		}
	}
}

// pointTo puts u, which may be nil, in the text and among the links. It reports whether u is a page's.
func (r *reader) pointTo(what string, u *url.URL, marked bool) bool {
	if u == nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil {
		return false
	}
	r.text.line("[" + what + ": " + printable(r.upgrade(u)) + "]")
	if u.Scheme == "https" {
		r.link(Link{Text: what, URL: printable(u), UserStep: marked})
	}
	return true
}

func (r *reader) picture(n *html.Node, in inherited) {
	switch alt, src := attribute(n, "alt"), attribute(n, "src"); {
	case in.hidden:
	case alt != "":
		r.text.words(" "+alt+" ", in.style)
	case src != "" && len(r.unread.pictures) < maxPictures:
		r.unread.pictures = append(r.unread.pictures, src)
	}
}

func isMountPoint(n *html.Node) bool {
	return n.DataAtom == atom.Main || n.Data == "app-root" || slices.Contains(mountPoints, attribute(n, "id"))
}

// notice says what the text lacks, and lists the pictures of a page that has little else.
func (r *reader) notice() string {
	var notices []string
	sparse := len(r.text.out)-r.unread.fallback < littleText && len(r.controls) == 0
	if r.unread.refresh != "" {
		notices = append(notices, "A browser would go on from this page to another, whose URL is in the text.")
	}
	if r.unread.frames {
		notices = append(notices, "Part of this page is in a frame or an embedded file, which was not read. Its URL is in the text.")
	}
	if r.unread.scripts && (sparse || r.unread.emptyMount) {
		notices = append(notices, "This page seems to be drawn by scripts, which were not run, so its content may be missing.")
	}
	if sparse && len(r.unread.pictures) > 0 {
		for _, src := range r.unread.pictures {
			r.pointTo("Image", r.resolve(r.base, src), false)
		}
		notices = append(notices, "This page has images, which cannot be read as text.")
	}
	if notices == nil && len(r.text.out) == 0 && len(r.controls) == 0 {
		return "This page has no text."
	}
	return strings.Join(notices, " ")
}

// describeFile says what a body is that has no text. It has none of the Company's words.
func describeFile(mediaType string) string {
	what := "a file"
	switch kind, _, _ := strings.Cut(mediaType, "/"); {
	case mediaType == "application/pdf":
		what = "a PDF document"
	case kind == "image":
		what = "an image"
	case kind == "audio", kind == "video":
		what = "a recording"
	}
	return "This is " + what + ", whose content cannot be read as text."
}
