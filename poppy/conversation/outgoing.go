package conversation

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/session"
)

// An Outgoing is a message to send. It needs an Author, and at least one of Text,
// Data, Context and Extensions. Never put a password or a one-time code in it.
type Outgoing struct {
	// Author is [Human] only for the User's own words, unchanged (§8.8).
	Author AuthorType
	Text   string
	// Data is anything that encodes as a JSON object, for lists and tables.
	Data    any
	Context *Context
	// Extensions is content for extensions that the Company lists. Approvals go
	// through the ledger, never here.
	Extensions map[discovery.Extension]any

	// ID, if set, makes sending this same message again safe, even after a crash.
	// It has to be unguessable and new among all the User's requests: make it with
	// [session.NewID]. The default is a new one.
	ID string
}

// FromAgent returns a message that an AI wrote, be it a summary or a translation
// of what the User said.
func FromAgent(text string) Outgoing { return Outgoing{Author: AI, Text: text} }

// FromUser returns a message of the User's own words.
func FromUser(text string) Outgoing { return Outgoing{Author: Human, Text: text} }

// A Context holds facts about the User's situation (§8.4). The Company keeps those
// that a later message leaves out.
type Context struct {
	// Locale is a language tag, such as "de-AT".
	Locale string
	// TimeZone is an IANA name, such as "Europe/Vienna".
	TimeZone string
	// UserAvailable says whether the User can answer now: new(true) or new(false).
	UserAvailable *bool
	// Other has any further facts.
	Other map[string]any
	// Clear names facts to withdraw, such as "locale". That needs version 1.0.
	Clear []string
}

var (
	languageTag = regexp.MustCompile(`^[A-Za-z]{1,8}(-[A-Za-z0-9]{1,8})*$`)
	zoneName    = regexp.MustCompile(`^[A-Za-z][\w+-]*(/[\w+-]+)*$`)
)

func (c *Context) members(company *discovery.Company) (map[string]any, error) {
	members := map[string]any{}
	if c == nil {
		return members, nil
	}
	maps.Copy(members, c.Other)
	for _, name := range []string{"locale", "time_zone", "user_available"} {
		if members[name] != nil {
			return nil, fmt.Errorf("its Context.Other has %q, which has a field of its own", name)
		}
	}
	if c.Locale != "" {
		// The environment writes "de_AT.UTF-8".
		tag, _, _ := strings.Cut(strings.ReplaceAll(strings.TrimSpace(c.Locale), "_", "-"), ".")
		members["locale"] = tag
		if !languageTag.MatchString(tag) || len(tag) == 1 {
			return nil, fmt.Errorf(`its locale %s is not a language tag such as "de-AT"`, plaintext.Quote(c.Locale))
		}
	}
	if c.TimeZone != "" {
		members["time_zone"] = c.TimeZone
		if !zoneName.MatchString(c.TimeZone) || c.TimeZone == "Local" {
			return nil, fmt.Errorf(`its time zone %s is not an IANA name such as %q`, plaintext.Quote(c.TimeZone), "Europe/Vienna")
		}
	}
	if c.UserAvailable != nil {
		members["user_available"] = *c.UserAvailable
	}
	for _, name := range c.Clear {
		if members[name] != nil {
			return nil, fmt.Errorf("its Context both sets and clears %s", plaintext.Quote(name))
		}
		members[name] = nil
	}
	for name, value := range members {
		if value == nil && company.Traits.NullKeepsContext {
			return nil, fmt.Errorf("version %s cannot clear %s from the context: set another value", company.Version, plaintext.Quote(name))
		}
	}
	return members, nil
}

// messageRequest completes req with a message, written after reading up to cursor.
func (c *Client) messageRequest(req Request, m Outgoing, cursor string) (*Request, error) {
	message, err := m.wire(c.session.Company())
	if err != nil {
		return nil, outcome.NotPerformed(problem.Errorf(c.domain(), "the message was not sent to %s: %w", c.domain(), err))
	}
	// A message that the caller may send again has to come out the same (§8.3).
	if m.Author == AI && m.ID == "" {
		message.AsOfCursor = cursor
	}
	req.ID = cmp.Or(m.ID, newRequestID())
	if req.Body, err = req.encode(message, ""); err != nil {
		return nil, outcome.NotPerformed(problem.Errorf(c.domain(), "the message was not sent to %s: %w", c.domain(), err))
	}
	return &req, nil
}

func newRequestID() string { return "req_" + session.NewID() }

func (m Outgoing) wire(company *discovery.Company) (message *sentMessage, err error) {
	switch {
	case m.Author != AI && m.Author != Human:
		return nil, errors.New("it has to say who wrote it: make it with FromAgent or FromUser")
	case m.ID != "" && !plaintext.IsID(m.ID):
		return nil, fmt.Errorf("its ID %s is not 1 to 256 letters, digits, hyphens and underscores", plaintext.Quote(m.ID))
	}
	message = &sentMessage{Author: Author{Type: m.Author}, Text: m.Text, Extensions: map[string]any{}}
	if message.Context, err = m.Context.members(company); err != nil {
		return nil, err
	}
	if message.Data, err = object(m.Data, "its Data"); err != nil {
		return nil, err
	}
	for e, content := range m.Extensions {
		name := "the extension " + plaintext.Quote(e.Name)
		if e.Name == operations.Extension().Name || e.Name == Links().Name || e.Name == Disclosures().Name {
			return nil, fmt.Errorf("content of %s cannot be put in a message", name)
		}
		if _, listed := company.Extension(e); !listed {
			return nil, fmt.Errorf("the Company does not list %s at version %s", name, plaintext.Quote(e.Version))
		}
		encoded, err := object(content, "the content of "+name)
		if err != nil {
			return nil, err
		}
		if encoded != nil {
			message.Extensions[e.Name] = encoded
		}
	}
	if strings.TrimSpace(m.Text) == "" && message.Data == nil && len(message.Context)+len(message.Extensions) == 0 {
		return nil, errors.New("it is empty")
	}
	return message, nil
}

// object encodes v, which has to be a JSON object or nothing.
func object(v any, what string) (json.RawMessage, error) {
	data, err := json.Marshal(v)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s is not JSON: %w", what, err)
	case string(data) == "null":
		return nil, nil
	case !bytes.HasPrefix(data, []byte("{")):
		return nil, fmt.Errorf("%s is not a JSON object", what)
	}
	return data, nil
}
