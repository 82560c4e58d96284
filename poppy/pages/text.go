package pages

import (
	"fmt"
	"html"
	"html/template"
	"net/url"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/parser"
	goldmarkhtml "github.com/yuin/goldmark/renderer/html"
	goldmarktext "github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// A summary that is longer than maxMarkdown is shown as it was written, since parsing can cost
// more than its length. So is one that nests deeper than maxNesting, which no screen has room for.
const (
	maxMarkdown = 4 << 10
	maxNesting  = 12
)

// markdown has no parser for links, images, HTML or headings, so those stay text
// (Operations §3). Without the one for code blocks, indented lines would be lost.
var markdown = goldmark.New(
	goldmark.WithParser(parser.NewParser(
		parser.WithBlockParsers(
			util.Prioritized(parser.NewListParser(), 1), util.Prioritized(parser.NewListItemParser(), 2),
			util.Prioritized(parser.NewCodeBlockParser(), 3), util.Prioritized(parser.NewParagraphParser(), 4),
		),
		parser.WithInlineParsers(util.Prioritized(parser.NewEmphasisParser(), 1)),
	)),
	goldmark.WithRendererOptions(goldmarkhtml.WithHardWraps()),
)

func markdownHTML(text string) template.HTML {
	if len(text) > maxMarkdown {
		return plainHTML(text)
	}
	var out strings.Builder
	source := []byte(text)
	tree := markdown.Parser().Parse(goldmarktext.NewReader(source))
	if nestsPast(tree, maxNesting) || markdown.Renderer().Render(&out, source, tree) != nil {
		return plainHTML(text)
	}
	// This comes last, as an entity can spell any character.
	return template.HTML(visible(out.String()))
}

func nestsPast(node ast.Node, limit int) bool {
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		if limit == 0 || nestsPast(child, limit-1) {
			return true
		}
	}
	return false
}

func plainHTML(text string) template.HTML {
	if strings.TrimSpace(text) == "" {
		return ""
	}
	return template.HTML(`<p class="lines">` + html.EscapeString(visible(text)) + "</p>")
}

var tag = regexp.MustCompile(`<[^>]*>`)

// textOf returns the words of HTML that this file has made.
func textOf(made template.HTML) string {
	return html.UnescapeString(tag.ReplaceAllString(string(made), ""))
}

// visible writes as its number each character that is unseen or reorders others. Those that
// join letters and emoji stay, as do line breaks.
func visible(text string) string {
	var out strings.Builder
	for _, r := range strings.ReplaceAll(text, "\r\n", "\n") {
		if plaintext.Invisible(r) && !strings.ContainsRune("\u200c\u200d\ufe0f", r) {
			fmt.Fprintf(&out, "[%U]", r)
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

const maxCompanyName = 60

// companyName returns what a Company calls itself, quoted unless it is plain words. It is
// empty if it adds nothing to the domain.
func companyName(name, domain string) string {
	if name == domain {
		return ""
	}
	return visible(plaintext.Inline(plaintext.Shorten(plaintext.Line(name), maxCompanyName)))
}

// label turns a name such as "order_id" into "Order ID".
func label(name string) string {
	words := plaintext.Words(visible(name))
	if len(words) == 0 {
		return `"` + visible(name) + `"`
	}
	for i, word := range words {
		if word == "id" || word == "url" || word == "sku" || word == "vat" || word == "api" {
			words[i] = strings.ToUpper(word)
		}
	}
	text := strings.Join(words, " ")
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}

var versionSegment = regexp.MustCompile(`^(api|v\d+)?$`)

// actionTitle words a tool's name, or a method and a URL, as "Cancel order" or "Orders › 1001 › cancel".
func actionTitle(action string) string {
	method, target, _ := strings.Cut(action, " ")
	u, err := url.Parse(target)
	if err != nil || u.Host == "" {
		return label(strings.TrimPrefix(action, "poppy_"))
	}
	var steps []string
	for segment := range strings.SplitSeq(u.Path, "/") {
		switch {
		case len(steps) > 0 && segment != "":
			steps = append(steps, visible(segment))
		case !versionSegment.MatchString(segment):
			steps = append(steps, label(segment))
		}
	}
	if len(steps) == 0 {
		steps = []string{u.Host}
	}
	verb := map[string]string{"DELETE": "Delete: ", "PUT": "Change: ", "PATCH": "Change: "}[method]
	return verb + strings.Join(steps, " › ")
}

// periodText words a period as "24 hours" or "30 days".
func periodText(period time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case period > day && period%day == 0:
		return fmt.Sprintf("%d days", period/day)
	case period > time.Hour && period%time.Hour == 0:
		return fmt.Sprintf("%d hours", period/time.Hour)
	}
	return fmt.Sprintf("%g minutes", period.Minutes())
}
