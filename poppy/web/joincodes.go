package web

import (
	"bytes"
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/session"
)

const (
	hiddenCode = "redacted"
	// A shorter code cannot be told from a page's own words.
	shortestHiddenCode = 8
)

// rememberCode keeps a join's secret, to hide it wherever the site repeats it.
func (v *Visit) rememberCode(code session.Secret) {
	v.codes = append(v.codes[max(len(v.codes)-maxJoins, 0):], code)
}

func (v *Visit) hideCodesIn(text string) string {
	for _, code := range v.codes {
		if value := code.Reveal(); len(value) >= shortestHiddenCode {
			text = strings.ReplaceAll(strings.ReplaceAll(text, value, hiddenCode), url.QueryEscape(value), hiddenCode)
		}
	}
	return text
}

// hideCodes is for a site that repeats a code on a later page. doc may be nil.
func (v *Visit) hideCodes(doc *Document) *Document {
	if doc == nil {
		return nil
	}
	clean := *doc
	clean.URL = v.hideCodesIn(doc.URL)
	if slices.ContainsFunc(v.codes, func(code session.Secret) bool {
		return bytes.Contains(doc.Body, []byte(code.Reveal())) || bytes.Contains(doc.Body, []byte(url.QueryEscape(code.Reveal())))
	}) {
		clean.Body = []byte(v.hideCodesIn(string(doc.Body)))
	}
	return &clean
}

func (v *Visit) hideCodesInError(err error) error {
	text := v.hideCodesIn(err.Error())
	if text == err.Error() {
		return err
	}
	if refusal, ok := errors.AsType[*session.RefusalError](err); ok {
		refusal.Description = v.hideCodesIn(refusal.Description)
	}
	return &reworded{text, err}
}

// A reworded error matches what its cause does, but never yields that cause's text.
type reworded struct {
	text  string
	cause error
}

func (e *reworded) Error() string        { return e.text }
func (e *reworded) Is(target error) bool { return errors.Is(e.cause, target) }
func (e *reworded) As(target any) bool {
	refusal, ok := target.(**session.RefusalError)
	return ok && errors.As(e.cause, refusal)
}
