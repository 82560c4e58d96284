package session

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/poppygo/poppy-go/internal/jws"
)

// targetOf returns a request's method and URL as its server will see them, which
// is what a signature must name (§5.2, RFC 9449 §4.2, RFC 9421 §2.2). It does
// not allocate when the URL is already in that form.
func targetOf(req *http.Request) (jws.Claims, error) {
	u := req.URL
	if u == nil || u.Scheme == "" || u.Host == "" || u.Opaque != "" {
		return jws.Claims{}, errors.New("cannot sign a request without an absolute URL")
	}
	scheme := strings.ToLower(u.Scheme)
	// net/http sends Host in place of the URL's host.
	host, err := authority(scheme, cmp.Or(req.Host, u.Host))
	if err != nil {
		return jws.Claims{}, err
	}
	path := cmp.Or(u.EscapedPath(), "/")
	if path[0] != '/' {
		return jws.Claims{}, errors.New("cannot sign a request whose path does not begin with a slash")
	}
	return jws.Claims{Method: cmp.Or(req.Method, http.MethodGet), Scheme: scheme, Authority: host, Path: path}, nil
}

// authority returns host in lower-case ASCII, without the scheme's default port.
func authority(scheme, host string) (string, error) {
	host, err := httpguts.PunycodeHostPort(host)
	if err != nil {
		return "", fmt.Errorf("cannot sign a request for a malformed host: %w", err)
	}
	switch scheme {
	case "https":
		host = strings.TrimSuffix(host, ":443")
	case "http":
		host = strings.TrimSuffix(host, ":80")
	}
	return strings.ToLower(strings.TrimSuffix(host, ":")), nil
}

// An origin is a scheme, host and port.
type origin struct{ scheme, authority string }

func originOf(u *url.URL) origin {
	scheme := strings.ToLower(u.Scheme)
	host, _ := authority(scheme, u.Host) // nothing is ever sent to a malformed host
	return origin{scheme, host}
}

// headerOf returns req's header, made if need be.
func headerOf(req *http.Request) http.Header {
	if req.Header == nil {
		req.Header = make(http.Header)
	}
	return req.Header
}
