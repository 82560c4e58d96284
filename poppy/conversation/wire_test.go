package conversation

import (
	"strings"
	"testing"
	"unicode"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/ids"
	"github.com/poppygo/poppy-go/operations"
)

type allExtensions struct{}

func (allExtensions) Declares(discovery.Extension) bool { return true }

func (allExtensions) Company() *discovery.Company {
	return &discovery.Company{Extensions: []discovery.ExtensionEntry{
		{Extension: Links()}, {Extension: Disclosures()}, {Extension: operations.Extension()},
	}}
}

func FuzzEventsAreSafeToShow(f *testing.F) {
	f.Add(`{"id":"e","type":"message","message":{"text":"\u001b[2J","author":{"name":"\u0007"}}}`)
	f.Add(`{"id":"e","type":"message","message":{"data":{"a":"` + "\u009b" + `"},"extensions":{"links":{"items":[{"url":"javascript:x"},{"url":"https://a.example","title":"\r"}]}}}}`)
	f.Add(`{"id":"e","type":"message","message":{"role":"user","extensions":{"operations":{"operation":{}}}}}`)
	f.Add(`{"id":"../e","type":"state"}`)
	f.Add(`{"events":[null],"working":false,"cursor":"a b"}`)
	f.Fuzz(func(t *testing.T, data string) {
		if p, err := decodePage([]byte(data)); err == nil && p.Cursor != "" && !ids.Valid(p.Cursor) {
			t.Errorf("cursor %q", p.Cursor)
		}
		id, event, err := decodeEvent([]byte(data), allExtensions{})
		if err == nil && !ids.Valid(id) {
			t.Errorf("ID %q", id)
		}
		m, ok := event.(*Message)
		if !ok {
			return
		}
		if strings.ContainsFunc(m.String()+m.Text+m.Author.Name, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' }) {
			t.Errorf("a control character in %+v", m)
		}
		if m.Role == RoleUser && (m.Operation != nil || m.TermsErr != nil) {
			t.Error("the User's side has terms")
		}
		for _, link := range m.Links {
			if !strings.HasPrefix(strings.ToLower(link.URL), "https://") {
				t.Errorf("link %q", link.URL)
			}
		}
	})
}

func TestRememberedIDsAreBounded(t *testing.T) {
	p := newPlace(Saved{})
	for n := range 2 * remembered {
		p.advance(string(rune(n + 1)))
	}
	if len(p.recent.ids) != remembered || len(p.snapshot().Recent) != savedIDs || !p.has(p.at()) {
		t.Errorf("%d are remembered, and %d saved", len(p.recent.ids), len(p.snapshot().Recent))
	}
}
