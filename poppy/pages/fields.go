package pages

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/poppy"
)

// maxFieldDepth is how deep groups go. What is deeper is shown as its JSON.
const maxFieldDepth = 6

// A member is one of an object's, or with no name one of an array's.
type member struct {
	name  string
	value json.RawMessage
}

// members returns those of an object or an array, in their order and with any repeats.
func members(value json.RawMessage) []member {
	var all []member
	decoder := json.NewDecoder(bytes.NewReader(value))
	open, _ := decoder.Token()
	for (open == json.Delim('{') || open == json.Delim('[')) && decoder.More() {
		var m member
		if open == json.Delim('{') {
			name, _ := decoder.Token()
			m.name, _ = name.(string)
		}
		if decoder.Decode(&m.value) != nil {
			break
		}
		all = append(all, m)
	}
	return all
}

// stringIn returns the string that a member has, or "".
func stringIn(all []member, name string) (text string) {
	if i := slices.IndexFunc(all, func(m member) bool { return m.name == name }); i >= 0 {
		_ = json.Unmarshal(all[i].value, &text) // Any other value is no string.
	}
	return text
}

func rawTerms(a *poppy.Approval) string {
	// Indenting drops the characters that reorder text, so they are written out first.
	return plaintext.JSON([]byte(visible(string(a.Terms))))
}

func fieldsOf(a *poppy.Approval) []Field {
	switch {
	case a.OperationID != "":
		return fields(members(a.Terms), 0)
	case isCheckout(a):
		return checkoutFields(a)
	case slices.Contains([]poppy.Channel{poppy.ChannelAPI, poppy.ChannelMCP, poppy.ChannelWeb, poppy.ChannelUCP, poppy.ChannelTool}, a.Channel):
		return requestFields(members(a.Terms))
	}
	return fields(members(a.Terms), 0)
}

func fields(all []member, depth int) []Field {
	var shown []Field
	for _, m := range all {
		f := field(m.value, depth)
		f.Label = label(m.name)
		shown = append(shown, f)
	}
	return shown
}

func field(value json.RawMessage, depth int) Field {
	var text string
	switch first := value[0]; {
	case first == '"' && json.Unmarshal(value, &text) == nil:
		moment, _ := time.Parse(time.RFC3339, text)
		return Field{Value: visible(text), Time: moment}
	case first != '{' && first != '[' || depth == maxFieldDepth:
		return Field{Value: visible(string(value)), Literal: strings.ContainsRune("tfn", rune(first))}
	}
	all := members(value)
	if amount, currency := stringIn(all, "amount"), stringIn(all, "currency"); len(all) == 2 && amount != "" && currency != "" {
		return Field{Value: visible(amount + " " + currency)}
	}
	group := Field{Fields: fields(all, depth+1)}
	if value[0] == '[' {
		for i := range group.Fields {
			group.Fields[i].Label = ""
		}
	}
	return group
}

// requestFields shows what a confirmation will send, without the envelope that its channel
// puts around it. The action, which the page shows, has the method and the address.
func requestFields(terms []member) []Field {
	var shown []Field
	for _, m := range terms {
		switch m.name {
		case "method", "server", "tool", "operation":
		case "url":
			_, query, _ := strings.Cut(stringIn(terms, "url"), "?")
			shown = append(shown, queryFields(query)...)
		case "headers":
			unusual := slices.DeleteFunc(members(m.value), func(h member) bool { return h.name == "Content-Type" || h.name == "Accept" })
			shown = append(shown, fields(unusual, 1)...)
		case "fields":
			shown = append(shown, formFields(members(m.value))...)
		case "body", "arguments", "payload":
			if m.value[0] == '{' {
				shown = append(shown, fields(members(m.value), 0)...)
			} else if isForm(terms) && m.value[0] == '"' {
				shown = append(shown, queryFields(stringIn(terms, m.name))...)
			} else if string(m.value) != "null" {
				shown = append(shown, fields([]member{m}, 0)...)
			}
		default:
			shown = append(shown, fields([]member{m}, 0)...)
		}
	}
	return shown
}

func isForm(terms []member) bool {
	return slices.ContainsFunc(terms, func(m member) bool {
		return m.name == "headers" && strings.HasPrefix(stringIn(members(m.value), "Content-Type"), "application/x-www-form-urlencoded")
	})
}

func queryFields(query string) []Field {
	decoded := func(text string) string {
		if plain, err := url.QueryUnescape(text); err == nil {
			return plain
		}
		return text
	}
	var shown []Field
	for pair := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(pair, "="); pair != "" {
			shown = append(shown, Field{Label: label(decoded(name)), Value: visible(decoded(value))})
		}
	}
	return shown
}

// formFields shows a website's form by the page's own labels.
func formFields(entries []member) []Field {
	var shown []Field
	for _, entry := range entries {
		parts := members(entry.value)
		value := stringIn(parts, "value")
		if choice := stringIn(parts, "choice"); choice != "" {
			value = choice + " (" + value + ")"
		}
		shown = append(shown, Field{Label: cmp.Or(visible(stringIn(parts, "label")), label(stringIn(parts, "name"))), Value: visible(value)})
	}
	return shown
}
