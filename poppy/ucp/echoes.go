package ucp

import (
	"github.com/poppygo/poppy-go/internal/wire/redact"
)

// secrets finds a completion's credentials in what the Company says back.
type secrets struct {
	// all are the credentials' strings, and unmistakable the long ones among them.
	all, unmistakable redact.Set
	// notSecret are texts that only look like echoes: see [secrets.lookalikes].
	notSecret map[string]bool
}

func secretsOf(payload object, notSecret []string) secrets {
	s := secrets{notSecret: map[string]bool{}}
	var walk func(value any, member string, secret bool)
	walk = func(value any, member string, secret bool) {
		switch value := value.(type) {
		case object:
			for key, inner := range value {
				walk(inner, key, secret || key == "credential")
			}
		case []any:
			for _, inner := range value {
				walk(inner, member, secret)
			}
		case string:
			if secret && member != "type" {
				s.all.Add(shortestSecret, value)
				s.unmistakable.Add(shortestUnmistakable, value)
			}
		}
	}
	walk(payload, "", false)
	for _, text := range notSecret {
		s.notSecret[text] = true
	}
	return s
}

// lookalikes returns the strings of a checkout that would be taken for echoes,
// though it was read before any credential was sent. A credential can hold the
// buyer's name or the checkout's ID, and a checkout without them has changed.
func (s secrets) lookalikes(value any) (found []string) {
	switch value := value.(type) {
	case object:
		for key, inner := range value {
			found = append(append(found, s.lookalikes(key)...), s.lookalikes(inner)...)
		}
	case []any:
		for _, inner := range value {
			found = append(found, s.lookalikes(inner)...)
		}
	case string:
		if s.outOfProse(value) != value {
			return []string{value}
		}
	}
	return found
}

const (
	// shortestSecret is the length of a card's security code.
	shortestSecret = 3
	// shortestUnmistakable is the length from which a match is no accident. A
	// shorter secret is removed from prose alone, so as not to spoil an ID or a date.
	shortestUnmistakable = 12
)

// outOfProse drops the whole of a text that repeats part of a secret.
func (s secrets) outOfProse(text string) string {
	if s.notSecret[text] {
		return text
	}
	text = s.all.Replace(text)
	if s.all.In(text, shortestUnmistakable) {
		return redact.Redacted
	}
	return text
}

func (s secrets) outOfValue(text string) string {
	if s.notSecret[text] {
		return text
	}
	return s.unmistakable.Replace(text)
}

// outOfTree returns value, which is the member of that name, without the secrets.
func (s secrets) outOfTree(value any, member string) any {
	switch value := value.(type) {
	case object:
		delete(value, "credential")
		for key, inner := range value {
			value[key] = s.outOfTree(inner, key)
			if s.outOfValue(key) != key {
				delete(value, key)
			}
		}
	case []any:
		for i, inner := range value {
			value[i] = s.outOfTree(inner, member)
		}
	case string:
		if member == "content" {
			return s.outOfProse(value)
		}
		return s.outOfValue(value)
	}
	return value
}
