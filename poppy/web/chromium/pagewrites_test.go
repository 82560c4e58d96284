package chromium_test

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/poppy/web/chromium"
	"golang.org/x/net/websocket"
)

func TestPageWrites_WithoutOperations(t *testing.T) {
	path := testenv.Program(t, "chromium", "chromium-browser", "google-chrome")
	ctx := t.Context()
	w := &fixture{
		co:      poppytest.Start(t, &poppytest.Options{NoOperations: true}),
		browser: chromium.New(&chromium.Options{Path: path, Settle: 30 * time.Second}),
	}
	w.s = agenttest.Open(t, agenttest.New(t, w.co).User("alice"), w.co, &poppy.SessionOptions{
		OnApproval: func(_ context.Context, a *poppy.Approval) (poppy.Answer, error) {
			w.asked = append(w.asked, a)
			return poppy.Yes("tap"), nil
		},
	})
	agenttest.SignIn(t, w.s, "orders:read", "orders:write", web.ScopeSignIn)
	w.co.Handle("shop.example/write/", html(200, "Done"))
	w.co.Handle("GET /{$}", html(200, `<script>fetch("/write/landing", {method: "POST"})</script>`))
	w.co.Network().Handle("live.shop.example", websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }))
	var err error
	w.visit, err = web.Browse(ctx, w.s, &web.BrowseOptions{Browser: w.browser})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = w.visit.Close() }()
	const connect = `await new Promise(done => {
		window.socket = new WebSocket("wss://live.shop.example");
		socket.onopen = socket.onerror = e => done(e.type) })`
	const echo = `await new Promise(done => {
		socket.onmessage = socket.onclose = e => done(e.type);
		socket.send("buy") })`

	t.Run("none leaves, however it is made", func(t *testing.T) {
		w.open(t, "/cart")
		w.evaluate(t, `await Promise.allSettled([
			fetch("/write/fetch", {method: "DELETE"}),
			navigator.sendBeacon("/write/beacon", "x"),
			new Promise(done => new Worker(URL.createObjectURL(new Blob(
				['fetch("https://shop.example/write/worker", {method: "PUT"}).finally(() => postMessage(1))']))).onmessage = done)])`)
		if got := w.evaluate(t, connect); got != "error" {
			t.Errorf("a WebSocket got %s", got)
		}
		w.co.Handle("GET /auto", html(200, `<form method=post action=/write/form></form><script>document.forms[0].submit()</script>`))
		if page := w.open(t, "/auto"); !slices.Contains(page.Waiting, "POST https://shop.example/write/form") {
			t.Errorf("%q wait", page.Waiting)
		}
		for _, r := range w.co.Requests() {
			if strings.HasPrefix(r.URL.Path, "/write/") {
				t.Errorf("the Company got %s %s", r.Method, r.URL)
			}
		}
	})

	t.Run("a script's purchase is made once, after the User's yes", func(t *testing.T) {
		w.open(t, "/products/tea-green")
		for range 2 {
			w.evaluate(t, `(await fetch("/buy", {method: "POST", body: new URLSearchParams(new FormData(document.forms[0]))})).status`)
		}
		page, err := w.visit.Read(ctx)
		if err != nil || fmt.Sprint(page.Waiting) != "[POST https://shop.example/buy]" || w.co.TimesPerformed("purchase") != 0 {
			t.Fatalf("got %+v, %v", page, err)
		}
		_, err = w.visit.Review(ctx)
		if err != nil || len(w.asked) != 1 || w.co.TimesPerformed("purchase") != 1 {
			t.Errorf("got %v, after asking %+v", err, w.asked)
		}
	})

	t.Run("the User's WebSocket ends when they hand back", func(t *testing.T) {
		w.open(t, "/cart")
		if err := w.visit.HandOver(ctx); err != nil {
			t.Fatal(err)
		}
		opened := w.evaluate(t, connect)
		before := w.evaluate(t, echo)
		if _, err := w.visit.HandBack(ctx); err != nil {
			t.Fatal(err)
		}
		if after := w.evaluate(t, echo); opened != "open" || before != "message" || after != "close" {
			t.Errorf("got %s, %s and then %s", opened, before, after)
		}
	})
}
