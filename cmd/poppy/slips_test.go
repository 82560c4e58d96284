package main

import (
	"strings"
	"testing"
)

func TestUsage_NamesTheSlip(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	d.write("args.json", []byte("{}"))
	for line, want := range map[string]string{
		"call searchProducts q=kettle":             "both DOMAIN and TOOL",
		`call shop.example {"q":"kettle"}`:         "both DOMAIN and TOOL",
		"call shop.example @args.json":             "both DOMAIN and TOOL",
		"call shop.example searchProducts --q tea": "NAME=VALUE",
		"call shop.example purchase args.json":     "put @ before it",
		"signin shop.example orders:read":          "--scope",
		"mcp instal":                               "only install",
	} {
		d.contains(d.run(strings.Fields(line)...).exits(2).stderr, want)
	}
}

func TestSignIn_MistypedScopeListsThoseOffered(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.contains(d.run("signin", shop, "--scope", "order:read").exits(1).stderr, "orders:read  See your orders")
	d.contains(d.fails("invalid_scope", "signin", shop, "--scope", "order:read").text("offered"), "orders:read")
}

func TestDisallow_MistypedDomain(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.ok("allow", shop)
	d.ok("allow", "other.example")
	d.contains(d.run("disallow", "shop.exampel").exits(0).stderr, "Still allowed", shop)
	if e := d.run("disallow", shop).exits(0); e.stderr != "" {
		t.Errorf("a right domain drew a warning: %s", e.stderr)
	}
}
