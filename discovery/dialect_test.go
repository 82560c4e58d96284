package discovery_test

import (
	"context"
	"slices"
	"testing"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/reading"
)

// invented is a version unlike 1.0: a document may be served from anywhere and
// speaks for the host that was asked for, the issuer vouches in a member of its
// own, and the tasks endpoint is in a second document.
type invented struct{}

func (invented) Version() string { return "0.9" }

func (invented) Read(ctx context.Context, r *reading.Of[discovery.Company]) {
	rule := reading.Rule{Section: "9", Level: reading.Fatal, Required: true}
	r.ReadOrganization()
	if r.Requested != "" && r.Company.Domain != r.Requested {
		r.Root.Get("organization").Get("domain").Mismatch(rule, r.Company.Domain, r.Requested, "the host asked for", "name it")
	}
	r.ReadChannels(false)
	vouched := r.ReadIssuer(ctx, r.Root.Get("login").URL(rule)).Get("hosts")
	if hosts := vouched.Texts(rule); vouched.Exists() && !slices.Contains(hosts, r.Company.Domain) {
		vouched.Report(rule, "it lacks the domain", "add it")
	}
	more, _ := r.Fetch(ctx, "9", "the second document", r.Root.Get("more").URL(rule))
	r.Company.TasksEndpoint = more.Get("tasks").URL(rule)
}

func TestADialectFromOutsideAddsAVersion(t *testing.T) {
	const document = `{"protocol_version":"0.9","organization":{"name":"S","domain":"shop.example"},"web":{},
		"login":"https://id.example/t1","more":"https://cdn.example/more"}`
	w := newWeb().redirect(poppyURL, "https://cdn.example/shop").serve("https://cdn.example/shop", document).
		serve("https://cdn.example/more", `{"tasks":"https://shop.example/t"}`).
		serve(issuerURL, patch(issuerJSON, `{"protected_resources":null,"grant_types_supported":null,"hosts":["shop.example"]}`))
	client := w.client()
	_, err := client.Discover(t.Context(), "shop.example")
	wantOutcome(t, err, discovery.ErrUnsupportedVersion)

	client.Dialects = []discovery.Dialect{invented{}}
	c := mustDiscover(t, client, "shop.example")
	if c.Dialect != (invented{}) || c.Version != "0.9" || c.Domain != "shop.example" || c.Identifier != "https://id.example/t1" ||
		c.Issuer.TokenEndpoint == "" || c.TasksEndpoint != "https://shop.example/t" || !slices.Contains(c.Documents, "https://cdn.example/more") {
		t.Errorf("got %+v", c)
	}
	if report, err := client.CheckFile(t.Context(), []byte(document)); err != nil || len(report.Findings) != 0 {
		t.Errorf("as a file: %v, %v", report.Findings, err)
	}

	w.serve(issuerURL, patch(issuerJSON, `{"hosts":[]}`))
	_, err = client.Discover(t.Context(), "shop.example")
	_ = wantInvalid(t, err, "$.hosts")
	if report, err := client.Check(t.Context(), "shop.example"); err != nil || !slices.Equal(summary(report), []string{"fatal $.hosts"}) {
		t.Errorf("the validator found %v, %v", report.Findings, err)
	}
}
