package gateway

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"html/template"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/poppy"
)

const pageLifetime = 15 * time.Minute

var page = template.Must(template.New("").Parse(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<title>Approve at {{.Company}}</title>
<body style="font-family: system-ui, sans-serif; max-width: 40rem; margin: 10vh auto; padding: 1rem">
{{if .Terms}}<h1>Approve this at {{.Company}}?</h1>
<pre style="white-space: pre-wrap; overflow-wrap: anywhere">{{.Terms}}</pre>
<form method="post"><button name="answer" value="no">Deny</button> <button name="answer" value="yes">Approve</button></form>
{{else}}<h1>You have answered</h1>
<p>Go back to your assistant to see what came of it.</p>
{{end}}</body>
</html>
`))

// servePage shows an approval on loopback, for a host that can open a link but has
// no form for these terms. It returns nil once the person has answered there.
func (g *Gateway) servePage(ctx context.Context, a *poppy.Approval, show func(link)) error {
	waiting, stop := context.WithTimeout(ctx, pageLifetime)
	defer stop()
	listener, err := new(net.ListenConfig).Listen(waiting, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	// Any program or web page can reach the port, so the path is the secret.
	path := "/" + rand.Text()
	answers := make(chan bool, 1)
	var first sync.Once
	server := &http.Server{
		ReadTimeout: 10 * time.Second,
		ErrorLog:    slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
		Handler: http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if subtle.ConstantTimeCompare([]byte(r.URL.Path), []byte(path)) != 1 {
				http.NotFound(w, r)
				return
			}
			shown := struct{ Company, Terms string }{Company: a.Company}
			if answer := r.PostFormValue("answer"); r.Method == http.MethodPost && (answer == "yes" || answer == "no") {
				first.Do(func() { answers <- answer == "yes" })
			} else {
				shown.Terms = spelledOut(a.Text())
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

	show(link{"http://" + listener.Addr().String() + path, "Your assistant asks for your approval at " + a.Company + ". This page, on your own computer, shows the terms."})
	select {
	case <-waiting.Done():
		return waiting.Err()
	case yes := <-answers:
		// The ledger keeps the outcome for whoever asks.
		if yes {
			g.approve(ctx, a.ID)
		} else {
			g.deny(ctx, a.ID)
		}
		return nil
	}
}
