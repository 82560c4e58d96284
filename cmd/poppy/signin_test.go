package main

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestDirectSignInPrintsItsPromptWhileItWaits(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.fails("sign_in_required", "call", shop, "listOrders").is("scopes", "[orders:read]")
	d.ok("status").is("sign_ins.0.domain", shop, "companies.0.signed_in", "false")

	j := d.start("signin", shop, "--scope", "orders:read", "--no-browser")
	d.Must(d.Company.Consent(t.Context(), j.next().is("prompt", "direct").text("url")))
	j.wait().exits(0).last().is("signed_in", "true", "scopes", "[orders:read]")
	d.ok("call", shop, "listOrders").is("result.orders.0.id", "1001")
	d.ok("status").is("sign_ins", "[]", "companies.0.domain", shop, "companies.0.signed_in", "true")
	d.contains(d.run("status").exits(0).stdout, "Kettle Shop", "orders:read")
	d.fails("sign_in_required", "call", shop, "listOrders", "--user", "someone else")

	d.ok("signout", "https://Shop.Example/")
	if grants := d.Company.Grants(); len(grants) > 0 {
		t.Errorf("sign-out left %v", grants)
	}
	d.fails("sign_in_required", "call", shop, "listOrders")
	d.fails("not_connected", "signout", "tea.example")
}

func TestDeviceSignInGivesTheLinkAndTheCode(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	j := d.start("signin", shop, "--scope", "orders:read,orders:write", "--flow", "device")
	prompt := j.next().is("prompt", "device")
	person := poppytest.Person{Company: d.Company, Scopes: []string{"orders:read"}}
	d.Must(person.ConsentDevice(t.Context(), prompt.text("url"), prompt.text("user_code")))
	j.wait().exits(0).last().is("scopes", "[orders:read]", "withheld", "[orders:write]")
}

func TestMediatedSignInReadsALineEachFromAPipe(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	bob := poppytest.Bob
	signIn := func(input string) *ending {
		return d.feed(input, "signin", shop, "--scope", "orders:read", "--flow", "mediated", "--json", "--trace")
	}
	crlf := bob.Email + "\r\n" + bob.Password + "\r\n" + bob.OneTimeCode
	for _, input := range []string{crlf, "\ufeff" + crlf + "\r\n", string(utf16LE(crlf))} {
		e := signIn(input).exits(0)
		e.last().is("signed_in", "true")
		d.contains(e.stderr, "trace: POST https://id.shop.example/")
	}
	signIn(bob.Email + "\nwrong\n").fails("invalid_credentials")
	signIn(bob.Email + "\n" + bob.Password + "\n000\n").fails("invalid_credentials")
	signIn(bob.Email + "\n").fails("input_ended")
}

func TestTheNewestSignInIsTheOneInUse(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	for _, c := range []struct {
		account poppytest.Account
		order   string
	}{{poppytest.Alice, "1001"}, {poppytest.Bob, "2001"}, {poppytest.Alice, "1001"}} {
		d.signIn(c.account)
		d.ok("call", shop, "listOrders").is("result.orders.0.id", c.order)
		d.ok("call", shop, "mcp_listOrders").is("result.orders.0.id", c.order)
	}
}

func TestSignInFailuresHaveTheirCodes(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{Issuer: poppytest.IssuerOptions{NoDevice: true}})
	d.fails("sign_in_unavailable", "signin", shop, "--scope", "orders:read", "--flow", "device")
	d.fails("invalid_scope", "signin", shop, "--scope", "everything")
	j := d.start("signin", shop, "--scope", "orders:read")
	d.Must(poppytest.Person{Company: d.Company, Deny: true}.Consent(t.Context(), j.next().text("url")))
	j.wait().fails("sign_in_denied")
}

func TestSignInCoversAServiceThatWantsItsOwn(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{Version: "0.4", Issuer: poppytest.IssuerOptions{OneResource: true}})
	for range 2 {
		if d.run("call", shop, "mcp_listOrders").status != 0 {
			j := d.start("signin", shop, "--scope", "orders:read")
			d.Must(d.Company.Consent(t.Context(), j.next().text("url")))
			j.wait().exits(0)
		}
	}
	d.ok("call", shop, "mcp_listOrders").is("result.orders.0.id", "1001")
	d.ok("call", shop, "listOrders").is("result.orders.0.id", "1001")
}

func TestCtrlCEndsWithAnErrorAndSavesTheLog(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.ok("log").is("activity", "[]")
	j := d.start("signin", shop, "--scope", "orders:read", "--flow", "device")
	j.next()
	j.interrupt().fails("interrupted")
	d.ok("log").is("activity.0.domain", shop, "activity.0.method", "POST", "activity.0.status", "200")
	d.contains(d.run("log").exits(0).stdout, "id.shop.example")
}

func TestCommandsAtOnceShareOneRefreshTokenAndOneSession(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.signIn(poppytest.Alice)
	d.Company.ExpireTokens()
	for _, e := range d.together(6, func(int) []string { return []string{"call", shop, "listOrders"} }) {
		e.exits(0).last().is("result.orders.0.id", "1001")
		if strings.TrimSpace(e.stderr) != "" {
			t.Errorf("want no warning from %v", e)
		}
	}
	if stats := d.Company.Stats(); stats.RefreshReuses != 0 || stats.LiveGrants != 1 || stats.Sessions != 1 {
		t.Errorf("stats: %+v", stats)
	}
}

func TestCall_IssuersErrorAtRefreshIsNoNetworkError(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.signIn(poppytest.Alice)
	for _, code := range []string{"use_dpop_nonce", "invalid_request"} {
		d.Company.ExpireTokens()
		d.Company.Handle("POST id.shop.example/token", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"error":"`+code+`"}`, http.StatusBadRequest)
		}))
		d.fails("issuer_error", "call", shop, "listOrders")
		d.fails("issuer_error", "call", shop, "getOrder", `{"order_id":"1001"}`)
	}
}

// follow runs a call that fails, and then the sign-in that it advises.
func (d *fixture) follow(call ...string) {
	d.Helper()
	advice := strings.Fields(strings.Split(d.fails("sign_in_required", call...).text("message"), "`")[1])
	flags := slices.IndexFunc(advice, func(word string) bool { return slices.Contains([]string{"--state", "--cacert", "--connect-to"}, word) })
	if flags >= 0 {
		advice = advice[:flags]
	}
	d.signInDirectly(advice[1:]...)
}

func (d *fixture) signInDirectly(args ...string) {
	d.Helper()
	j := d.start(args...)
	d.Must(d.Company.Consent(d.Context(), j.next().text("url")))
	j.wait().exits(0)
}

func TestSignIn_AdviceServesItsOwnCall(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{Issuer: poppytest.IssuerOptions{OneResource: true}})
	byMCP, write := []string{"call", shop, "mcp_listOrders"}, []string{"call", shop, "cancelOrder", `{"order_id":"1001"}`}
	d.signInDirectly("signin", shop, "--scope", "orders:read")
	d.fails("sign_in_required", byMCP...)
	d.follow(write...)
	d.fails("approval_required", write...)
	d.follow(byMCP...)
	d.signInDirectly("signin", shop, "--scope", "orders:read")
	d.ok(byMCP...)
	d.fails("approval_required", write...)
}

func TestSignIn_IssuerDemandsAResource(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{Issuer: poppytest.IssuerOptions{NeedResource: true, PAR: poppytest.PAROff}})
	byMCP, byAPI := []string{"call", shop, "mcp_listOrders"}, []string{"call", shop, "listOrders"}
	d.follow(byMCP...)
	d.ok(byMCP...)
	d.follow(byAPI...)
	d.ok(byAPI...)
	d.ok(byMCP...)

	d.signInDirectly("signin", shop, "--scope", "orders:read", "--resource", "https://shop.example", "--user", "bob")
	d.ok(append(byAPI, "--user", "bob")...)
	d.fails("usage", "signin", shop, "--scope", "orders:read", "--resource", "mcp")
	d.fails("usage", "signin", shop, "--scope", "offline_access")
}
