package main

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestCall_PairsAndFiles(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	body := func(mediaType string, properties object) object {
		return object{"requestBody": object{"content": object{mediaType: object{"schema": object{"type": "object", "properties": properties}}}}}
	}
	echo := func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }
	d.Company.HandleAPI(
		poppytest.Route{Method: http.MethodPost, Path: "/echo", Name: "echo", Handler: echo,
			OpenAPI: body("application/json", object{"zip": object{"type": "string"}, "n": object{"type": "array", "items": object{"type": "integer"}}})},
		poppytest.Route{Method: http.MethodPost, Path: "/photo", Name: "addPhoto", Handler: echo,
			OpenAPI: body("multipart/form-data", object{"photo": object{"type": "string", "format": "binary"}})})
	sent := func(args ...string) string { return d.run(append([]string{"call", shop}, args...)...).exits(0).stdout }
	parse(t, sent("echo", "zip=02134", "n=1", "n=2")).is("zip", "02134", "n", "[1 2]")
	d.write("my args.json", utf16LE("{\"body\":{\"zip\":\"é\"}}\r\n"))
	parse(t, sent("echo", "@~/my args.json", "n=3")).is("zip", "é", "n", "[3]")
	d.write("zip.txt", []byte("\ufeffD02\r\n"))
	parse(t, sent("echo", "zip=@zip.txt")).is("zip", "D02")
	parse(t, sent("echo", "zip=@@home")).is("zip", "@home")
	d.contains(sent("addPhoto", "photo=@zip.txt"), `filename="zip.txt"`, "D02")

	d.contains(d.fails("invalid_arguments", "call", shop, "echo", "n=two").text("message"), "whole number")
	d.contains(d.fails("usage", "call", shop, "echo", "{“zip”:1}").text("message"), "curly")
	d.fails("unreadable_file", "call", shop, "echo", "@missing.json")
}

func TestCall_MoneyReadsAsMoney(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true}})
	e := d.run("call", shop, "poppy_search_catalog", "query=kettle").exits(0)
	parse(t, e.stdout).is("products.0.variants.0.price.amount", "3900")
	d.contains(e.stderr, "3900 is 39.00 ")

	checkout := json.RawMessage(`{"currency":"JPY","totals":[{"amount":500,"n":1}],"fee":{"currency":"KWD","amount":1999}}`)
	d.contains(withAmounts(checkout, amountsIn(checkout)), `"amount": 500,  // 500 JPY`, `"amount": 1999  // 1.999 KWD`, "\"n\": 1\n")
}

func TestApprove_ByPrefix(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	first := d.subscribe()
	second := d.fails("approval_required", "call", shop, "subscribe", "email=b@mail.example").text("approval")
	d.fails("unknown_approval", "approve", "", "--yes")
	d.ok("deny", strings.ToLower(second[4:14])).is("id", second)
	d.contains(d.fails("unknown_approval", "approve", "apr", "--yes").text("message"), "2 approvals")
	d.performed("subscribe", 0)
	d.ok("approve", first[:14], "--yes").is("id", first)
	d.performed("subscribe", 1)

	named := 0
	for line := range strings.Lines(d.run("log").exits(0).stdout) {
		if strings.Contains(line, " subscribe ") {
			named++
		}
	}
	if named != 3 {
		t.Errorf("the log names the tool %d times, want two calls and one approval", named)
	}
}

func TestLog_NamesAnMCPTool(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.ok("call", shop, "checkStock", "sku=kettle-steel")
	d.contains(d.ok("log").text("activity"), "tool:checkStock")
}

func TestTools_ListsATwinOnce(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.ok("call", shop, "searchProducts", "q=kettle")
	if activity := d.ok("log").text("activity"); strings.Contains(activity, "purpose:mcp") {
		t.Errorf("typing an operation's arguments listed the MCP tools: %s", activity)
	}
	if listing := d.run("tools", shop).exits(0).stdout; strings.Count(listing, "cancelOrder") != 1 || !strings.Contains(listing, "api, mcp") {
		t.Errorf("cancelOrder is not listed once, for both channels:\n%s", listing)
	}
	d.contains(d.ok("tools", shop).text("tools"), "name:mcp_cancelOrder")
}

func TestChat_NoCommandIsSent(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	id := d.ok("chat", shop, "//etc is a folder").text("conversation_id")
	for _, typed := range []string{"/hman", " /human please", "/", "\u200b/hlep", "／humna", "/quit now"} {
		d.fails("usage", "chat", shop, typed, "--conversation", id)
		d.feed(typed+"\r\n", "chat", shop, "--conversation", id).exits(2)
	}
	d.fails("usage", "chat", shop, "hello\n/close", "--conversation", id)
	d.contains(d.run("chat", shop, `\help`).exits(0).stdout, "/human")
	d.contains(d.feed("/HELP\n/exit\nunsent\n", "chat", shop, "--conversation", id).exits(0).stdout, "/history")
	if all := d.Company.Conversations(); len(all) != 1 || len(all[0].Received()) != 1 || all[0].Received()[0].Text != "/etc is a folder" {
		t.Errorf("the Company got %+v", all[0].Received())
	}
}

func TestCompletion_KnowsWhatWasUsed(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	complete := func(args ...string) string { return d.run(append([]string{"__complete"}, args...)...).exits(0).stdout }
	if got := complete("call", shop, ""); got != ":4\n" || d.Company.Stats().Requests > 0 {
		t.Errorf("an unused Company was contacted, for %q", got)
	}
	id := d.subscribe()
	d.contains(complete("chat", "sh"), shop+"\t")
	d.contains(complete("call", shop, "search"), "searchProducts\t")
	d.contains(complete("call", shop, "addToCart", ""), "body.sku=")
	d.contains(complete("signin", shop, "--scope", ""), "orders:read\t")
	d.contains(complete("deny", ""), id+"\t")
	d.contains(complete("mcp", "install", ""), "cursor\t")
}

func TestSignIn_ListsScopesOffATerminal(t *testing.T) {
	t.Parallel()
	d := newFixture(t, &poppytest.Options{Scopes: map[string]string{"bees": "Keep your bees"}})
	d.contains(d.run("login", shop).exits(2).stderr, "bees  Keep your bees", "--scope")
	d.contains(d.fails("usage", "signin", shop).text("offered"), "name:bees")
	d.ok("version").at("version")
}

func TestCall_ExpectedScopes(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.fails("sign_in_required", "call", shop, "listOrders", "--scope", "orders:write").is("scopes", "[orders:read orders:write]")
}

func TestForget_AfterExport(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.signIn(poppytest.Alice)
	d.ok("allow", shop, "--user", "carol")
	d.ok("export").is("connections.0.company", shop)
	d.ok("export", "--out", "me.json")
	d.contains(string(d.read("me.json")), shop)
	d.fails("confirmation_required", "forget")
	d.ok("status").is("companies.0.signed_in", "true")
	d.ok("forget", "--yes").is("forgotten", "true")
	d.ok("status").is("companies", "[]", "allowed", "[]")
	d.ok("status", "--user", "carol").is("allowed.0", shop)
}
