package main

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestInit_WritesTheHostsHeaders(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	const mine = "/blog/*\n  X-Mine: 1\n"
	d.Must(os.Mkdir(d.path("public"), 0o755))
	d.write("public/_headers", []byte(mine))
	d.write("public/vercel.json", []byte(`{"cleanUrls": true, "headers": [{"source": "/blog"}]}`))
	for range 2 {
		d.contains(d.run("init", "--client-id", testClientID, "--out", "public").exits(0).stdout, "wrangler pages deploy public", "netlify", "vercel deploy", `lacks "public"`)
	}
	headers := string(d.read("public/_headers"))
	if !strings.HasPrefix(headers, mine) || strings.Count(headers, "/jwks.json\n  Content-Type: application/json\n  Cache-Control: public, max-age=300\n") != 1 {
		t.Errorf("_headers is:\n%s", headers)
	}
	parse(t, string(d.read("public/vercel.json"))).is("cleanUrls", "true", "headers.0.source", "/blog", "headers.1.headers.0.value", cacheControl)
	d.ok("init", "--client-id", "https://me.vercel.app/agent.json", "--out", "v", "--state", "second").is("host_files", "["+"v"+string(os.PathSeparator)+"vercel.json]")
}

func TestInit_CorrectsAClientID(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	const typo = "https://agnet.example/agent.json"
	d.ok("init", "--client-id", typo, "--out", "public")
	d.ok("allow", "air.example", "--user", "carol")
	key := d.read("state/agent-key.pem")
	d.contains(d.fails("already_initialized", "init", "--client-id", testClientID, "--out", "public").text("message"), "--replace")
	d.ok("init", "--client-id", testClientID, "--out", "public", "--replace").is("client_id", testClientID, "new_key", "false")
	d.publish().signIn(poppytest.Alice)
	d.ok("status", "--user", "carol").is("allowed.0", "air.example")

	d.ok("init", "--client-id", typo, "--out", "public", "--replace")
	d.ok("status").is("companies", "[]")
	d.ok("init", "--client-id", testClientID, "--out", "public", "--replace")
	d.ok("call", shop, "listOrders").is("result.orders.0.id", "1001")
	if !bytes.Equal(key, d.read("state/agent-key.pem")) {
		t.Error("the key changed")
	}

	waiting := d.start("signin", shop, "--scope", "orders:read")
	waiting.next()
	d.contains(d.fails("state_unavailable", "init", "--client-id", typo, "--out", "public", "--replace").text("message"), "in use")
	waiting.interrupt()
}

func TestDoctor_ChecksHeaders(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	for control, good := range map[string]bool{
		"Public,MAX-AGE=60": true, "max-age=600": false, "public, max-age=0, must-revalidate": false, "public, s-maxage=600": false,
		"public, max-age=300, no-store": false, "public, max-age=0, public, max-age=300": false,
	} {
		d.Company.AddAgent(testClientID, d.staticHost("public", "Cache-Control", control))
		if report := d.run("doctor").exits(0).stdout; strings.Contains(report, "may refuse") == good {
			t.Errorf("with %q:\n%s", control, report)
		}
	}
	d.Company.AddAgent(testClientID, d.staticHost("public", "Content-Type", "text/plain"))
	d.contains(d.run("doctor").stdout, `jwks.json has the Content-Type "text/plain"`)
}
