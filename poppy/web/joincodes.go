package web

import (
	"errors"

	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/internal/wire/redact"
	"github.com/poppygo/poppy-go/session"
)

// rememberCode keeps a join's secret, to hide it wherever the site repeats it.
func (v *Visit) rememberCode(code session.Secret) {
	v.codes = append(v.codes[max(len(v.codes)-maxJoins, 0):], code)
}

func (v *Visit) hideCodesIn(text string) string {
	var codes redact.Set
	for _, code := range v.codes {
		codes.Add(redact.ShortestToken, code.Reveal())
	}
	return codes.Replace(text)
}

// hideCodes is for a site that repeats a code on a later page. doc may be nil.
func (v *Visit) hideCodes(doc *Document) *Document {
	if doc == nil || len(v.codes) == 0 {
		return doc
	}
	clean := *doc
	clean.URL, clean.Refresh = v.hideCodesIn(doc.URL), v.hideCodesIn(doc.Refresh)
	clean.Body = []byte(v.hideCodesIn(string(doc.Body)))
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
	return &rewordedError{text, err}
}

// A rewordedError matches what its cause does, but never yields that cause's text.
type rewordedError struct {
	text  string
	cause error
}

func (e *rewordedError) Error() string        { return e.text }
func (e *rewordedError) Is(target error) bool { return errors.Is(e.cause, target) }
func (e *rewordedError) As(target any) bool {
	switch target.(type) {
	case **session.RefusalError, *problem.Report:
		return errors.As(e.cause, target)
	}
	return false
}
