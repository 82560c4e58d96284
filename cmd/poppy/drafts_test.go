package main

import (
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestTheCommandSpeaksTheDrafts(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{Version: "0.1"})
	d.ok("discover", shop).is("version", "0.1", "extensions", "[mediated-sign-in/1 operations/1]", "website_only", "false")
	d.ok("check", shop).is("findings", "[]")
	d.ok("check", "public/agent-drafts.json").is("kind", "client-metadata", "findings", "[]")
	d.contains(d.run("call", shop, "searchProducts").exits(0).stdout, "kettle-steel")

	d.Company.Reconfigure(func(o *poppytest.Options) { o.NoIssuer = true })
	d.contains(d.run("discover", shop).exits(0).stdout, "only a website")
}
