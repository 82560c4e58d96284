package pages

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/poppy"
)

const (
	maxFormBytes = 4 << 10
	// changeTimeout bounds a change, which goes on if its browser leaves.
	changeTimeout = 2 * time.Minute
)

// A Handler serves the pages. Mount it at the path of [Options.URL], with or without
// stripping that prefix.
type Handler struct {
	agent  *poppy.Agent
	opts   Options
	logger *slog.Logger
	base   *url.URL
	// root is the path of base, as it is written in a link.
	root    string
	policy  string
	origins *http.CrossOriginProtection
	// servers hold the context of untilShutdown for each *http.Server.
	servers sync.Map
	// polling has the ID of each sign-in whose device code this Handler polls for.
	polling sync.Map
}

// New checks opts, and returns the pages of agent's Users.
func New(agent *poppy.Agent, opts Options) (*Handler, error) {
	if agent == nil || opts.IdentifyUser == nil {
		return nil, errors.New("pages.New needs an Agent, and Options.IdentifyUser to tell whose browser it is")
	}
	return newHandler(agent, opts)
}

func newHandler(agent *poppy.Agent, opts Options) (h *Handler, err error) {
	h = &Handler{agent: agent, opts: opts, logger: appcode.Logger(opts.Logger), origins: http.NewCrossOriginProtection()}
	if h.base, err = opts.base(); err != nil {
		return nil, err
	}
	h.root = h.base.EscapedPath()
	if h.policy, err = securityPolicy(opts); err != nil {
		return nil, err
	}
	if h.base.Host != "" {
		// A proxy may have changed the Host header, with which an old browser's Origin is compared.
		if err := h.origins.AddTrustedOrigin(h.base.Scheme + "://" + h.base.Host); err != nil {
			return nil, err
		}
	}
	return h, nil
}

// ApprovalURL returns the address of an approval's page, as for a notification. It is no
// secret: only the approval's own User sees anything there.
func (h *Handler) ApprovalURL(id string) string {
	return h.base.String() + "approvals/" + url.PathEscape(id)
}

// A route shows a page on GET, and may take a change on POST.
type route struct {
	show func(*visit)
	// change returns where to go next, and what to say there.
	change func(context.Context, *visit) notice
}

// routes are by the path below the root, in which * is an ID.
var routes = map[string]route{
	"":            {showWaiting, cancelSignIn},
	"approvals/*": {showApproval, answer},
	"signins/*":   {show: startSignIn},
	"connections": {showConnections, disconnect},
	"permissions": {showPermissions, revoke},
	"events":      {show: streamEvents},
	"history":     {show: showHistory},
}

// A visit is one request for a page.
type visit struct {
	*Handler
	w http.ResponseWriter
	r *http.Request
	// path is the page's own, and id is what it names.
	path, id string
	user     *poppy.User
	// alone marks the page of [ForApproval], which links to no other.
	alone       bool
	undescribed []scopeList
}

// ServeHTTP serves the page that r's path names.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	below := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path+"/", h.base.Path), "/")
	below = strings.TrimRight(below, "/")
	name, id, named := strings.Cut(below, "/")
	v := &visit{Handler: h, w: w, r: r, path: h.root + name, id: id}
	if named {
		v.path += "/" + url.PathEscape(id)
		name += "/*"
	}
	to, known := routes[name]
	if !known {
		v.fail(poppy.ErrNotFound)
	} else if v.admit(to) && v.identify() {
		v.serve(to)
	}
}

// ForApproval returns a handler that serves one approval's page at any path, with no
// login and no link to another page. Whoever reaches it can answer for user, so guard it,
// as by a secret path on loopback. It fails if opts is wrong, of which it uses all but
// IdentifyUser and LoginURL.
func ForApproval(user *poppy.User, id string, opts Options) (http.Handler, error) {
	h, err := newHandler(nil, opts)
	if err != nil {
		return nil, err
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{Handler: h, w: w, r: r, path: h.root, id: id, user: user, alone: true}
		if to := routes["approvals/*"]; v.admit(to) {
			v.serve(to)
		}
	}), nil
}

// admit refuses a method that the route lacks, and a change that another origin asks for.
// The browser itself says which origin that is, so no token or cookie setting is needed.
func (v *visit) admit(to route) bool {
	switch method := v.r.Method; {
	case method == http.MethodGet || method == http.MethodHead:
		return true
	case method != http.MethodPost || to.change == nil:
		v.w.Header().Set("Allow", "GET, HEAD")
		if to.change != nil {
			v.w.Header().Add("Allow", "POST")
		}
		v.render(http.StatusMethodNotAllowed, &Page{Name: "refused"})
	case v.origins.Check(v.r) != nil:
		v.render(http.StatusForbidden, &Page{Name: "refused"})
	default:
		return true
	}
	return false
}

func (v *visit) serve(to route) {
	if v.r.Method != http.MethodPost {
		to.show(v)
		return
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxFormBytes)
	if v.r.ParseForm() != nil {
		v.render(http.StatusBadRequest, &Page{Name: "refused"})
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(v.r.Context()), changeTimeout)
	defer cancel()
	v.leave(to.change(ctx, v))
}

func (v *visit) redirect(to string) {
	v.protect()
	v.w.Header().Set("Location", to)
	v.w.WriteHeader(http.StatusSeeOther)
}

// explain logs err, and returns all that a person is told of it.
func (v *visit) explain(err error) *poppy.Problem {
	if err == nil {
		return nil
	}
	v.logger.InfoContext(v.r.Context(), "a page showed an error", "error", err)
	return new(poppy.Explain(err))
}

// fail shows a page that has nothing but err. Another User's approval looks like none.
func (v *visit) fail(err error) {
	if errors.Is(err, poppy.ErrNotFound) {
		v.render(http.StatusNotFound, &Page{Name: "missing"})
		return
	}
	v.render(http.StatusInternalServerError, &Page{Name: "failed", Problem: v.explain(err)})
}
