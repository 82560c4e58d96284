package web

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// HTML seldom says what a form or a field is for, so that is told by words, erring
// towards leaving it to the User.
var (
	// secretPurposes are the autocomplete tokens of what no model may see or type.
	secretPurposes = []string{"current-password", "new-password", "one-time-code", "cc-number", "cc-csc", "cc-exp", "cc-exp-month", "cc-exp-year"}
	// secretWords match a name or a label that has been through [spacedWords].
	secretWords = regexp.MustCompile(`\b(pass ?(word|code|phrase)|passwd|pwd|t?otp|2 ?fa|mfa|cvv2?|cvc2?|csc|(credit|debit) ?card|(card|cc) ?(number|num|no|nr|code)|` +
		`one ?time ?(code|pin)|(verification|security|sms|auth|authentication|authenticator|login) ?code)\b`)
	signInButton = regexp.MustCompile(`^(sign|log) ?(in|on)$`)
	signInPath   = regexp.MustCompile(`(?i)/(sign|log)[-_]?(in|on)(\.\w+|/)?$`)
	actionWords  = regexp.MustCompile(`\b(add|book|buy|cancel|check ?out|confirm|delete|order|pay|place|purchase|register|remove|request|reserve|save|send|sign|(un)?subscribe|vote)\b`)
	searchWords  = regexp.MustCompile(`^(search|find|filter|sort|show|track|look ?up)\b`)

	wordStart = regexp.MustCompile(`([a-z])([A-Z])`)
	nonWord   = regexp.MustCompile(`[^a-z0-9]+`)
)

// spacedWords turns "payment[cardNumber]" into "payment card number".
func spacedWords(text string) string {
	return strings.TrimSpace(nonWord.ReplaceAllString(strings.ToLower(wordStart.ReplaceAllString(label(text), "$1 $2")), " "))
}

// asksForSecret reports whether c takes a password, a one-time code or a card's details.
func (c *control) asksForSecret(autocomplete string) bool {
	if c.hidden || c.submits() {
		return false
	}
	isTyped := slices.Contains([]string{"text", "tel", "number"}, c.kind)
	return c.kind == "password" ||
		slices.ContainsFunc(strings.Fields(autocomplete), func(token string) bool { return slices.Contains(secretPurposes, token) }) ||
		isTyped && (secretWords.MatchString(spacedWords(c.name)) || secretWords.MatchString(spacedWords(c.label)))
}

// signsIn is also true of a first step that asks only for a name or an address.
func (f *formSource) signsIn() bool {
	isOtherButton := func(b *control) bool { return !signInButton.MatchString(spacedWords(b.label)) }
	return len(f.buttons) > 0 && !slices.ContainsFunc(f.buttons, isOtherButton) ||
		f.target.method == http.MethodPost && f.target.url != nil && signInPath.MatchString(f.target.url.Path)
}

// isSearch reports whether sending f only reads. A GET should, but some sites act on one.
func (f *formSource) isSearch() bool {
	if f.target.method != http.MethodGet || f.step != "" {
		return false
	}
	hasQuery := false
	for _, b := range f.buttons {
		words := spacedWords(b.label)
		if b.target.method != http.MethodGet || actionWords.MatchString(words) && !searchWords.MatchString(words) {
			return false
		}
		hasQuery = hasQuery || searchWords.MatchString(words)
	}
	for _, c := range f.controls {
		if slices.Contains([]string{"email", "tel", "textarea", "file"}, c.kind) || c.name == "_method" {
			return false
		}
		hasQuery = hasQuery || c.kind == "search" || !c.hidden && slices.Contains([]string{"q", "s", "query", "search"}, c.name)
	}
	return hasQuery || f.tokens() == nil && (f.target.url == nil || !actionWords.MatchString(spacedWords(f.target.url.Path)))
}

// tokens returns the values of the hidden fields that guard f against forgery.
func (f *formSource) tokens() (tokens []string) {
	for _, c := range f.controls {
		if c.hidden && perLoad.MatchString(c.name) {
			tokens = append(tokens, c.values...)
		}
	}
	return tokens
}
