package pages

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/poppygo/poppy-go/poppy"
)

// Options configure a [Handler]. URL and IdentifyUser are required.
type Options struct {
	// URL is where the pages are mounted, such as "https://assistant.example/poppy/".
	// A path alone will do, if no link has to work outside the site.
	URL string
	// IdentifyUser returns the application's name for the person behind a browser, or
	// an error if they are not logged in. Whoever it names can approve, so it must not
	// accept a credential that a model holds.
	IdentifyUser func(*http.Request) (string, error)
	// LoginURL returns the address of the application's login, which has to lead back to
	// returnTo, a path on this site. Without it, a visitor is only told to log in.
	LoginURL func(returnTo string) string
	// AlsoWaiting returns what else waits for a User, on pages of the application's, for the list of what waits.
	AlsoWaiting func(context.Context, *poppy.User) ([]Link, error)

	// Name is the assistant's, for the top of each page, and HomeURL is where it links to.
	Name, HomeURL string
	// Stylesheet is the URL of a stylesheet to apply after the built-in one.
	Stylesheet string
	// Render writes a page's HTML in place of [Templates]. It may load scripts, styles,
	// images and fonts from the same origin, and nothing inline of its own.
	Render func(io.Writer, *http.Request, *Page) error
	// Logger gets the errors of which a person is told only a sentence. Nil is silent.
	Logger *slog.Logger
}

// base returns URL, with a path that ends in a slash.
func (o Options) base() (*url.URL, error) {
	base, err := url.Parse(o.URL)
	if err != nil {
		return nil, errors.New("pages.Options.URL is not a URL")
	}
	absolute := (base.Scheme == "https" || base.Scheme == "http") && base.Host != ""
	rooted := base.Scheme == "" && base.Host == "" && strings.HasPrefix(base.Path, "/")
	if !absolute && !rooted || base.User != nil || strings.ContainsAny(o.URL, "?#") {
		return nil, errors.New(`pages.Options.URL has to say where the pages are mounted, as "https://assistant.example/poppy/" or "/poppy/" does`)
	}
	base.Path = strings.TrimSuffix(path.Clean("/"+base.Path), "/") + "/"
	return base, nil
}
