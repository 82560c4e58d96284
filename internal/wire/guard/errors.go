package guard

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

var (
	// ErrAddressRefused means that a host has no address that may be dialed (§3).
	ErrAddressRefused = problem.NotAllowed.New("address refused")
	// ErrHostRefused means that Config.VetHost refused a host, or that a request's
	// Host header differed from its URL.
	ErrHostRefused = problem.NotAllowed.New("host refused")
	// ErrNotHTTPS means that a URL is not a plain, absolute HTTPS URL (§3).
	ErrNotHTTPS = problem.NotAllowed.New("not a usable HTTPS URL")
	// ErrTooManyRedirects means that Get reached GetOptions.MaxRedirects.
	ErrTooManyRedirects = errors.New("too many redirects")

	errNotSent           = errors.New("not sent")
	errPossiblyProcessed = errors.New("possibly processed")
	errInvalidRequest    = errors.New("invalid request")
)

// NotSent reports whether it is certain that no part of the request reached a
// server. An error that wraps several attempts is NotSent only if all of them are.
func NotSent(err error) bool {
	return errors.Is(err, errNotSent) && !errors.Is(err, errPossiblyProcessed)
}

// Permanent reports whether trying again is pointless: the Company, address, host, URL or
// request was refused, or the server has a bad certificate or does not speak TLS.
func Permanent(err error) bool {
	for _, refusal := range [...]error{ErrAddressRefused, ErrHostRefused, ErrBlocked, ErrNotHTTPS, ErrTooManyRedirects, errInvalidRequest} {
		if errors.Is(err, refusal) {
			return true
		}
	}
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	record, badRecord := errors.AsType[tls.RecordHeaderError](err)
	// Conn is set only if the very first record was not TLS.
	return badCertificate || badRecord && record.Conn != nil
}

// withoutQuotes cuts a connection's error where it begins to quote. net/http quotes a
// header that it cannot send, and an answer that it cannot parse: both may hold our secrets.
func withoutQuotes(err error) error {
	before, _, quotes := strings.Cut(err.Error(), `"`)
	if !quotes {
		return err
	}
	return errors.New(before + "(left out)")
}

// invalidRequest is the error for a request that a working connection would not send.
func invalidRequest(err error) error {
	// These quote only the method, or a header's name.
	if !strings.HasPrefix(err.Error(), "http: invalid ") {
		err = withoutQuotes(err)
	}
	return fmt.Errorf("%w: %w", errInvalidRequest, err)
}

// A sendError is every error that a Network's RoundTrip returns.
type sendError struct {
	message string
	fate    error // errNotSent or errPossiblyProcessed
	cause   error
}

func sendFailed(u *url.URL, fate, cause error) error {
	if u == nil {
		u = &url.URL{}
	}
	// The cause can hold a server's words: the names in its certificate, or a
	// malformed answer that echoes the request.
	why := cause.Error()
	if u.RawQuery != "" {
		why = strings.ReplaceAll(why, "?"+u.RawQuery, "")
	}
	why = plaintext.Line(plaintext.Shorten(why, 500))
	return &sendError{fmt.Sprintf("request to %s %v: %s", plaintext.Quote(u.Host), fate, why), fate, cause}
}

func (e *sendError) Error() string        { return e.message }
func (e *sendError) Is(target error) bool { return target == e.fate }
func (*sendError) As(target any) bool     { return problem.Network.Note(target, "") }
func (e *sendError) Unwrap() error        { return e.cause }

// Timeout is for url.Error, which asks without unwrapping.
func (e *sendError) Timeout() bool {
	cause, ok := errors.AsType[net.Error](e.cause)
	return ok && cause.Timeout()
}

// WithoutURL takes an error from http.Client.Do and removes the URLs that clients
// put in its text, whose queries may be secret. It matches all that it did.
func WithoutURL(err error) error {
	wrapper, ok := errors.AsType[*url.Error](err)
	if !ok {
		return err
	}
	// The client quotes a malformed Location before it asks CheckRedirect.
	inner := errBadLocation
	if !strings.HasPrefix(wrapper.Err.Error(), "failed to parse Location header") {
		inner = WithoutURL(wrapper.Err)
	}
	if err == error(wrapper) { //nolint:errorlint // whether anything wraps it
		return inner
	}
	// One further in can be of another request, such as a KMS's. What wraps it says
	// what became of this one.
	before, after, quoted := strings.Cut(err.Error(), wrapper.Error())
	if !quoted {
		before = ""
	}
	return &rewordedError{before + inner.Error() + after, err}
}

type rewordedError struct {
	message string
	cause   error
}

func (e *rewordedError) Error() string { return e.message }
func (e *rewordedError) Unwrap() error { return e.cause }
