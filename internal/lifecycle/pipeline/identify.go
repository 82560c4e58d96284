package pipeline

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"net/http"
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/headers"
)

// identify returns a copy of a request outside a Session that names the agent, by
// its User-Agent and the operator's signature.
func (p *Path) identify(req *http.Request) (*http.Request, error) {
	req = req.Clone(req.Context())
	headers.SetUserAgent(req.Header, p.userAgent)
	if p.Operator == nil {
		return req, nil
	}
	if err := digestBody(req); err != nil {
		return nil, guard.MarkNotSent(err)
	}
	if err := p.Operator.Sign(req); err != nil {
		return nil, guard.MarkNotSent(err)
	}
	return req, nil
}

// identifyIfAdmitted is identify for a document. One that is fetched for a Company
// which the context's guard does not admit names no agent: a redirect can lead
// discovery to a Company that the User has yet to allow.
func (p *Path) identifyIfAdmitted(req *http.Request) (*http.Request, error) {
	if destination.AdmitOffSite(req.Context(), guard.RecipientOf(req.Context())) == nil {
		return p.identify(req)
	}
	req = req.Clone(req.Context())
	req.Header.Set("User-Agent", headers.Product)
	return req, nil
}

// digestBody sets Content-Digest (RFC 9530), if there is a body. With no Session
// header to cover, nothing else ties a signature to its request (§5.3 of 1.1).
func digestBody(req *http.Request) error {
	if req.Body == nil || req.Body == http.NoBody {
		return nil
	}
	body, err := io.ReadAll(req.Body)
	_ = req.Body.Close()
	if err != nil {
		return err
	}
	sum := sha256.Sum256(body)
	req.Header.Set("Content-Digest", "sha-256=:"+base64.StdEncoding.EncodeToString(sum[:])+":")
	req.Body = io.NopCloser(bytes.NewReader(body))
	return nil
}

// identifyBrowser returns a copy of a page's request that names the agent after the
// browser, if there is one. Other hosts that a browser loads from, such as trackers,
// get no client ID, since an agent may have only one User.
func (p *Path) identifyBrowser(req *http.Request, company string) *http.Request {
	browser, agent := req.Header.Get("User-Agent"), p.UserAgent
	if browser != "" && !guard.Within(req.URL.Host, company) {
		agent = headers.Product
	}
	req = req.Clone(req.Context())
	req.Header.Set("User-Agent", strings.TrimSpace(browser+" "+agent))
	return req
}
