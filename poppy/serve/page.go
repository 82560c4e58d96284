package serve

import (
	_ "embed"
	"html/template"
	"sync"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/pages"
)

//go:embed pages.html
var pagesHTML string

// Templates returns a new copy of the built-in templates, to execute with a [*Page]. Redefine
// some, and use the result in [Options.Render]. A page's is "serve/" and its name. They have
// the functions of [pages.Templates].
func Templates() *template.Template {
	return template.Must(pages.Templates().New("serve").Parse(pagesHTML))
}

var builtIn = sync.OnceValue(Templates)

// A Page is all that one of the service's own pages shows. Its forms are posted to its own URL.
type Page struct {
	// Name is "questions", "question" or "scopes". A page with nothing to answer is
	// "not_logged_in", "login_failed", "logged_out", "no_question" or "problem".
	Name string
	// Assistant and Stylesheet are from [Options.Pages].
	Assistant, Stylesheet string
	// CanLogOut means that a form may be posted to /logout.
	CanLogOut bool
	// NextURL leads through the login, or to an approval or a sign-in that a talk needs.
	NextURL string
	Problem *poppy.Problem

	// Question is answered by the field "answer": "yes" or "no". An invitation also needs
	// "turn". Once it is "talking", "send" sends "words", "yes" looks for a reply, and "no" ends it.
	Question *Question
	// Questions are those that wait. Allowed are the domains that the field "disallow" takes.
	Questions []*Question
	Allowed   []string

	// SignIn names no scope, so the field "scope" chooses among Scopes, which have the Company's descriptions.
	SignIn *poppy.SignInRequest
	Scopes map[string]string
}

// A Question is something other than an approval or a sign-in that a call puts to the User.
type Question struct {
	// Kind is "first_contact", "invitation", "payment" or "page".
	Kind string
	// State is "open", "answered" or "expired", or "talking" for an invitation that was
	// accepted, or "visited" for a payment or a page that "yes" leads to again.
	State      string
	URL, Title string
	// Company is its domain. Named is the one that the model named, which may redirect
	// there, and Host is that of the page to which a yes leads.
	Company, Named, Host string
	// Text is the Company's plain text, and Said what the User last wrote in a talk.
	Text, Said string
	Turn       int
}

var titles = map[waitKind]string{forFirstContact: "Allow ", forInvitation: "Talk with ", forPayment: "Pay at ", forPage: "Open a page from "}

func (q *question) shown() *Question {
	shown := &Question{
		Kind: string(q.Kind), State: "open", URL: q.Path(), Title: titles[q.Kind] + q.Company,
		Company: q.Company, Named: q.Named, Said: q.Said, Turn: q.Turn,
	}
	switch {
	case q.Handoff != nil:
		shown.Host, shown.Text = q.Handoff.Host, q.Handoff.Notice
	case q.Invitation != nil:
		shown.Text = q.Invitation.Text
	default:
		shown.Title += "?"
	}
	switch {
	case q.Handoff != nil && q.Yes:
		shown.State = "visited"
	case !q.AnsweredAt.IsZero():
		shown.State = "answered"
	case !q.IsOpen():
		shown.State = "expired"
	case q.Invitation != nil && q.Invitation.Accepted:
		shown.State = "talking"
	}
	return shown
}
