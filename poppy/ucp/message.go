package ucp

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// A MessageType says how much a [Message] matters.
type MessageType string

// The types of [Message].
const (
	MessageError   MessageType = "error"
	MessageWarning MessageType = "warning"
	MessageInfo    MessageType = "info"
)

// A Severity says who can mend an error.
type Severity string

// The values of [Message.Severity].
const (
	// SeverityRecoverable errors are mended by another update.
	SeverityRecoverable Severity = "recoverable"
	// SeverityRequiresBuyerInput and SeverityRequiresBuyerReview call for [Client.Handoff].
	SeverityRequiresBuyerInput  Severity = "requires_buyer_input"
	SeverityRequiresBuyerReview Severity = "requires_buyer_review"
	// SeverityUnrecoverable errors call for a new resource, or other items.
	SeverityUnrecoverable Severity = "unrecoverable"
)

// A Message is an error, a warning or a note from the Company. Every warning
// has to be shown to the User.
//
// A note with the code "identity_optional" says that signing in would bring a
// benefit. Tell the User, and leave the choice to them (UCP §4).
type Message struct {
	Type    MessageType `json:"type"`
	Code    string      `json:"code,omitempty"`
	Content string      `json:"content"`
	// ContentType is "plain", which is the default, or "markdown".
	ContentType string `json:"content_type,omitempty"`
	// Path is the JSONPath of what the message is about, such as "$.line_items[0]".
	Path     string   `json:"path,omitempty"`
	Severity Severity `json:"severity,omitempty"`
	// Presentation is "disclosure" for a warning that has to stay in view beside
	// what Path names, with its image. An interface that cannot do that hands off.
	Presentation string `json:"presentation,omitempty"`
	ImageURL     string `json:"image_url,omitempty"`
	URL          string `json:"url,omitempty"`
}

// needsUser reports an error that only the User can mend, at the Company's page.
func (m Message) needsUser() bool {
	return m.Type == MessageError && (m.Severity == SeverityRequiresBuyerInput || m.Severity == SeverityRequiresBuyerReview)
}

// String returns the message on one line that is safe for a terminal, with its HTTPS links.
func (m Message) String() string {
	label := "Note"
	switch {
	case m.needsUser():
		label = "Needs you"
	case m.Type == MessageError:
		label = "Error"
	case m.Type == MessageWarning && m.Presentation == "disclosure":
		label = "Disclosure"
	case m.Type == MessageWarning:
		label = "Warning"
	}
	text := label + ": " + cmp.Or(m.Content, m.Code)
	if image := httpsOnly(m.ImageURL); image != "" {
		text += " (image: " + image + ")"
	}
	if link := httpsOnly(m.URL); link != "" {
		text += " (" + link + ")"
	}
	return plaintext.Line(text)
}

// sortMessages returns the messages about each of a list's n elements, and the rest.
func sortMessages(messages []Message, list string, n int) (each [][]Message, rest []Message) {
	each = make([][]Message, n)
	for _, m := range messages {
		after, inList := strings.CutPrefix(m.Path, "$."+list+"[")
		digits, _, _ := strings.Cut(after, "]")
		if i, err := strconv.Atoi(digits); inList && err == nil && i >= 0 && i < n {
			each[i] = append(each[i], m)
		} else {
			rest = append(rest, m)
		}
	}
	return each, rest
}

// A Description is one text in up to three forms. HTML is not sanitised.
type Description struct {
	Plain    string `json:"plain,omitempty"`
	Markdown string `json:"markdown,omitempty"`
	HTML     string `json:"html,omitempty"`
}

// String returns the plainest form, without HTML's markup, safe for a terminal.
func (d Description) String() string {
	if text := cmp.Or(d.Plain, d.Markdown); text != "" {
		return plaintext.Block(text)
	}
	return plaintext.Block(textOfHTML(d.HTML))
}

// UnmarshalJSON also takes a bare string, as UCP 2026-04-08 has in places.
func (d *Description) UnmarshalJSON(data []byte) error {
	type fields Description
	*d = Description{}
	if data[0] == '"' {
		return strictjson.Unmarshal(data, &d.Plain)
	}
	return strictjson.Unmarshal(data, (*fields)(d))
}

// A Link leads to a page of the Company's, such as its terms of service.
type Link struct {
	Type  string `json:"type"`
	Title string `json:"title,omitempty"`
	URL   string `json:"url"`
}

// A Policy is a term of sale, such as for returns.
type Policy struct {
	Type        string      `json:"type"`
	Description Description `json:"description"`
	// AppliesTo has the JSONPaths of what it covers. None means everything.
	AppliesTo []string `json:"applies_to,omitempty"`
	URL       string   `json:"url,omitempty"`
}
