package main

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/poppy/serve"
)

const (
	idleTimeout = 2 * time.Minute
	// longestRequest outlasts a tool call or an approval, which has two minutes.
	longestRequest = 150 * time.Second
)

func newHTTPServer(f serveFlags, logger *slog.Logger) (*http.Server, error) {
	server := &http.Server{
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: longestRequest, IdleTimeout: idleTimeout,
		MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	if f.certFile == "" {
		return server, nil
	}
	certificate, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
	if err != nil {
		return nil, fail(codeUnreadableFile, "--tls-cert and --tls-key: %w", err)
	}
	server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}}
	return server, nil
}

// runService serves until ctx ends, and returns once the requests have ended and the Agent is closed.
func runService(ctx context.Context, server *http.Server, listener net.Listener, service *serve.Handler) error {
	failed := make(chan error, 1)
	go func() {
		if server.TLSConfig != nil {
			failed <- server.ServeTLS(listener, "", "")
		} else {
			failed <- server.Serve(listener)
		}
	}()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestRequest+closeTimeout)
	defer cancel()
	drained := make(chan error, 1)
	go func() { drained <- server.Shutdown(ctx) }()
	return errors.Join(err, service.Shutdown(ctx), <-drained)
}

// withForwardedAddress takes only the last address, since a caller can write the others.
func withForwardedAddress(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		forwarded := strings.Join(r.Header.Values("X-Forwarded-For"), ",")
		if last := strings.TrimSpace(forwarded[strings.LastIndex(forwarded, ",")+1:]); last != "" {
			r = r.WithContext(r.Context())
			r.RemoteAddr = last
		}
		next.ServeHTTP(w, r)
	})
}

// withMockLinks has redirects to the mock's hosts lead to where a browser reaches them.
func (a *app) withMockLinks(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(&relocatingWriter{w, func(link string) string { return a.forBrowser(r.Context(), link) }}, r)
	})
}

// A relocatingWriter changes the target of a redirect to HTTPS.
type relocatingWriter struct {
	http.ResponseWriter
	relocate func(link string) string
}

func (w *relocatingWriter) WriteHeader(status int) {
	if link := w.Header().Get("Location"); strings.HasPrefix(link, "https:") {
		w.Header().Set("Location", w.relocate(link))
	}
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets a stream be flushed.
func (w *relocatingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
