package formats

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/internal/testing/testpg"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/store/postgres"
	"github.com/poppygo/poppy-go/poppy/store/sqlite"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/signin"
)

var write = flag.String("write", "", "write the fixture of a new format to this `folder`, such as testdata/format2")

func TestWriteAFixture(t *testing.T) {
	if *write == "" {
		t.Skip("needs -write")
	}
	if err := os.Mkdir(*write, 0o755); err != nil {
		t.Fatalf("a fixture is never changed: %v", err)
	}
	var records []store.Record
	var known facts
	atTheFixturesTime(t, nil, func(w fixture) {
		known = w.live()
		records = agenttest.Records(w.T, w.store)
	})
	check(t, os.WriteFile(filepath.Join(*write, "facts.json"), must(json.MarshalIndent(known, "", " ")), 0o644))

	file := must(sqlite.Open(t.Context(), filepath.Join(*write, "agent.db"), nil))
	fill(t, file, records)
	check(t, file.Close())

	location := testpg.Postgres(t)
	server := must(postgres.Open(t.Context(), location, nil))
	fill(t, server, records)
	check(t, server.Close())
	check(t, os.WriteFile(filepath.Join(*write, "agent.sql"), dump(t, location), 0o644))
}

// dump returns a schema as plain statements that load into any other.
func dump(t *testing.T, location string) []byte {
	u := must(url.Parse(location))
	query := u.Query()
	schema := query.Get("search_path")
	query.Del("search_path")
	u.RawQuery = query.Encode()
	out := must(exec.Command(testenv.Program(t, "pg_dump"), "--inserts", "--no-owner", "--schema", schema, u.String()).Output())
	out = regexp.MustCompile(`(?m)^(--.*|\\.*|SET .*|SELECT pg_catalog.*|CREATE SCHEMA .*|)\n`).ReplaceAll(out, nil)
	return bytes.ReplaceAll(out, []byte(schema+"."), nil)
}

// live leaves a record of every kind in the store.
func (w fixture) live() (known facts) {
	ctx, co := w.Context(), w.company
	s := agenttest.Open(w, w.user, co, nil)
	agenttest.SignIn(w, s)
	known.SessionID, known.SID = s.ID(), s.SID()
	agenttest.Get(w, s, co.APIURL("/orders"))
	known.Signers = signers(co.RequestsTo(http.MethodGet, "/v1/orders")[0])

	buy := func(note string) string {
		_, _, err := agenttest.Do(ctx, s, http.MethodPost, co.APIURL("/purchases"), `{"sku":"kettle-steel", "note":"`+note+`"}`)
		return w.waiting(err).ID
	}
	known.Performed = must(w.user.Approve(ctx, buy("performed"), &poppy.ApproveOptions{InputType: "tap"})).Approval.ID
	check(w, w.user.Deny(ctx, buy("denied")))
	co.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true, Times: poppytest.Always})
	if _, err := w.user.Approve(ctx, buy("in doubt"), nil); err == nil {
		w.Fatal("the answer was not lost")
	}
	co.ClearFaults()
	buy("pending")

	server := must(mcpclient.Connect(ctx, s, nil))
	_, err := mcpclient.Call[poppytest.Order](ctx, server, "purchase", map[string]string{"sku": "kettle-copper"})
	w.waiting(err)
	check(w, server.Close())
	_, _, err = must(conversation.New(s, nil)).Ask(ctx, conversation.FromAgent("Please cancel order 1001."))
	w.waiting(err)
	site := web.New(s, nil)
	product := must(site.Fetch(ctx, "https://shop.example/products/kettle-steel"))
	_, err = site.Submit(ctx, product.Forms[len(product.Forms)-1], web.Input{})
	w.waiting(err)
	set := tools.New(s, &tools.Options{Confirm: func(context.Context, *tools.Action) (bool, error) { return true, nil }})
	w.waiting(set.Call(ctx, "addToCart", json.RawMessage(`{"body":{"sku":"tea-green"}}`)).Err)
	check(w, set.Close())

	must(w.user.Permit(ctx, poppy.Permission{
		Instruction: "Tea under 20 EUR is fine", Company: co.Domain(), Action: "purchase", Check: "tea", Params: json.RawMessage(`{"max":2000}`),
		ExpiresAt: time.Now().Add(time.Hour), MaxCount: 3, MaxAmount: 5000, Currency: "EUR",
	}))
	work := agenttest.Open(w, w.user, co, &poppy.SessionOptions{Account: "work", Agent: "buyer"})
	known.OtherSessions = []string{work.ID(), agenttest.Open(w, w.user, co, &poppy.SessionOptions{Anonymous: true}).ID()}
	known.Link = must(w.user.SignInLink(ctx, must(work.RequestSignIn(ctx, signin.Request{Scopes: []string{"orders:read"}})).ID))

	known.Sides = map[string]string{}
	for name, side := range sides {
		known.Sides[name] = side.write(w.as(name))
	}

	known.Export = w.export()
	for _, secret := range co.Secrets() {
		if !strings.HasPrefix(secret, "eyJ") { // The JWTs were spent, not stored.
			known.Issued = append(known.Issued, secret)
		}
	}
	return known
}

func (w fixture) waiting(err error) *poppy.Approval {
	w.Helper()
	required, ok := errors.AsType[*poppy.ApprovalRequiredError](err)
	if !ok {
		w.Fatalf("want terms, got %v", err)
	}
	return required.Approval
}
