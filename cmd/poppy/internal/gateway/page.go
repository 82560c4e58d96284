package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"
)

const (
	pageLifetime = 15 * time.Minute
	maxPageForm  = 4 << 10
)

var errAnsweredNo = errors.New("the person said no")

// A pageQuestion is a question to be answered in a browser.
type pageQuestion struct {
	// invitation goes with the link.
	invitation string
	// answers are the values of the form's field "answer" that end the wait.
	answers []string
	// handler returns what shows the question at url, and acts on an answer.
	handler func(url string) (http.Handler, error)
}

// servePage shows a question on loopback, for a host that can open a link but has
// no form for it. It returns nil once the person has said yes there, or [errAnsweredNo].
// An answered page stays for the rest of its lifetime, to show what came of it.
func (g *Gateway) servePage(ctx context.Context, show func(link), q pageQuestion) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	// Any program or web page can reach the port, so the path is the secret.
	path := "/" + rand.Text() + "/"
	url := "http://" + listener.Addr().String() + path
	page, err := q.handler(url)
	if err != nil {
		return errors.Join(err, listener.Close())
	}
	answers := make(chan string, 1)
	server := &http.Server{
		ReadTimeout: 10 * time.Second,
		ErrorLog:    slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		Handler: http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(path)) != 1 {
				http.NotFound(w, r)
				return
			}
			r.Body = http.MaxBytesReader(w, r.Body, maxPageForm)
			page.ServeHTTP(w, r)
			if answer := r.PostForm.Get("answer"); r.Method == http.MethodPost && slices.Contains(q.answers, answer) {
				select {
				case answers <- answer:
				default:
				}
			}
		})),
	}
	g.background.Go(func() { _ = server.Serve(listener) }) // If it fails, the page expires unanswered.
	shown, expire := context.WithTimeout(g.life, pageLifetime)
	closePage := func() {
		expire()
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), sendGrace)
		defer cancel()
		_ = server.Shutdown(closing) // An approval that is on its way gets its grace.
		_ = server.Close()
	}

	show(link{url, q.invitation})
	var answer string
	select {
	case answer = <-answers:
	case <-ctx.Done():
	case <-shown.Done():
	}
	if answer == "" {
		err := cmp.Or(ctx.Err(), shown.Err())
		closePage()
		return err
	}
	g.background.Go(func() {
		<-shown.Done()
		closePage()
	})
	if answer == "no" {
		return errAnsweredNo
	}
	return nil
}
