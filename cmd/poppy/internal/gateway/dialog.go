package gateway

import (
	"context"
	_ "embed"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/poppygo/poppy-go/poppy/pages"
)

const (
	answerField = "answer"
	answerYes   = "yes"
	answerNo    = "no"

	goBack = "You can close this page, and go back to your assistant."
)

//go:embed dialog.html
var dialogHTML string

// dialogTemplate has the style of the approval page.
var dialogTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(pages.Templates().New("dialog").Funcs(template.FuncMap{"spelledOut": spelledOut}).Parse(dialogHTML))
})

// A screen is what a [dialog] shows at one time. A Company's words go only in Quote and in labels.
type screen struct {
	Title, Lead, Quote string
	Notes              []string
	ChoicesTitle       string
	Choices, Inputs    []input
	// Buttons make it a question. The first is the main one.
	Buttons []button
	// Link is a Company's page. With follow, the answer before it leads straight there.
	Link   string
	follow bool

	// Number keeps an answer from landing on a later screen than the one that was read.
	Number  int
	answers chan url.Values
	// replaced is closed once next is set.
	replaced chan struct{}
	next     *screen
}

// An input is a box to tick, or a field to type in.
type input struct {
	Name, Label   string
	Secret, Lines bool
}

// A button sends its form with Value as the answer.
type button struct{ Value, Label string }

func yesOrNoButtons(yes, no string) []button { return []button{{answerYes, yes}, {answerNo, no}} }

// A dialog is a page whose screens follow one another in one window. One goroutine shows them.
type dialog struct {
	current atomic.Pointer[screen]
	// begun is closed once there is a screen.
	begun      chan struct{}
	forBrowser func(context.Context, string) string
}

// dialog returns a [browserTask]'s run, which serves the screens that run shows.
func (g *Gateway) dialog(invitation string, run func(context.Context, *dialog) error) func(context.Context, func(link)) error {
	return func(ctx context.Context, show func(link)) error {
		d := &dialog{begun: make(chan struct{}), forBrowser: g.opts.ForBrowser}
		return g.servePage(ctx, show, page{
			invitation: invitation,
			handler:    func(string) (http.Handler, error) { return d, nil },
			wait: func(ctx context.Context) error {
				err := run(ctx, d)
				switch {
				case errors.Is(err, errAnsweredNo):
					d.show(screen{Title: "You said no", Lead: goBack})
				case err != nil:
					d.show(screen{Title: "That did not work", Lead: "Go back to your assistant to carry on."})
				}
				return err
			},
		})
	}
}

func (d *dialog) show(s screen) *screen {
	s.answers, s.replaced = make(chan url.Values, 1), make(chan struct{})
	last := d.current.Load()
	if last == nil {
		d.current.Store(&s)
		close(d.begun)
		return &s
	}
	s.Number = last.Number + 1
	d.current.Store(&s)
	last.next = &s
	close(last.replaced)
	return &s
}

// ask shows s, and returns the first answer. If that is a no, the error is [errAnsweredNo].
func (d *dialog) ask(ctx context.Context, s screen) (url.Values, error) {
	select {
	case form := <-d.show(s).answers:
		if form.Get(answerField) == answerNo {
			return nil, errAnsweredNo
		}
		return form, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// showLink shows s, whose Link has to be HTTPS.
func (d *dialog) showLink(ctx context.Context, s screen) error {
	if u, err := url.Parse(s.Link); err != nil || u.Scheme != "https" || u.Host == "" {
		return errors.New("the Company's link is no HTTPS URL")
	}
	s.Link = d.forBrowser(ctx, s.Link)
	d.show(s)
	return nil
}

// ServeHTTP ends each answer in a redirect, so that a reload never repeats it.
func (d *dialog) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	<-d.begun
	// The policy has no form-action, which would stop the redirect to a Company's page.
	w.Header().Set("Content-Security-Policy", "default-src 'none'; base-uri 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "same-origin")
	s := d.current.Load()
	if r.Method != http.MethodPost {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = dialogTemplate().Execute(w, s) // Only a browser that has left can fail it.
		return
	}
	if r.ParseForm() != nil {
		http.Error(w, "That was too long or broken, and was not sent. Go back to change it.", http.StatusBadRequest)
		return
	}
	to := r.URL.Path
	if s.isAnsweredBy(r.PostForm) {
		select {
		case s.answers <- r.PostForm:
		default: // It is a second tap.
		}
		select {
		case <-s.replaced:
		case <-r.Context().Done():
			return
		}
		if s.next.follow {
			to = s.next.Link
		}
	}
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
}

func (s *screen) isAnsweredBy(form url.Values) bool {
	number, _ := strconv.Atoi(form.Get("screen")) // With none, it is for the first.
	return number == s.Number && slices.ContainsFunc(s.Buttons, func(b button) bool { return b.Value == form.Get(answerField) })
}
