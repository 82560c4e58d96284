package session

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpguts"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/jws"
)

// targetOf returns a request's method and URL as its server will see them, which
// is what a signature must name (§5.2, RFC 9449 §4.2, RFC 9421 §2.2). It does
// not allocate when the URL is already in that form.
func targetOf(req *http.Request) (jws.Claims, error) {
	u := req.URL
	if u == nil || u.Scheme != "https" || u.Host == "" || u.Opaque != "" {
		return jws.Claims{}, errors.New("cannot sign a request without an absolute HTTPS URL")
	}
	// net/http sends Host in place of the URL's host.
	host, err := authority(cmp.Or(req.Host, u.Host))
	if err != nil {
		return jws.Claims{}, err
	}
	path := cmp.Or(u.EscapedPath(), "/")
	if path[0] != '/' {
		return jws.Claims{}, errors.New("cannot sign a request whose path does not begin with a slash")
	}
	return jws.Claims{Method: cmp.Or(req.Method, http.MethodGet), Authority: host, Path: path}, nil
}

// authority returns host as net/http sends it, in the form of [guard.Authority].
func authority(host string) (string, error) {
	host, err := httpguts.PunycodeHostPort(host)
	if err != nil {
		return "", fmt.Errorf("the URL's host is malformed: %w", err)
	}
	return guard.Authority(&url.URL{Host: host}), nil
}

// originOf names an HTTPS origin, or returns "" for any other URL.
func originOf(u *url.URL) string {
	if u == nil || u.Scheme != "https" {
		return ""
	}
	host, _ := authority(u.Host)
	return host
}

// headerOf returns req's header, made if need be.
func headerOf(req *http.Request) http.Header {
	if req.Header == nil {
		req.Header = make(http.Header)
	}
	return req.Header
}
