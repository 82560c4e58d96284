package conversation

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
)

// An Event is something that happened in a conversation. The Company records
// [*Message], [*StateChange], [*Authorization], [*Invitation], [*DirectOpened]
// and [*DirectClosed]. Beside them come [*Working], [*Delta], [*DeltasDropped]
// and [*Gap]. Later versions may add more.
type Event interface{ isEvent() }

// Recorded is what every recorded event has.
type Recorded struct {
	EventID string `json:"event_id"`
	// At is the Company's time, or zero if that could not be read.
	At time.Time `json:"at,omitzero"`
}

// A Role is the side that a message came from.
type Role string

// The roles. One that is not known counts as the Company's (§8.4).
const (
	RoleUser    Role = "user"
	RoleCompany Role = "company"
)

// An AuthorType says whether an AI or a person is writing (§8.8).
type AuthorType string

// The types of author.
const (
	AI    AuthorType = "agent"
	Human AuthorType = "human"
)

// An Author is who wrote a message. Only the Company's have more than a Type,
// which is [Human] only if the message says so.
type Author struct {
	Type AuthorType `json:"type"`
	ID   string     `json:"id,omitempty"`
	Name string     `json:"name,omitempty"`
	// Image is an HTTPS URL, or empty.
	Image string `json:"image,omitempty"`
}

// A Message is a complete message from either side.
type Message struct {
	Recorded
	ID     string `json:"id"`
	Role   Role   `json:"role"`
	Author Author `json:"author"`
	Text   string `json:"text,omitempty"`
	// Data and Context are JSON objects, or nil. Only the User's side has Context.
	Data    json.RawMessage `json:"data,omitempty"`
	Context json.RawMessage `json:"context,omitempty"`
	// AsOfRequest is the latest request that the Company Agent had taken into
	// account, if it says. It is only a hint.
	AsOfRequest string `json:"as_of_request,omitempty"`

	// Links and Disclosures are set only in a Session that declares them.
	Links       []Link   `json:"links,omitempty"`
	Disclosures []string `json:"disclosures,omitempty"`
	// Operation holds terms. Nothing has been performed.
	Operation *operations.Operation `json:"operation,omitempty"`
	// ApprovalID names those terms in the User's ledger, for [poppy.User.Approval]
	// and [poppy.User.Approve]. It is empty while an earlier approval of the
	// operation is in doubt.
	ApprovalID string `json:"approval_id,omitempty"`
	// Decline is the Company's refusal of an approval, which the ledger has too.
	Decline *operations.Decline `json:"decline,omitempty"`
	// Extensions has the content of any other extension that the Session declares.
	Extensions map[string]json.RawMessage `json:"extensions,omitempty"`

	// TermsErr is why the message's terms cannot be approved: they are malformed,
	// or an earlier approval is in doubt.
	TermsErr error `json:"-"`
}

// String returns all that the message says, as text that is safe on a terminal:
// its Text, or else its Data, then each link with its host, and each disclosure.
func (m *Message) String() string {
	var lines []string
	if m.Text != "" {
		lines = append(lines, plaintext.Block(m.Text))
	} else if len(m.Data) > 0 {
		lines = append(lines, plaintext.JSON(m.Data))
	}
	for _, link := range m.Links {
		lines = append(lines, plaintext.Line(fmt.Sprintf("Link: %s (%s) %s", link.Title, link.Host(), link.URL)))
	}
	for _, notice := range m.Disclosures {
		lines = append(lines, "Notice: "+plaintext.Block(notice))
	}
	return strings.Join(lines, "\n")
}

// A Link is a page that a message mentions. Its URL is HTTPS.
type Link struct {
	URL   string `json:"url"`
	Title string `json:"title,omitempty"`
}

// Host returns where the link leads. Show it beside the title, which can mislead.
func (l Link) Host() string {
	u, err := url.Parse(l.URL)
	if err != nil {
		return ""
	}
	return u.Host
}

// A State is where a conversation stands (§8.7).
type State struct {
	// HandoffPending means that the Company is looking for a person.
	HandoffPending bool `json:"handoff_pending,omitempty"`
	// Responder is who handles the Company's side now. Each message has its own Author.
	Responder AuthorType `json:"responder"`
	Closed    bool       `json:"closed,omitempty"`
}

// A StateChange is a handoff, a new responder or the close.
type StateChange struct {
	Recorded
	State
}

// An Authorization says that the Company needs the User's account, or more of it
// (§8.11). [Conversation.Authorize] meets it.
type Authorization struct {
	Recorded
	// Code is "insufficient_scope". Any other calls for a new sign-in.
	Code   string   `json:"code"`
	Scopes []string `json:"scopes,omitempty"`
	// SignIn tells the sign-in under which the need arose from later ones. It is
	// opaque and no secret, and is empty if the User was signed out.
	SignIn string `json:"sign_in,omitempty"`
}

// An Invitation asks to talk with the User directly (§8.10). Ask the User. If they
// agree, call [Conversation.Accept]; if not, [Conversation.Decline].
type Invitation struct {
	Recorded
	Reason string `json:"reason"`
}

// DirectOpened says that this conversation takes no messages until [DirectClosed].
type DirectOpened struct {
	Recorded
	ConversationID string `json:"conversation_id"`
}

// DirectClosed says that this conversation takes messages again.
type DirectClosed struct {
	Recorded
	ConversationID string `json:"conversation_id"`
}

// Working says whether the Company is replying. It comes once the events so far
// have been read, and at each change that is seen. When Active is false, the
// whole reply has been yielded.
type Working struct{ Active bool }

// A Delta is the next piece of a message that is being written. It is only a
// preview, which lacks what was written before the stream opened: the complete
// [Message] with that ID replaces the pieces.
type Delta struct{ MessageID, Text string }

// DeltasDropped says to discard a message's pieces, because the stream broke off.
// No more come for it; the complete [Message] still does, if it is finished.
type DeltasDropped struct{ MessageID string }

// A Gap says that something may be missing here, because the Company no longer
// keeps some events or one could not be read. Tell the User.
type Gap struct{ Reason string }

func (*Message) isEvent()       {}
func (*StateChange) isEvent()   {}
func (*Authorization) isEvent() {}
func (*Invitation) isEvent()    {}
func (*DirectOpened) isEvent()  {}
func (*DirectClosed) isEvent()  {}
func (*Working) isEvent()       {}
func (*Delta) isEvent()         {}
func (*DeltasDropped) isEvent() {}
func (*Gap) isEvent()           {}
