package pages

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/poppy"
)

//go:embed templates
var files embed.FS

// asset returns a file as a browser will hash it, whatever line ends it was checked out with.
func asset(name string) string {
	text, _ := files.ReadFile("templates/" + name) // It is embedded.
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

var style, script = asset("style.css"), asset("script.js")

// Templates returns a new copy of the built-in templates, to execute with a [*Page]. Redefine
// some of them, and use the result in [Options.Render]. Each page has a template of its name,
// and all of their English is in the package's folder "templates".
func Templates() *template.Template {
	return template.Must(template.New("page.html").Funcs(template.FuncMap{
		"style":       func() template.CSS { return template.CSS(style) },
		"script":      func() template.JS { return template.JS(script) },
		"visible":     visible,
		"companyName": companyName,
		"company":     func(name, domain string) string { return visible(poppy.PlainCompany(name, domain)) },
		"action":      actionTitle,
		"money": func(amount int64, currency string) poppy.Money {
			return poppy.Money{Amount: amount, Currency: currency}
		},
		"period":    periodText,
		"secondsTo": func(t time.Time) int64 { return int64(time.Until(t).Seconds()) },
	}).ParseFS(files, "templates/*.html"))
}

// refreshHeader marks the script's request for its page as it is now, which leaves any notice for a person.
const refreshHeader = "Poppy-Refresh"

var builtIn = sync.OnceValue(Templates)

// securityPolicy lets a page load only the built-in style and script, and the application's own files.
func securityPolicy(opts Options) (string, error) {
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return " 'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
	}
	sheet, err := url.Parse(opts.Stylesheet)
	if err != nil || strings.ContainsAny(sheet.Host, ";,'*") {
		return "", errors.New("pages.Options.Stylesheet is not a URL")
	}
	var own, ownScripts string
	if opts.Render != nil {
		ownScripts = " 'self'"
	}
	if opts.Render != nil || opts.Stylesheet != "" {
		own = " 'self'"
	}
	if sheet.Host != "" {
		own += " " + cmp.Or(sheet.Scheme, "https") + "://" + sheet.Host
	}
	policy := "default-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; connect-src 'self'; script-src" + hash(script) + ownScripts + "; style-src" + hash(style) + own
	if own != "" {
		policy += "; img-src" + own + "; font-src" + own
	}
	return policy, nil
}

func (v *visit) protect() {
	header := v.w.Header()
	header.Set("Content-Security-Policy", v.policy)
	header.Set("Cache-Control", "no-store")
	// With no-referrer, a browser would also hide the Origin of the pages' own forms.
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Frame-Options", "DENY")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
}

// render sends a page whole or not at all: half of some terms must not stand above a button.
func (v *visit) render(status int, page *Page) {
	page.Assistant, page.HomeURL, page.Stylesheet, page.URL = v.opts.Name, v.opts.HomeURL, v.opts.Stylesheet, v.path
	if v.user != nil && !v.alone {
		page.Root = v.root
	}
	if status == http.StatusOK && v.r.Header.Get(refreshHeader) == "" {
		left := v.takeNotice()
		page.Notice, page.Problem = left.Name, cmp.Or(left.Problem, page.Problem)
	}
	v.describeScopes()
	var out bytes.Buffer
	err := appcode.Do(v.r.Context(), "pages.Options.Render", func() error {
		if v.opts.Render != nil {
			return v.opts.Render(&out, v.r, page)
		}
		return builtIn().Execute(&out, page)
	})
	v.protect()
	if err != nil {
		v.logger.ErrorContext(v.r.Context(), "a page could not be rendered", "page", page.Name, "error", err)
		http.Error(v.w, poppy.Explain(err).Message, http.StatusInternalServerError)
		return
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = out.WriteTo(v.w) // It fails only if the browser has left.
}
