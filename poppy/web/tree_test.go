package web

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
)

func numbered(format string, count int) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

func FuzzATreeIsInProportionToItsText(f *testing.F) {
	reopened := "<p>" + numbered("<b id=%d>", 100) + strings.Repeat("<p>x", 200)
	f.Add(reopened)
	f.Add("<svg><style><p>" + reopened) // Only the parser takes these for tags.
	f.Add("<p><a " + numbered("a%d ", 100) + ">" + strings.Repeat("<p>x", 200))
	f.Add("<table><td><math><mi><![CDATA[<i>]]></p></br><select><option><template><col>")
	f.Fuzz(func(t *testing.T, source string) {
		root, err := parseHTML([]byte(source))
		if err != nil {
			return
		}
		size := 0
		for n := range root.Descendants() {
			size += 1 + len(n.Attr)
		}
		if size > len(source)+3 { // html, head and body are implied
			t.Errorf("%d bytes made %d nodes and attributes", len(source), size)
		}
	})
}

func TestAttributesCannotBePiledUp(t *testing.T) {
	if _, err := parseHTML([]byte("<p " + numbered("a%d ", maxAttributes+1) + ">")); !errors.Is(err, bounded.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
	root, err := parseHTML([]byte(numbered("<body a%d>", 100)))
	if err != nil || len(root.LastChild.LastChild.Attr) != 1 {
		t.Errorf("the body has more than its own attribute, or %v", err)
	}
}

func TestCarelessAndRawHTMLIsReadAsABrowserReadsIt(t *testing.T) {
	page := parse(t, `<svg><title/></svg><script>if (a<b) x("</p>")</script><p><a href=/1>One <a href=/2><b>Two</a> &lt;3 <!-- <i> --> <b hidden>No</b>
		<form><textarea name=t>
<b>&amp;lt;</textarea><input name=q value='"<a>&amp;'></form>`)
	fields := page.Forms[0].Fields
	got := fmt.Sprint(page.Text, page.Links, fields[0].Values, fields[1].Values)
	if want := `One Two <3[{One https://shop.example/1 false} {Two https://shop.example/2 false}] [<b>&lt;] ["<a>&]`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
