package main

import (
	"context"
	"crypto/tls"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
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

// browserCommand returns the command that opens link. Its Err is set if there is no such
// program. It has no context, since the browser outlives this command.
func browserCommand(env environment, link string) *exec.Cmd {
	words := browserWords(env.get("BROWSER"))
	args := slices.Clone(words[1:])
	if i := slices.IndexFunc(args, func(arg string) bool { return strings.Trim(arg, `"'`) == "%s" }); i >= 0 {
		args[i] = link
	} else {
		args = append(args, link)
	}
	cmd := exec.Command(words[0], args...)
	if _, err := exec.LookPath(words[0]); err != nil {
		cmd.Err = err // Command itself looks up only a bare name.
	}
	cmd.Env = env
	return cmd
}

// browserWords reads BROWSER, which is a program, a program with arguments, or a list of
// those. The first that exists is taken.
func browserWords(browser string) []string {
	for _, choice := range filepath.SplitList(browser) {
		for _, words := range [][]string{{choice}, strings.Fields(choice)} {
			if len(words) == 0 {
				continue
			}
			if _, err := exec.LookPath(words[0]); err == nil {
				return words
			}
		}
	}
	switch {
	case browser != "":
		return []string{browser}
	case runtime.GOOS == "darwin":
		return []string{"open"}
	case runtime.GOOS == "windows":
		return []string{"rundll32", "url.dll,FileProtocolHandler"}
	}
	return []string{"xdg-open"}
}

// openBrowser does its best. The link has been printed, too.
func openBrowser(link string) {
	if cmd := browserCommand(withoutSealingKey(os.Environ()), link); cmd.Start() == nil {
		_ = cmd.Process.Release()
	}
}
