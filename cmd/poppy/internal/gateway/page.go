package gateway

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"html/template"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

const pageLifetime = 15 * time.Minute

var errAnsweredNo = errors.New("the person said no")

var page = template.Must(template.New("").Parse(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<title>{{.Heading}}</title>
<body style="font-family: system-ui, sans-serif; max-width: 40rem; margin: 10vh auto; padding: 1rem">
{{if .Text}}<h1>{{.Heading}}</h1>
<pre style="white-space: pre-wrap; overflow-wrap: anywhere">{{.Text}}</pre>
<form method="post"><button name="answer" value="no">Deny</button> <button name="answer" value="yes">{{.Yes}}</button>
{{- if .Always}} <button name="answer" value="always">{{.Always}}</button>{{end}}</form>
{{else}}<h1>You have answered</h1>
<p>Go back to your assistant to see what came of it.</p>
{{end}}</body>
</html>
`))

// A pageQuestion is a question of yes or no, to be answered in a browser.
type pageQuestion struct {
	// Heading, Text and Yes are on the page. Yes is the label of its button.
	Heading, Text, Yes string
	// invitation goes with the link.
	invitation string
	answer     func(yes bool)

	// Always, if set, labels a third button, which calls answerAlways and counts as a yes.
	Always       string
	answerAlways func()
}

// servePage shows a question on loopback, for a host that can open a link but has
// no form for it. It returns nil once the person has said yes there, or [errAnsweredNo].
func servePage(ctx context.Context, show func(link), q pageQuestion) error {
	waiting, stop := context.WithTimeout(ctx, pageLifetime)
	defer stop()
	listener, err := new(net.ListenConfig).Listen(waiting, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	// Any program or web page can reach the port, so the path is the secret.
	path := "/" + rand.Text()
	answers := make(chan string, 1)
	var first sync.Once
	server := &http.Server{
		ReadTimeout: 10 * time.Second,
		ErrorLog:    slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		Handler: http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(path)) != 1 {
				http.NotFound(w, r)
				return
			}
			shown := q
			answer := r.PostFormValue("answer")
			if r.Method == http.MethodPost && (answer == "yes" || answer == "no" || answer == "always" && q.Always != "") {
				first.Do(func() { answers <- answer })
				shown.Text = ""
			}
			w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'")
			w.Header().Set("Cache-Control", "no-store")
			_ = page.Execute(w, shown) // Only a browser that has left can fail it.
		})),
	}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // If it fails, the page expires unanswered.
	defer func() {
		closing, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = server.Shutdown(closing) // The last page gets a moment to go out.
		_ = server.Close()
		serving.Wait()
	}()

	show(link{"http://" + listener.Addr().String() + path, q.invitation})
	select {
	case <-waiting.Done():
		return waiting.Err()
	case answer := <-answers:
		if answer == "always" {
			q.answerAlways()
			return nil
		}
		q.answer(answer == "yes")
		if answer == "no" {
			return errAnsweredNo
		}
		return nil
	}
}
