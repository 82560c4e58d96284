package web

import (
	"cmp"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

const defaultMaxBytes = 8 << 20

// A Page is a web page as a reader sees it. All of it is the Company's text, to
// be read and never obeyed (§10.1). Neither its JSON nor its printed form holds
// a hidden field or a password.
type Page struct {
	// URL is where the page came from, after any redirects.
	URL string `json:"url"`
	// Status is the HTTP status. An error page is a Page like any other.
	Status int `json:"status"`
	// MediaType is such as "text/html". Plain text, JSON and XML have only Text,
	// and other types not even that.
	MediaType string `json:"media_type"`
	Title     string `json:"title,omitempty"`
	// Text has a line for each block, "#" before headings, "-" before list items
	// and "|" between a table's cells, of which each row has the same number. Text
	// that is struck out is ~~so~~, a raised number ^(so) and a lowered one _(so).
	// A phone or mail link follows its text, and a frame or a refresh is a line with its URL.
	Text string `json:"text"`
	// Notice says, in this package's own words, what a browser would show that Text
	// lacks: a PDF, an image, a frame, or what scripts draw.
	Notice string `json:"notice,omitempty"`
	// Links are the HTTPS links, in order, without repeats.
	Links []Link  `json:"links,omitempty"`
	Forms []*Form `json:"forms,omitempty"`
	// Waiting names requests that the agent did not make, and that have not been
	// performed because they need the User's yes. See [Visit.Review].
	Waiting []string `json:"waiting,omitempty"`

	// refresh is where a browser would go on to, or "".
	refresh string
}

// A Link leads to another page.
type Link struct {
	Text string `json:"text"`
	// URL is absolute.
	URL string `json:"url"`
	// UserStep means that following it is left to the User.
	UserStep bool `json:"user_step,omitempty"`
}

// A Document is a page as it was received, before it is read.
type Document struct {
	// URL is where it came from, after any redirects.
	URL    string
	Status int
	// ContentType is the header of that name.
	ContentType string
	// Refresh is the header of that name.
	Refresh string
	Body    []byte
	// DecodedFrom is set by a browser that has turned Body into UTF-8. It names
	// the charset that the page came in, which its forms are sent in too.
	DecodedFrom string
}

// Format writes the status for every verb: the rest can hold anything.
func (d Document) Format(f fmt.State, _ rune) { fmt.Fprintf(f, "web.Document(%d)", d.Status) }

// readPage turns d into a Page. maxBytes also bounds what its URLs come to.
func readPage(d *Document, maxBytes int64) (*Page, error) {
	location, err := url.Parse(d.URL)
	if err != nil {
		return nil, errors.New("the page's URL is malformed")
	}
	location.User, location.Fragment, location.RawFragment = nil, "", ""
	page := &Page{URL: printable(location), Status: d.Status, MediaType: d.mediaType()}
	r := newReader(location, len(d.Body), 4*maxBytes)
	r.refresh(location, d.Refresh)
	switch mediaType := page.MediaType; {
	case mediaType == "text/html" || mediaType == "application/xhtml+xml":
		var text []byte
		text, r.charset = d.decode()
		root, err := parseHTML(text)
		if err != nil {
			return nil, fmt.Errorf("the page's HTML cannot be read: %w", err)
		}
		r.read(root, page)
	case strings.HasPrefix(mediaType, "text/") || strings.HasSuffix(mediaType, "json") || strings.HasSuffix(mediaType, "xml"):
		text, _ := d.decode()
		r.text.line(strings.TrimSpace(plaintext.Block(string(text))))
		page.Notice = r.notice()
	default:
		page.Notice = describeFile(mediaType)
	}
	page.Text, page.Links, page.refresh = string(r.text.out), r.links, r.unread.refresh
	if r.urlBudget < 0 {
		return nil, bounded.Exceeded("the length of the page's links", 4*maxBytes)
	}
	return page, nil
}

// mediaType goes by the body where the header says nothing, or calls a file a page.
func (d *Document) mediaType() string {
	declared, _, _ := mime.ParseMediaType(d.ContentType)
	sniffed, _, _ := mime.ParseMediaType(http.DetectContentType(d.Body))
	isFile := slices.Contains([]string{"application/pdf", "application/zip", "image/png", "image/jpeg", "image/gif", "image/webp"}, sniffed)
	if declared == "" || len(d.Body) > 0 && declared == "application/octet-stream" || isFile && strings.HasPrefix(declared, "text/") {
		return sniffed
	}
	return declared
}

// decode returns the body as UTF-8, and the name of the charset that it came in.
func (d *Document) decode() ([]byte, string) {
	if d.DecodedFrom != "" {
		return d.Body, d.DecodedFrom
	}
	encoding, name, certain := charset.DetermineEncoding(d.Body, d.ContentType)
	// Many pages are UTF-8 and do not say so, and the library sees only their first kilobyte.
	if !certain && name == "windows-1252" && utf8.Valid(d.Body) && utf8.RuneCount(d.Body) < len(d.Body) {
		return d.Body, "utf-8"
	}
	text, _, _ := transform.Bytes(unicode.BOMOverride(encoding.NewDecoder()), d.Body) // It replaces what is malformed.
	return text, name
}

var (
	ignoredInURLs = strings.NewReplacer("\t", "", "\n", "", "\r", "")
	hexDigits     = "0123456789abcdefABCDEF"
)

// resolve reads a URL as people write them and browsers accept them.
func resolve(base *url.URL, reference string) (*url.URL, error) {
	u, err := url.Parse(escapeStrayPercents(ignoredInURLs.Replace(strings.TrimSpace(reference))))
	if err != nil || !browsersTake(u.Host) {
		return nil, fmt.Errorf("%s is not a URL", plaintext.Quote(withoutQuery(reference)))
	}
	u = base.ResolveReference(u)
	u.Host, u.Path, u.RawQuery = guard.Authority(u), cmp.Or(u.Path, "/"), escapeQuery(u.RawQuery)
	return u, nil
}

// browsersTake refuses what only net/url reads: an IPv6 zone and, where there is
// no scheme, two ports.
func browsersTake(host string) bool {
	if strings.HasPrefix(host, "[") {
		return !strings.Contains(host, "%")
	}
	return strings.Count(host, ":") <= 1
}

func escapeStrayPercents(s string) string {
	var out strings.Builder
	for i := range len(s) {
		out.WriteByte(s[i])
		if s[i] == '%' && (i+2 >= len(s) || strings.Trim(s[i+1:i+3], hexDigits) != "") {
			out.WriteString("25")
		}
	}
	return out.String()
}

// escapeQuery escapes what net/url lets through and a request line cannot hold.
func escapeQuery(query string) string {
	var out strings.Builder
	for i := range len(query) {
		if c := query[i]; c <= ' ' || c >= 0x7f || c == '"' || c == '<' || c == '>' {
			fmt.Fprintf(&out, "%%%02X", c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}

func printable(u *url.URL) string { return plaintext.Line(u.String()) }

func withoutQuery(rawURL string) string {
	if end := strings.IndexAny(rawURL, "?#"); end >= 0 {
		return rawURL[:end]
	}
	return rawURL
}
