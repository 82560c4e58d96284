package chromium

import (
	"context"
	"encoding/base64"
	"net/http"

	"github.com/chromedp/cdproto/fetch"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/poppygo/poppy-go/session"
)

const proxyUser = "chromium"

// authenticated reports whether r has the proxy's password. Any program on the
// machine can connect to a loopback port.
func (p *proxy) authenticated(r *http.Request) bool {
	want := "Basic " + base64.StdEncoding.EncodeToString([]byte(proxyUser+":"+p.password.Reveal()))
	return session.NewSecret(r.Header.Get("Proxy-Authorization")).Equal(session.NewSecret(want))
}

// answerProxyChallenges gives Chromium the proxy's password over the DevTools
// pipe, since other programs can read a command line.
//
// DevTools reports challenges only for requests that it pauses. Pausing documents
// is enough: one always comes first, and Chromium then remembers the password
// for the whole profile, with its workers, pop-ups and WebSockets.
func (b *Browser) answerProxyChallenges(tab context.Context) error {
	// An answer fails only if its request or the tab has gone.
	paused := chromedp.Events(tab, fetch.RequestPaused)
	b.listeners.Go(func() {
		for request, err := range paused {
			if err != nil {
				return
			}
			_, _ = chromedp.Call(tab, fetch.ContinueRequest, fetch.ContinueRequestParams{RequestID: request.RequestID})
		}
	})
	challenged := chromedp.Events(tab, fetch.AuthRequired)
	b.listeners.Go(func() {
		for request, err := range challenged {
			if err != nil {
				return
			}
			_, _ = chromedp.Call(tab, fetch.ContinueWithAuth, fetch.ContinueWithAuthParams{
				RequestID: request.RequestID, AuthChallengeResponse: b.proxy.answer(request.AuthChallenge),
			})
		}
	})
	_, err := chromedp.Call(tab, fetch.Enable, fetch.EnableParams{
		Patterns: []*fetch.RequestPattern{{ResourceType: network.ResourceTypeDocument}}, HandleAuthRequests: new(true),
	})
	return err
}

// answer gives the password to the proxy, and leaves a site's challenge to Chromium.
func (p *proxy) answer(challenge *fetch.AuthChallenge) *fetch.AuthChallengeResponse {
	if challenge.Source != fetch.AuthChallengeSourceProxy {
		return &fetch.AuthChallengeResponse{Response: fetch.AuthChallengeResponseResponseDefault}
	}
	return &fetch.AuthChallengeResponse{
		Response: fetch.AuthChallengeResponseResponseProvideCredentials, Username: proxyUser, Password: p.password.Reveal(),
	}
}
