package poppytest_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestBrowserURL_KeepsABrowserOnLoopback(t *testing.T) {
	network := poppytest.StartNetwork(t, nil)
	network.Handle("a.example", http.RedirectHandler("https://b.example/next?to=https://a.example/", http.StatusTemporaryRedirect))
	network.Handle("b.example", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `<html><a href="https://a.example/x"></a><a href="https://else.example/"></a> %s %s`, r.FormValue("to"), r.Header.Get("Origin"))
	}))
	origin, err := network.BrowserURL("https://a.example")
	if err != nil {
		t.Fatal(err)
	}
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, origin+"/start", nil)
	req.Header.Set("Origin", origin)
	resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	page, _ := io.ReadAll(resp.Body)
	want := `<html><a href="` + origin + `/x"></a><a href="https://else.example/"></a> https://a.example/ https://a.example`
	if string(page) != want || !strings.HasPrefix(origin, "http://127.0.0.1:") {
		t.Errorf("got  %s\nwant %s", page, want)
	}
	if link, err := network.BrowserURL("https://else.example/"); err == nil {
		t.Errorf("a host that no one serves is at %s", link)
	}
}
