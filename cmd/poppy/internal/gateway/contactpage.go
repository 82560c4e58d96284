package gateway

import (
	"html/template"
	"net/http"
	"sync"
	"sync/atomic"
)

var contactTemplate = template.Must(template.New("").Parse(`<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<title>Allow {{.Domain}}?</title>
<body style="font-family: system-ui, sans-serif; max-width: 40rem; margin: 10vh auto; padding: 1rem">
{{if .Answered}}<h1>You have answered</h1>
<p>Go back to your assistant to see what came of it.</p>
{{else}}<h1>Allow {{.Domain}}?</h1>
<pre style="white-space: pre-wrap; overflow-wrap: anywhere">{{.Text}}</pre>
<form method="post"><button name="answer" value="no">Deny</button> <button name="answer" value="yes">Allow</button></form>
{{end}}</body>
</html>
`))

// contactPage asks whether the model may use a domain, and gives the first answer to record.
func contactPage(domain, text string, record func(yes bool)) http.Handler {
	var first sync.Once
	var answered atomic.Bool
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if answer := r.PostFormValue("answer"); r.Method == http.MethodPost && (answer == "yes" || answer == "no") {
			first.Do(func() { record(answer == "yes") })
			answered.Store(true)
		}
		w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'")
		w.Header().Set("Cache-Control", "no-store")
		_ = contactTemplate.Execute(w, struct { // Only a browser that has left can fail it.
			Domain, Text string
			Answered     bool
		}{domain, text, answered.Load()})
	})
}
