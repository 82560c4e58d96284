package tools_test

import (
	"io"
	"net/http"
	"testing"
)

func TestCatalog_DocumentsWithEmptyListsForObjects(t *testing.T) {
	w := newFixture(t, nil)
	for pattern, document := range map[string]string{
		"shop.example/.well-known/poppy.json": `{"protocol_version":"1.0","organization":{"name":"Shop","domain":"shop.example"},
			"auth":{"scopes":[]},"extensions":[],"web":[],"apis":[{"type":"openapi","url":"https://shop.example/php.json","description":"Hours"}]}`,
		"shop.example/php.json": `{"openapi":"3.1.0","components":[],"servers":[{"url":"/php","variables":[]}],"paths":{"/none":[],"/bare":{"get":[]},
			"/hours":{"get":{"operationId":"hours","security":[[]],"responses":[],"parameters":[{"name":"day","in":"query","schema":[]}]}}}}`,
		"shop.example/php/": `{"open":9}`,
	} {
		w.Company.Handle(pattern, http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(rw, document)
		}))
	}
	set := w.open(nil, nil)
	w.contains(w.succeed(set, "hours", `{"day":"Monday"}`).Text, `"open":9`)
	w.contains(w.succeed(set, "get_bare", `{}`).Text, `"open":9`)
}
