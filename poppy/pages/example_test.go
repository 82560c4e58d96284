package pages_test

import (
	"fmt"
	"html/template"
	"log"
	"net/http"
	"net/url"
	"os"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/pages"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// loggedInUser stands for the application's own check of its login cookie.
func loggedInUser(*http.Request) (string, error) { return "", http.ErrNoCookie }

func Example() {
	company, err := poppytest.New(nil)
	if err != nil {
		log.Fatal(err)
	}
	defer company.Close()

	opts := pages.Options{
		URL:          "https://agent.example/poppy/",
		IdentifyUser: loggedInUser,
		LoginURL:     func(returnTo string) string { return "/login?next=" + url.QueryEscape(returnTo) },
	}
	config := agenttest.Config(company)
	config.HostedSignIn = opts.HostedSignIn()
	agent, err := poppy.New(config)
	if err != nil {
		log.Fatal(err)
	}
	handler, err := pages.New(agent, opts)
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/", agent.Handler())
	mux.Handle("/poppy/", handler)

	fmt.Println(handler.ApprovalURL("apr_1"))
	// Output: https://agent.example/poppy/approvals/apr_1
}

func ExampleTemplates() {
	german := template.Must(pages.Templates().Parse(`{{define "title"}}Verlauf{{end}}`))
	if err := german.ExecuteTemplate(os.Stdout, "title", &pages.Page{Name: "history"}); err != nil {
		log.Fatal(err)
	}
	// Output: Verlauf
}
