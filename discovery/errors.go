package discovery

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// Why a discovery gave no Company. An error matches exactly one of these with [errors.Is].
var (
	// ErrNotFound means that the domain publishes no Poppy document. See [NotFoundError].
	ErrNotFound = problem.New("no Poppy document", "not_found", "{Company} does not offer Poppy. The domain has to be exact, with or without www.")
	// ErrInvalid means that a document breaks a rule or a limit. See [InvalidError].
	ErrInvalid = problem.Invalid.New("invalid Poppy document")
	// ErrUnsupportedVersion means that the Company serves no version that the
	// Client speaks. See [UnsupportedVersionError].
	ErrUnsupportedVersion = problem.UnsupportedVersion.New("unsupported Poppy version")
	// ErrUndetermined means that there was no telling, which is no evidence of
	// absence. See [UndeterminedError].
	ErrUndetermined = problem.New("discovery undetermined", "undetermined", "There is no telling now what {company} offers.")
	// ErrBadDomain means that the input is not a domain. Nothing was sent.
	ErrBadDomain = problem.New("not a domain", "bad_domain", "That is not a company's web address.")
	// ErrNotAllowed means that [Client.Allow] or [Client.AllowPort] refused a
	// domain. The error also wraps the one that Allow returned.
	ErrNotAllowed = problem.NotAllowed.New("not an allowed Company")
)

// A NotFoundError means that the well-known URL answered 404 or 410, or with
// something that is no Poppy document, such as a web page.
type NotFoundError struct {
	// Domain is the domain that was asked for.
	Domain string
	// URL and Status describe the final answer.
	URL    string
	Status int
}

// Error says what was there instead.
func (e *NotFoundError) Error() string {
	return fmt.Sprintf("%s does not offer Poppy: %s; check the domain, which must be exact, with or without www", e.Domain, e.reason())
}

// As serves poppy.Explain.
func (e *NotFoundError) As(target any) bool { return problem.NoteAs(ErrNotFound, target, e.Domain) }

func (e *NotFoundError) reason() string {
	if e.Status/100 == 2 {
		return plaintext.Quote(e.URL) + " serves something that is no Poppy document"
	}
	return fmt.Sprintf("%s answered %d", plaintext.Quote(e.URL), e.Status)
}

// Is matches [ErrNotFound].
func (e *NotFoundError) Is(target error) bool { return target == ErrNotFound }

// An InvalidError is the first broken rule that makes a Company unusable.
// [Client.Check] lists them all.
//
// When a document names another host than the one that served it, Path is
// "$.organization.domain", Got is the host named and Want the one that served.
type InvalidError struct {
	// Domain is the domain that was asked for.
	Domain string
	Finding
	cause error
}

// Error names the rule, the place and the fix.
func (e *InvalidError) Error() string {
	return fmt.Sprintf("%s cannot be used: %s; the Company has to %s", e.Domain, e.describe(), e.Mend)
}

// As serves poppy.Explain.
func (e *InvalidError) As(target any) bool { return problem.NoteAs(ErrInvalid, target, e.Domain) }

// Is matches [ErrInvalid].
func (e *InvalidError) Is(target error) bool { return target == ErrInvalid }

// Unwrap returns the limit or the decoding error behind the finding, if any.
func (e *InvalidError) Unwrap() error { return e.cause }

// An UnsupportedVersionError means that no version that the Company serves is
// compatible with one that the Client speaks (§3.4).
type UnsupportedVersionError struct {
	// Domain is the domain that was asked for. It is empty for a file.
	Domain string
	// Offered are the Company's versions and Supported the Client's, newest first.
	Offered, Supported []string
}

// Error names the versions, and how to turn on the drafts if that would help.
func (e *UnsupportedVersionError) Error() string {
	subject, remedy := "the document is for", "look for a newer release of this SDK"
	if e.Domain != "" {
		subject = e.Domain + " serves"
	}
	if slices.ContainsFunc(e.Offered, func(v string) bool { return CompareVersions(v, oldestBuiltIn) < 0 }) {
		remedy = "`Plugins: []poppy.Plugin{drafts.Plugin(nil)}` in poppy.Config turns on the drafts before " + oldestBuiltIn
	}
	return fmt.Sprintf("%s Poppy %s, and this client speaks %s; %s", subject,
		plaintext.Shorten(strings.Join(e.Offered, ", "), 80), strings.Join(e.Supported, ", "), remedy)
}

// As serves poppy.Explain.
func (e *UnsupportedVersionError) As(target any) bool {
	return problem.NoteAs(ErrUnsupportedVersion, target, e.Domain)
}

// Is matches [ErrUnsupportedVersion].
func (e *UnsupportedVersionError) Is(target error) bool { return target == ErrUnsupportedVersion }

// An UndeterminedError means that a document could not be had: a bot check, a
// server error, a timeout, a network failure or a refused address.
type UndeterminedError struct {
	// Domain is the domain that was asked for.
	Domain string
	// URL is the document that could not be had.
	URL string
	// Status is the answer's status, or 0 if there was no answer.
	Status int
	// RetryAfter is the wait that a 429 or a 503 asked for when it came, or zero.
	RetryAfter time.Duration
	// Err is the cause when there was no answer.
	Err error
}

// Error gives the status or the cause.
func (e *UndeterminedError) Error() string {
	prefix, advice := "could not find out what "+e.Domain+" publishes: ", "a bot check or a firewall may be in the way"
	switch {
	case e.Err != nil:
		return prefix + plaintext.Shorten(plaintext.Line(e.Err.Error()), 500)
	case e.RetryAfter > 0:
		advice = fmt.Sprintf("it asked for a wait of %v", e.RetryAfter.Round(time.Second))
	case e.Status >= 500 || e.Status == http.StatusTooManyRequests:
		advice = "try again later"
	}
	return fmt.Sprintf("%s%s answered %d; %s", prefix, plaintext.Quote(e.URL), e.Status, advice)
}

// As serves poppy.Explain.
func (e *UndeterminedError) As(target any) bool {
	return problem.NoteAs(ErrUndetermined, target, e.Domain)
}

// Is matches [ErrUndetermined].
func (e *UndeterminedError) Is(target error) bool { return target == ErrUndetermined }

// Unwrap returns Err.
func (e *UndeterminedError) Unwrap() error { return e.Err }
