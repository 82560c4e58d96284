package main

import (
	"crypto/tls"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
)

// startMock points the fixture at a mock, and returns it with its first line and a client that reaches it.
func (d *fixture) startMock(args ...string) (*job, value, *http.Client) {
	d.Helper()
	mock := d.start(append([]string{"mock"}, args...)...)
	ready := mock.next().is("event", "ready", "domain", shop, "accounts.0.name", "alice")
	d.flags = []string{"--state", d.flags[1], "--cacert", ready.text("cacert"), "--connect-to", ready.text("address")}
	network, err := newNetwork(ready.text("cacert"), ready.text("address"))
	d.Must(err)
	return mock, ready, &http.Client{Transport: &http.Transport{
		DialContext: network.DialContext, TLSClientConfig: &tls.Config{RootCAs: network.RootCAs}, DisableKeepAlives: true,
	}}
}

func TestMockServesAgentsThatAreFetchedGivenOrItsOwn(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.ok("init", "--client-id", "https://given.example/a/me.json", "--out", "given", "--state", "given-state")
	d.ok("init", "--client-id", "https://own.example/agent.json", "--out", "own", "--state", "own-state")
	mock, ready, client := d.startMock("--agent", "given", "--state", "own-state")
	for _, state := range []string{"state", "given-state", "own-state", ready.text("state")} {
		d.ok("call", shop, "search_catalog", `{"query":"kettle"}`, "--state", state)
	}

	signIn := d.start("signin", shop, "--scope", "orders:read")
	resp, err := client.PostForm(ready.text("consent_url"), url.Values{"link": {signIn.next().text("url")}, "account": {"bob"}})
	d.Must(err)
	if body, _ := io.ReadAll(resp.Body); resp.StatusCode != http.StatusOK {
		t.Fatalf("consent: %s %s", resp.Status, body)
	}
	signIn.wait().exits(0)
	d.ok("call", shop, "listOrders").is("result.orders.0.id", "2001")

	mock.interrupt().exits(0).last().is("violations", "0")
	if _, err := os.Stat(ready.text("state")); err == nil {
		t.Error("the mock left its files behind")
	}
}

func TestMockReportsAViolationAtOnceAndInItsStatus(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	d.fails("unreadable_file", "mock", "--agent", ".")
	mock, _, client := d.startMock("--protocol", "0.4")
	d.ok("discover", shop).is("version", "0.4")
	_, err := client.Get("https://api.shop.example/v1/products")
	d.Must(err)
	mock.next().is("event", "violation", "request", "GET https://api.shop.example/v1/products")
	d.contains(mock.interrupt().fails("violations").text("message"), "violation")
}

func TestMock_NoOperations(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	mock, ready, _ := d.startMock("--no-operations")
	if listed := d.ok("discover", shop).text("extensions"); strings.Contains(listed, "operations") {
		t.Errorf("it lists %s", listed)
	}
	d.ok("call", shop, "subscribe", subscription, "--state", ready.text("state"))
	mock.next().is("event", "performed", "action", "subscribe")
	mock.interrupt().exits(0)
}

func TestMock_PoseWix(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	d.fails("usage", "mock", "--pose", "squarespace")
	d.fails("usage", "mock", "--pose", "wix", "--shopify-like")
	mock, ready, _ := d.startMock("--pose", "wix")
	d.ok("call", shop, "GetBusinessDetails", "--state", ready.text("state")).is("result.timeZone", "Europe/Dublin")
	mock.interrupt().exits(0)
}

func TestMock_PoseWebsite(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	mock, ready, _ := d.startMock("--pose", "website")
	state := "--state=" + ready.text("state")
	form := d.ok("call", shop, "poppy_read_page", `{"url":"/book"}`, state).text("result.forms.0.id")
	booking := `{"form_id":"` + form + `","values":{"name":"Alice","email":"alice@mail.example","slot":"Friday 10:00"}}`
	id := d.fails("approval_required", "call", shop, "poppy_submit_form", booking, state).text("approval")
	d.contains(d.ok("approve", id, "--yes", state).text("result.text"), "You are booked for Friday 10:00")
	d.ok("call", shop, "poppy_page_for_user", `{"url":"/terms.pdf"}`, state).is("handoff.url", "https://shop.example/terms.pdf")
	mock.interrupt().exits(0)
}
