package main

import (
	"net/http"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestStoredDocuments_ServeCallsButNotChecks(t *testing.T) {
	t.Parallel()
	const poppyJSON = "/.well-known/poppy.json"
	d := publishedFixture(t, nil)
	d.ok("call", shop, "getCart")
	before := len(d.Company.RequestsTo("GET", poppyJSON))
	d.ok("call", shop, "getCart")
	if fetched := len(d.Company.RequestsTo("GET", poppyJSON)) - before; fetched > 0 {
		t.Errorf("the second call fetched poppy.json %d times", fetched)
	}
	d.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: poppyJSON, Times: poppytest.Always, Handler: http.NotFoundHandler()})
	d.fails("not_found", "discover", shop)
	d.contains(d.run("check", shop).exits(1).stdout, "answered 404")
}
