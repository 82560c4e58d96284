package poppy

import (
	"errors"
	"fmt"
	"html"
	"net/http"

	"github.com/poppygo/poppy-go/signin"
)

// resultPage is no html/template, which would add megabytes to every program.
const resultPage = `<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>Sign-in</title>
<p>%s</p></html>
`

func showSignInResult(w http.ResponseWriter, _ *http.Request, result SignInResult) {
	status, text := http.StatusBadGateway, "The sign-in failed. Go back to your assistant and try again."
	switch {
	case result.Err == nil:
		status = http.StatusOK
		text = fmt.Sprintf("You are signed in to %s. You can close this page.", PlainCompany(result.Request.CompanyName, result.Request.Company))
	case errors.Is(result.Err, ErrWrongUser):
		status = http.StatusForbidden
		text = "This link works only for the person who asked for it. Log in to your assistant in this browser, and open it again."
	case errors.Is(result.Err, ErrNotFound), errors.Is(result.Err, signin.ErrMismatch):
		status, text = http.StatusBadRequest, "This link is no longer valid. Ask your assistant for a new one."
	case errors.Is(result.Err, signin.ErrDenied):
		status, text = http.StatusOK, "You are not signed in: the request was declined. You can close this page."
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, resultPage, html.EscapeString(text)) // It fails only if the browser has left.
}
