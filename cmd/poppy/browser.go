package main

import (
	"context"
	"crypto/tls"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"
)

// mockBrowserURL redirects to where a browser reaches a link of the mock's.
const mockBrowserURL = "https://" + personHost + "/browser"

// forBrowser returns link, or if --connect-to leads to "poppy mock", the address on
// loopback at which the mock serves that page to an ordinary browser.
func (a *app) forBrowser(ctx context.Context, link string) string {
	if a.connectTo == "" || !strings.HasPrefix(link, "https://") {
		return link
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	// Only the origin is sent, since the rest may be a secret and the server no mock.
	page, err := url.Parse(link)
	if err != nil {
		return link
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, mockBrowserURL+"?"+url.Values{"link": {page.Scheme + "://" + page.Host}}.Encode(), nil)
	if err != nil {
		return link
	}
	transport := &http.Transport{DialContext: a.network.DialContext, TLSClientConfig: &tls.Config{RootCAs: a.network.RootCAs}, DisableKeepAlives: true}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return link
	}
	defer resp.Body.Close()
	local, err := resp.Location()
	if err != nil || !strings.HasPrefix(local.Host, "127.0.0.1:") {
		return link
	}
	page.Scheme, page.Host = "http", local.Host
	return page.String()
}

// browserCommand returns the program that opens a link, and the arguments before the link.
func browserCommand() []string {
	if browser := os.Getenv("BROWSER"); browser != "" {
		return []string{browser}
	}
	switch runtime.GOOS {
	case "darwin":
		return []string{"open"}
	case "windows":
		return []string{"rundll32", "url.dll,FileProtocolHandler"}
	}
	return []string{"xdg-open"}
}

// openBrowser does its best. The link has been printed, too.
func openBrowser(link string) {
	command := browserCommand()
	if cmd := exec.Command(command[0], append(command[1:], link)...); cmd.Start() == nil {
		_ = cmd.Process.Release() // The browser outlives the command.
	}
}
