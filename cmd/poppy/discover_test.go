package main

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

const wellKnown = "GET shop.example/.well-known/poppy.json"

func TestDiscoverTakesADomainInAnyFormAndMakesNoState(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	for _, typed := range []string{shop, " Shop.Example ", "https://shop.example/cart?x=1", "shop.example:443"} {
		d.ok("discover", typed).is("domain", shop, "identifier", d.Company.Identifier(), "version", "1.0", "sign_in", "[direct device mediated]")
	}
	d.contains(d.run("discover", shop).exits(0).stdout, "Kettle Shop (shop.example)", "orders:write", d.Company.MCPURL())
	d.ok("check", shop).is("findings", "[]")
	if _, err := os.Stat(d.path("state")); err == nil {
		t.Error("state was made")
	}
}

func TestDiscoverTellsTheFourFailuresApart(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	document, err := json.Marshal(d.ok("discover", shop).at("document").json)
	d.Must(err)
	for _, c := range []struct {
		code    string
		handler http.HandlerFunc
	}{
		{"not_found", http.NotFound},
		{"not_found", answerWith("text/html", "<html>Welcome</html>")},
		{"invalid", answerWith("application/json", strings.Replace(string(document), `"domain":"shop.example"`, `"domain":"bank.example"`, 1))},
		{"invalid", answerWith("application/json", `{"padding":"`+strings.Repeat("x", 2<<20)+`",`+string(document[1:]))},
		{"unsupported_version", answerWith("application/json", strings.ReplaceAll(string(document), `"1.0"`, `"9.0"`))},
		{"undetermined", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }},
	} {
		d.Company.Handle(wellKnown, c.handler)
		d.fails(c.code, "discover", shop)
	}
	d.fails("undetermined", "check", shop).at("findings")
}

func TestCACertIsReadAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	pem := string(d.Company.CertificatePEM())
	crlf := strings.ReplaceAll(pem, "\n", "\r\n")
	for _, saved := range []string{"\ufeff" + crlf, string(utf16LE(crlf)), "  " + strings.ReplaceAll(strings.TrimSpace(pem), "\n", "\n  ")} {
		d.write("ca.pem", []byte(saved))
		d.ok("discover", shop)
	}
	d.write("ca.pem", []byte("hello"))
	d.contains(d.fails("unreadable_file", "discover", shop).text("message"), "no certificate")
	d.flags = d.flags[4:]
	d.contains(d.fails("undetermined", "discover", shop).text("message"), "certificate")
}

func TestCheckReportsEveryFindingAndFailsOnAnError(t *testing.T) {
	t.Parallel()
	d := newFixture(t, &poppytest.Options{EditDocument: func(document map[string]any) {
		document["organization"] = object{"domain": "bank.example"}
	}})
	report := d.run("check", shop, "--json").exits(1).last().is("findings.0.severity", "error", "findings.1.severity", "error")
	for _, member := range []string{"section", "path", "message"} {
		if report.text("findings.0."+member) == "" {
			t.Errorf("a finding has no %s", member)
		}
	}
	d.contains(d.run("check", shop).exits(1).stdout, "$.organization.name", "$.organization.domain", "Fix:")
}

func TestCheckReadsFilesAsPeopleSaveThem(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	document, err := json.MarshalIndent(d.ok("discover", shop).at("document").json, "", "  ")
	d.Must(err)
	crlf := strings.ReplaceAll(string(document), "\n", "\r\n")
	for _, saved := range []string{string(document), "\ufeff" + crlf, string(utf16LE(crlf))} {
		d.write("poppy.json", []byte(saved))
		d.ok("check", "poppy.json").is("kind", "poppy.json", "findings", "[]")
		d.feed(saved, "check", "-").exits(0)
	}
	d.ok("check", "public/agent.json").is("kind", "client-metadata", "findings", "[]")
	d.ok("check", testClientID).is("kind", "client-metadata", "findings", "[]")
	d.write("broken.json", document[:100])
	d.run("check", "broken.json", "--json").exits(1).last().is("findings.0.severity", "error")

	before := d.Company.Stats().Requests
	for _, missing := range []string{"missing.json", "./missing", "site/poppy", `C:\site\poppy`, d.path("gone"), "public"} {
		d.contains(d.fails("unreadable_file", "check", missing).text("message"), missing)
	}
	if d.Company.Stats().Requests != before {
		t.Error("a path was looked up as a domain")
	}
	d.ok("check", "shop.example/.well-known/poppy.json")
}

func TestDiscover_NamesNoAgent(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	d.ok("discover", shop)
	d.ok("check", shop)
	for _, r := range d.Company.Requests() {
		if got := r.Header.Get("User-Agent"); got != "poppy-go" {
			t.Errorf("%s got the User-Agent %q", r.URL, got)
		}
	}
}
