package gateway

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// pageLifetime is how long a page lasts after it was made, or last answered.
	pageLifetime = 15 * time.Minute
	maxPageForm  = 64 << 10
)

var errAnsweredNo = errors.New("the person said no")

// An entryLink leads to a page once. A browser is given it in place of the page's own
// address, since other users of the computer can read a program's arguments.
type entryLink struct {
	url  string
	used atomic.Bool
}

// A page is served on loopback. Any program or web page can reach the port, so the path is the secret.
type page struct {
	// invitation goes with the link, where the host shows that.
	invitation string
	// handler returns what shows the page at url, and takes its forms.
	handler func(url string) (http.Handler, error)
	// wait returns what came of the page. Its context ends with the page.
	wait func(context.Context) error
}

// servePage returns what p.wait does. Unless ctx has ended, the page then stays for the
// rest of its lifetime, to show what came of it.
func (g *Gateway) servePage(ctx context.Context, show func(link), p page) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	origin, path, entryPath := "http://"+listener.Addr().String(), "/"+rand.Text()+"/", "/"+rand.Text()
	handler, err := p.handler(origin + path)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	entry := &entryLink{url: origin + entryPath}
	shown, expire := context.WithCancel(g.life)
	lifetime := time.AfterFunc(pageLifetime, expire)
	server := &http.Server{
		ReadTimeout: 10 * time.Second,
		ErrorLog:    slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		Handler: http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case hasPath(r, path):
				if r.Method == http.MethodPost {
					lifetime.Reset(pageLifetime)
				}
				r.Body = http.MaxBytesReader(w, r.Body, maxPageForm)
				handler.ServeHTTP(w, r)
			case hasPath(r, entryPath) && r.Method == http.MethodGet && !entry.used.Swap(true):
				w.Header().Set("Cache-Control", "no-store")
				http.Redirect(w, r, path, http.StatusSeeOther)
			default:
				http.NotFound(w, r)
			}
		})),
	}
	g.background.Go(func() { _ = server.Serve(listener) }) // If it fails, the page expires unanswered.
	closePage := func() {
		expire()
		lifetime.Stop()
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendGrace)
		defer cancel()
		_ = server.Shutdown(closing) // An approval that is on its way gets its grace.
		_ = server.Close()
	}

	show(link{url: origin + path, message: p.invitation, entry: entry})
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(shown, stop)()
	err = p.wait(waiting)
	if waiting.Err() != nil {
		closePage()
		return err
	}
	g.background.Go(func() {
		<-shown.Done()
		closePage()
	})
	return err
}

func hasPath(r *http.Request, path string) bool {
	return subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(path)) == 1
}

// untilAnswer returns a page that waits until its handler has taken a form whose field
// "answer" is one of answers.
func untilAnswer(invitation string, answers []string, handler func(url string) (http.Handler, error)) page {
	given := make(chan string, 1)
	return page{
		invitation: invitation,
		handler: func(url string) (http.Handler, error) {
			inner, err := handler(url)
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				inner.ServeHTTP(w, r)
				if answer := r.PostForm.Get(answerField); r.Method == http.MethodPost && slices.Contains(answers, answer) {
					select {
					case given <- answer:
					default:
					}
				}
			}), err
		},
		wait: func(ctx context.Context) error {
			select {
			case answer := <-given:
				if answer == answerNo {
					return errAnsweredNo
				}
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		},
	}
}
