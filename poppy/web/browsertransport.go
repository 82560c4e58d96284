package web

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/operations"
	"github.com/dunglas/httpsfv"
)

const (
	// maxWaiting bounds the requests kept that the agent did not ask for, and
	// maxWaitingBody the request of each.
	maxWaiting     = 8
	maxWaitingBody = 1 << 20
	maxRef         = 2048
)

var refSyntax = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)

// A browserTransport is a browser's transport. It is the one source of operations'
// references: nothing in a page reaches it (Operations §4). Every request of a
// page passes it, so it also holds those that have to wait for the User.
type browserTransport struct {
	site
	next http.RoundTripper

	mu        sync.Mutex
	sids      []string // that this browser was joined to
	waiting   []heldRequest
	authority authority
}

// A heldRequest is a request that waits for the User.
type heldRequest struct {
	request *operations.Request
	// ref is that of the operation with which the site answered, or "" if it was never sent.
	ref string
}

// A requestResult is what came of one of the agent's own requests. browserTransport.mu guards it.
type requestResult struct {
	// opens means that it only goes to a URL, so that a redirect is part of it.
	opens bool
	// status is that of the answer to the request itself, before any redirect.
	status int
	ref    string
	// left means that some of it may have reached a server.
	left bool
}

type requestResultKey struct{}

func (w *browserTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	own, _ := req.Context().Value(requestResultKey{}).(*requestResult)
	if own != nil {
		if err := keepOnSite(req, w.domain()); err != nil {
			return nil, err
		}
	}
	req, body, whole := w.copyBody(req)
	switch held := w.holds(req, own); {
	case held && own == nil:
		return nil, w.withhold(req, body, whole)
	case held:
		return nil, w.errMarkedAction()
	}
	resp, err := w.next.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusSwitchingProtocols {
		if socket, ok := resp.Body.(io.ReadWriteCloser); ok {
			resp.Body = watchedSocket{socket, func() bool { return w.holdsWrites(req.Context()) }}
		}
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		if own != nil && !own.left {
			err = markUnsent(err)
		}
		return nil, err
	}
	ref := w.reference(req.URL, resp)
	if own != nil {
		first := own.status == 0 && !redirectsAsIs(resp.StatusCode)
		own.left = true
		if first {
			own.status = resp.StatusCode
		}
		// The page that follows a form is not that form's action.
		if first || own.opens {
			own.ref = ref
			return resp, nil
		}
	}
	if ref != "" && whole {
		w.hold(heldRequest{pageRequest(req, body), ref})
	}
	return resp, nil
}

// copyBody returns a request like req, and its body if that is worth keeping.
func (w *browserTransport) copyBody(req *http.Request) (_ *http.Request, body []byte, whole bool) {
	if req.Body == nil || req.Body == http.NoBody {
		return req, nil, true
	}
	if req.ContentLength <= 0 || req.ContentLength > maxWaitingBody || !w.isCompanys(req.URL) {
		return req, nil, false
	}
	body = make([]byte, req.ContentLength)
	n, err := io.ReadFull(req.Body, body)
	copied := *req
	copied.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(body[:n]), req.Body), req.Body}
	return &copied, body, err == nil
}

// isCompanys reports whether u is on a host that the Session's cookie can be for.
func (w *browserTransport) isCompanys(u *url.URL) bool {
	join, err := guard.ParseHTTPS(w.joinEndpoint())
	return guard.Within(u.Host, w.domain()) || err == nil && guard.Authority(join) == guard.Authority(u)
}

// reference returns the ref of resp's Poppy-Operation, if that is one to believe.
func (w *browserTransport) reference(from *url.URL, resp *http.Response) string {
	header := resp.Header.Values("Poppy-Operation")
	if len(header) == 0 || resp.StatusCode != http.StatusForbidden || !w.isCompanys(from) || !w.session.Declares(operations.Extension()) {
		return ""
	}
	sid, ref := parseOperationHeader(header)
	if !slices.Contains(w.sids, sid) {
		return ""
	}
	return ref
}

// parseOperationHeader returns two empty strings for a malformed header.
func parseOperationHeader(header []string) (sid, ref string) {
	members, err := httpsfv.UnmarshalDictionary(header)
	if err != nil {
		return "", ""
	}
	text := func(name string) string {
		member, _ := members.Get(name)
		item, _ := member.(httpsfv.Item)
		value, _ := item.Value.(string)
		return value
	}
	sid, ref = text("sid"), text("ref")
	if sid == "" || len(ref) > maxRef || !refSyntax.MatchString(ref) {
		return "", ""
	}
	return sid, ref
}

func pageRequest(req *http.Request, body []byte) *operations.Request {
	return &operations.Request{Method: req.Method, URL: req.URL.String(), Header: pageHeaders(req.Header), Body: body}
}

// pageHeaders returns those that a page chose, without those that its browser adds.
func pageHeaders(all http.Header) http.Header {
	kept := http.Header{}
	for name, values := range all {
		switch {
		case strings.HasPrefix(name, "Sec-"), strings.HasPrefix(name, "Accept-"):
		case slices.Contains([]string{"Cookie", "User-Agent", "Content-Length", "Cache-Control", "Upgrade-Insecure-Requests"}, name):
		default:
			kept[name] = slices.Clone(values)
		}
	}
	return kept
}

// hold keeps the newest of identical requests. The caller holds w.mu.
func (w *browserTransport) hold(h heldRequest) {
	w.waiting = append(slices.DeleteFunc(w.waiting, func(old heldRequest) bool {
		return old.request.Method == h.request.Method && old.request.URL == h.request.URL && bytes.Equal(old.request.Body, h.request.Body)
	}), h)
	w.waiting = w.waiting[max(len(w.waiting)-maxWaiting, 0):]
}

func (w *browserTransport) joined(sid string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !slices.Contains(w.sids, sid) {
		w.sids = append(w.sids, sid)
	}
}

// onlyOpens reports whether a request only goes to a URL. A form, even one that is
// a GET, names the page that it comes from.
func onlyOpens(method string, header http.Header) bool {
	return method == http.MethodGet && header.Get("Referer") == ""
}

// follow tracks one of the agent's requests, and drops those that the last page left waiting.
func (w *browserTransport) follow(ctx context.Context, request *operations.Request) (_ context.Context, result func() requestResult) {
	w.mu.Lock()
	defer w.mu.Unlock()
	own := &requestResult{opens: onlyOpens(request.Method, request.Header)}
	w.waiting = nil
	return context.WithValue(ctx, requestResultKey{}, own), func() requestResult {
		w.mu.Lock()
		defer w.mu.Unlock()
		return *own
	}
}

func (w *browserTransport) stillWaiting() []heldRequest {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.waiting)
}

func (w *browserTransport) release(request *operations.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waiting = slices.DeleteFunc(w.waiting, func(h heldRequest) bool { return h.request == request })
}
