package main

import (
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// gateway starts one, for a host with the given options.
func (d *fixture) gateway(opts *mcp.ClientOptions, args ...string) func(tool, arguments string) (text string, failed bool) {
	transport := &mcp.CommandTransport{Command: d.command(append([]string{"mcp"}, args...)...)}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "host"}, opts).Connect(d.Context(), transport, nil)
	d.Must(err)
	d.Cleanup(func() { _ = session.Close() })
	return func(tool, arguments string) (string, bool) {
		d.Helper()
		result, err := session.CallTool(d.Context(), &mcp.CallToolParams{
			Name: "poppy_call_tool", Arguments: object{"domain": shop, "name": tool, "arguments": arguments},
		})
		d.Must(err)
		return result.Content[0].(*mcp.TextContent).Text, result.IsError
	}
}

func TestAllow_WhatAnswersFirstContact(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	asking := d.gateway(nil)
	want := func(allowed bool, after string) string {
		t.Helper()
		text, failed := asking("getCart", "{}")
		if listed := d.ok("status").text("allowed") == "["+shop+"]"; failed == allowed || listed != allowed {
			t.Fatalf("after %s, allowed should be %v; status says %v, and the model got: %s", after, allowed, listed, text)
		}
		return text
	}
	hint := d.suggested(want(false, "nothing"))[0]
	if d.Company.Stats().Requests != 0 {
		t.Error("the Company was contacted")
	}

	for _, list := range []string{"*", shop} {
		if text, failed := d.gateway(nil, "--allow", list)("getCart", "{}"); failed {
			t.Errorf("with --allow %s: %s", list, text)
		}
	}
	d.ok("discover", shop)
	d.ok("tools", shop)
	d.ok("call", shop, "getCart", "--user", "bob")
	d.feed("a@mail.example\nwrong\n", "signin", shop, "--scope", "orders:read", "--flow", "mediated").exits(1)
	want(false, "a model's calls, looking, another user's call and a failed sign-in")

	for _, args := range [][]string{hint, {"call", shop, "getCart"}, {"chat", shop, "kettle"}} {
		d.ok(args...)
		want(true, args[0])
		d.ok("disallow", "https://Shop.example/").is("domain", shop, "allowed", "false")
		want(false, "disallow")
	}
	d.signIn(poppytest.Alice)
	d.ok("signout", shop)
	want(true, "a sign-in")
	d.fails("usage", "allow", "*")
}
