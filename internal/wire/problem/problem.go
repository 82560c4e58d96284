// Package problem gives an error a stable code, its Company and a sentence for a
// person. An error states them in its As method, so that [errors.As] collects them
// through any wrapping.
package problem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
)

// A Kind is a code with its sentence. The sentence says nothing of whether a write
// was done, unless the kind is about that. docs/errors.md lists every code.
type Kind struct {
	Code, Sentence string
	// rank decides among the kinds in one error: the highest counts, then the outermost.
	rank int
}

// Message returns the sentence, about the Company with that domain if there is one.
func (k Kind) Message(company string) string {
	return strings.NewReplacer("{Company}", cmp.Or(company, "The company"), "{company}", cmp.Or(company, "the company")).Replace(k.Sentence)
}

type sentinel struct {
	text string
	kind Kind
}

// New is [errors.New] for an error with a code of its own.
func New(text, code, sentence string) error { return Kind{Code: code, Sentence: sentence}.New(text) }

// New is [errors.New] for an error of this kind.
func (k Kind) New(text string) error { return &sentinel{text, k} }

// ErrNotOffered is matched by every error of the kind [NotOffered].
var ErrNotOffered = NotOffered.New("not offered")

func (s *sentinel) Error() string        { return s.text }
func (s *sentinel) As(target any) bool   { return s.kind.Note(target, "") }
func (s *sentinel) Is(target error) bool { return target == ErrNotOffered && s.kind == NotOffered }

// At notes that err came from work at a Company. It keeps err's text, and keeps nil.
func At(company string, err error) error {
	if err == nil {
		return nil
	}
	return &atCompany{err, company}
}

// Errorf is [At] for an error from [fmt.Errorf].
func Errorf(company, format string, args ...any) error {
	return At(company, fmt.Errorf(format, args...))
}

type atCompany struct {
	error
	company string
}

func (e *atCompany) Unwrap() error      { return e.error }
func (e *atCompany) As(target any) bool { return Failed.Note(target, e.company) }

// Timeout is for url.Error, which asks without unwrapping.
func (e *atCompany) Timeout() bool {
	var cause interface{ Timeout() bool }
	return errors.As(e.error, &cause) && cause.Timeout()
}

// A Report is what an error says of itself, down to any error of the application's.
type Report struct {
	Kind
	Company string
	// Marked means that the SDK has said what became of a write.
	Marked bool
	// Application is what the application's code returned. It may be about another call.
	Application error
}

// Error makes a Report a target for [errors.As].
func (r Report) Error() string { return r.Code }

// Note is the body of an As method. It adds the kind and the Company, which may be
// empty, to a target that is a [*Report]. It returns false, so that the search goes on.
func (k Kind) Note(target any, company string) bool {
	r, ok := target.(*Report)
	if !ok {
		return false
	}
	if k.rank > r.rank {
		r.Kind = k
		r.Company = cmp.Or(company, r.Company)
	}
	r.Company = cmp.Or(r.Company, company)
	return false
}

// NoteMark is [Kind.Note] for an error that says what became of a write.
func (k Kind) NoteMark(target any, company string) bool {
	if r, ok := target.(*Report); ok {
		r.Marked = true
	}
	return k.Note(target, company)
}

// NoteAs is [Kind.Note] for an error that matches a sentinel, and so is of its kind.
func NoteAs(match error, target any, company string) bool { return Of(match).Note(target, company) }

// Of reports why err happened, apart from what became of a write.
func Of(err error) Report {
	r := Report{Kind: Failed}
	errors.As(err, &r)
	_, network := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, context.Canceled):
		Interrupted.Note(&r, "")
	case r.Kind == Application: // Its timeouts and connections are not the Company's.
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		Timeout.Note(&r, "")
	case errors.Is(err, errors.ErrUnsupported):
		UnsupportedVersion.Note(&r, "")
	case network:
		Network.Note(&r, "")
	}
	return r
}
