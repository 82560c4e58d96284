package poppytest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"strings"
)

var (
	// linkAttribute matches where a page links or posts to, with the host last.
	linkAttribute = regexp.MustCompile(`(?i)\b((?:href|action|src)=["']?)https://([a-z0-9.-]+)`)
	// leadingOrigin matches a header that is a URL, and listedOrigin the sources of a Content-Security-Policy.
	leadingOrigin = regexp.MustCompile(`(?i)^()https://([a-z0-9.-]+)`)
	listedOrigin  = regexp.MustCompile(`(?i)( )https://([a-z0-9.-]+)`)
)

// BrowserURL returns the address at which an ordinary browser on this computer
// reaches link, a page on one of the Network's hosts. Each host gets a plain HTTP
// port on loopback until the Network closes, and the redirects, links and forms
// between hosts lead to those ports. All hosts then share their cookies.
func (n *Network) BrowserURL(link string) (string, error) {
	u, err := url.Parse(link)
	if err != nil || u.Scheme != "https" {
		return "", errors.New("poppytest: the link is no HTTPS URL")
	}
	if u.Host, err = n.browserAddr(hostname(u.Host)); err != nil {
		return "", fmt.Errorf("poppytest: %w", err)
	}
	u.Scheme = "http"
	return u.String(), nil
}

// browserAddr returns host's address for a browser, and listens there from the first call.
func (n *Network) browserAddr(host string) (string, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed || !n.serves(host) {
		return "", fmt.Errorf("the Network does not serve %q", host)
	}
	if server := n.forBrowsers[host]; server != nil {
		return server.Addr, nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	addr := listener.Addr().String()
	server := &http.Server{Addr: addr, Handler: n.browserProxy(host, addr)}
	n.forBrowsers[host] = server
	n.running.Go(func() { _ = server.Serve(listener) }) // It ends when the Network closes.
	return addr, nil
}

// serves needs n.mu.
func (n *Network) serves(host string) bool {
	for _, c := range n.companies {
		if c.routing.Load().hosts[host] {
			return true
		}
	}
	return n.hosts[host] != nil
}

func (n *Network) browserProxy(host, addr string) http.Handler {
	proxy := &httputil.ReverseProxy{
		Transport: n.transport, ModifyResponse: n.pointAtBrowserAddrs, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: host})
			r.Out.Header.Del("Accept-Encoding") // Pages have to be read.
			for _, name := range []string{"Origin", "Referer"} {
				if value := r.In.Header.Get(name); value != "" {
					r.Out.Header.Set(name, n.realURL(value))
				}
			}
		},
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Host != addr: // A site that points its own name at loopback gets nothing.
			http.Error(w, "Use "+addr+".", http.StatusMisdirectedRequest)
		case r.URL.Path == "/favicon.ico": // A Company would count it as the agent's request.
			http.NotFound(w, r)
		default:
			proxy.ServeHTTP(w, r)
		}
	})
}

// realURL undoes [Network.BrowserURL].
func (n *Network) realURL(link string) string {
	n.mu.RLock()
	defer n.mu.RUnlock()
	for host, server := range n.forBrowsers {
		if rest, ok := strings.CutPrefix(link, "http://"+server.Addr); ok && (rest == "" || rest[0] == '/') {
			return "https://" + host + rest
		}
	}
	return link
}

func (n *Network) pointAtBrowserAddrs(resp *http.Response) error {
	for name, pattern := range map[string]*regexp.Regexp{"Location": leadingOrigin, "Content-Security-Policy": listedOrigin} {
		for i, value := range resp.Header[name] {
			resp.Header[name][i] = n.withBrowserAddrs(pattern, value)
		}
	}
	if !strings.HasPrefix(resp.Header.Get("Content-Type"), "text/html") {
		return nil
	}
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	page = []byte(n.withBrowserAddrs(linkAttribute, string(page)))
	resp.Body = io.NopCloser(bytes.NewReader(page))
	resp.Header.Set("Content-Length", strconv.Itoa(len(page)))
	return err
}

// withBrowserAddrs replaces the Network's origins where pattern finds a prefix and a host.
func (n *Network) withBrowserAddrs(pattern *regexp.Regexp, text string) string {
	return pattern.ReplaceAllStringFunc(text, func(match string) string {
		parts := pattern.FindStringSubmatch(match)
		addr, err := n.browserAddr(strings.ToLower(parts[2]))
		if err != nil {
			return match
		}
		return parts[1] + "http://" + addr
	})
}
