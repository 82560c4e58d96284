package conversation

import (
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"unicode"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
)

type allExtensions struct{}

func (allExtensions) Declares(discovery.Extension) bool { return true }

func (allExtensions) Company() *discovery.Company {
	return &discovery.Company{Extensions: []discovery.ExtensionEntry{
		{Extension: Links()}, {Extension: Disclosures()}, {Extension: operations.Extension()},
	}}
}

// unsafeText returns a string in v that a terminal would act on. It leaves out raw
// JSON and terms, as the package's promise does.
func unsafeText(v reflect.Value) (found string) {
	switch v.Kind() {
	case reflect.String:
		if strings.ContainsFunc(v.String(), func(r rune) bool {
			return unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r)
		}) {
			return v.String()
		}
	case reflect.Pointer:
		if v.Type() != reflect.TypeFor[*operations.Operation]() {
			return unsafeText(v.Elem())
		}
	case reflect.Slice:
		for _, item := range v.Seq2() {
			found += unsafeText(item)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				found += unsafeText(value)
			}
		}
	default:
	}
	return found
}

func FuzzEventsAreSafeToShow(f *testing.F) {
	f.Add(`{"id":"e","type":"message","message":{"text":"\u001b[2J","author":{"name":"\u0007"}}}`)
	f.Add(`{"id":"e","type":"message","message":{"data":{"a":"` + "\u009b" + `"},"extensions":{"links":{"items":[{"url":"javascript:x"},{"url":"https://a.example","title":"\r"}]}}}}`)
	f.Add(`{"id":"e","type":"message","message":{"role":"user","extensions":{"operations":{"operation":{}}}}}`)
	f.Add(`{"id":"e","type":"message","message":{"extensions":{"operations":{"declined":{"revision":"\r","reason":"\r",
		"alternative":{"instructions":"\u001b[2J","references":[{"type":"web","url":"https://a.example/\u202e"}]}}}}}}`)
	f.Add(`{"id":"e","type":"message","message":{"data":{"a":` + strings.Repeat("[", 150) + strings.Repeat("]", 150) + `}}}`)
	f.Add(`{"id":"e","type":"authorization","error":"\r","scope":"a \u0007","created_at":"2027-01-15T08:00:00+24:00"}`)
	f.Add(`{"id":"../e","type":"state"}`)
	f.Add(`{"message_id":"m","text":"\u001b"}`)
	f.Fuzz(func(t *testing.T, data string) {
		id, event, err := decodeEvent([]byte(data), allExtensions{})
		if err == nil && !plaintext.IsID(id) {
			t.Errorf("ID %q", id)
		}
		if text := unsafeText(reflect.ValueOf(event)) + unsafeText(reflect.ValueOf(decodeDelta([]byte(data)))); text != "" {
			t.Errorf("it has the text %q", text)
		}
		m, ok := event.(*Message)
		if _, err := json.Marshal(event); err != nil && (!ok || m.Operation == nil) {
			t.Error(err)
		}
		if !ok {
			return
		}
		if shown := m.String(); unsafeText(reflect.ValueOf(shown)) != "" || len(shown) > 40*len(data) {
			t.Errorf("it is shown as %d bytes: %.200q", len(shown), shown)
		}
		if m.Role == RoleUser && (m.Operation != nil || m.TermsErr != nil || m.Decline != nil) {
			t.Error("the User's side has terms")
		}
		for _, link := range m.Links {
			if !strings.HasPrefix(strings.ToLower(link.URL), "https://") {
				t.Errorf("link %q", link.URL)
			}
		}
	})
}

// The IDs in an answer go into later URLs and headers.
func FuzzAnswersGiveOnlySoundIDs(f *testing.F) {
	f.Add(`{"events":[null],"working":false,"cursor":"a b"}`)
	f.Add(`{"conversation_id":"../c","error":"direct_conversation_open","error_description":"\u001b[2J"}`)
	f.Add(`{"conversation_id":"c","working":true,"cursor":"e1"}`)
	f.Fuzz(func(t *testing.T, data string) {
		refused := decodeRefusal("shop.example", &http.Response{Body: io.NopCloser(strings.NewReader(data))})
		if text := unsafeText(reflect.ValueOf(refused)); text != "" || refused.DirectID != "" && !plaintext.IsID(refused.DirectID) {
			t.Errorf("the refusal is %#v", refused)
		}
		if id, err := decodeAccepted([]byte(data)); err == nil {
			if u, _ := address("https://shop.example/chat", id, actionRead); u.String() != "https://shop.example/chat/"+id+"/events" {
				t.Errorf("it is read at %s", u)
			}
		}
		if p, err := decodePage([]byte(data)); err == nil {
			if active, ok := decodeWorking([]byte(data)); p.Cursor != "" && !plaintext.IsID(p.Cursor) || ok && active != *p.Working {
				t.Errorf("the page is %+v", p)
			}
		}
	})
}

func TestATimeThatCannotBeReadCostsOnlyItself(t *testing.T) {
	_, event, _ := decodeEvent([]byte(`{"id":"e","type":"message","created_at":1800000000,"message":{"text":"Hello"}}`), allExtensions{})
	if m, ok := event.(*Message); !ok || m.Text != "Hello" || !m.At.IsZero() {
		t.Errorf("got %+v", event)
	}
}

func TestAMessageWithoutAnIDDoesNotMakeTermsAnAnswer(t *testing.T) {
	a := &answer{recorded: true, since: map[string]bool{"apr_1": true, "": true}}
	a.Messages = []*Message{{Operation: &operations.Operation{ID: "op", Revision: "2"}}, {Text: "It is done."}}
	if got := a.verdict(&operations.Approval{OperationID: "op", Revision: "1"}).Outcome; got != operations.Sent {
		t.Errorf("the outcome is %s", got)
	}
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
