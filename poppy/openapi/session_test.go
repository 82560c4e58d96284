package openapi_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/openapi"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

func open(t *testing.T, company *poppytest.Company, limits poppy.Limits) *poppy.Session {
	return must(newAgent(company, limits).User("alice").Open(t.Context(), company.Domain(), nil))
}

func TestADescriptionIsReadOnceForAllUsers(t *testing.T) {
	company := poppytest.Start(t, nil)
	agent := newAgent(company, poppy.Limits{})
	seen := make([]*openapi.Operation, 10)
	var users sync.WaitGroup
	for i := range seen {
		users.Go(func() {
			s := must(agent.User(fmt.Sprint("user", i)).Open(t.Context(), company.Domain(), nil))
			api := must(openapi.Connect(t.Context(), s, nil))
			seen[i] = must(api.Operation("getCart"))
			seen[i].InputSchema()
			must(api.Call(t.Context(), "getCart", nil, nil))
		})
	}
	users.Wait()
	if fetches := len(company.RequestsTo(http.MethodGet, "/v1/openapi.json")); fetches != 1 || len(slices.Compact(seen)) != 1 {
		t.Errorf("%d fetches, and the operations are %v", fetches, seen)
	}
}

func TestOnlyListedDescriptionsAreLoaded(t *testing.T) {
	company := poppytest.Start(t, nil)
	s := open(t, company, poppy.Limits{})
	must(openapi.Connect(t.Context(), s, &openapi.Options{URL: company.DescriptionURL()}))
	if _, err := openapi.Connect(t.Context(), s, &openapi.Options{URL: company.APIURL("/other.json")}); !errors.Is(err, openapi.ErrNotOffered) {
		t.Errorf("an unlisted URL: %v", err)
	}
	s = open(t, poppytest.Start(t, &poppytest.Options{NoAPI: true}), poppy.Limits{})
	if _, err := openapi.Connect(t.Context(), s, nil); !errors.Is(err, openapi.ErrNotOffered) {
		t.Errorf("no API: %v", err)
	}
}

func TestSignInAndApprovalComeBackAsTheSessionsErrors(t *testing.T) {
	ctx, company := t.Context(), poppytest.Start(t, nil)
	s := open(t, company, poppy.Limits{})
	api := must(openapi.Connect(ctx, s, nil))

	_, err := api.Call(ctx, "listOrders", nil, nil)
	if _, ok := errors.AsType[*poppy.SignInRequiredError](err); !ok {
		t.Fatalf("signed out: %v", err)
	}
	scopes := slices.Concat(must(api.Operation("listOrders")).Scopes, must(api.Operation("cancelOrder")).Scopes)
	if err := s.SignIn(ctx, signin.Direct{Open: company.Consent}, signin.Request{Scopes: scopes}); err != nil {
		t.Fatal(err)
	}
	orders := must(openapi.Call[struct{ Orders []poppytest.Order }](ctx, api, "listOrders", nil, nil)).Orders
	id := orders[slices.IndexFunc(orders, func(o poppytest.Order) bool { return o.Status == "open" })].ID

	_, err = api.Do(must(api.NewRequest(ctx, "cancelOrder", map[string]any{"order_id": id}, nil)))
	if _, ok := errors.AsType[*poppy.ApprovalRequiredError](err); !ok || company.TimesPerformed("cancelOrder") != 0 {
		t.Errorf("unapproved: %v", err)
	}
	_, err = api.Call(ctx, "getOrder", map[string]any{"order_id": "missing"}, nil)
	if refusal, ok := errors.AsType[*poppy.StatusError](err); !ok || refusal.Status != http.StatusNotFound {
		t.Errorf("a missing order: %v", err)
	}
}

func TestBadArgumentsSendNothing(t *testing.T) {
	company := poppytest.Start(t, nil)
	api := must(openapi.Connect(t.Context(), open(t, company, poppy.Limits{}), nil))
	before := len(company.Requests())
	for _, name := range []string{"cancelOrder", "missing"} {
		if _, err := api.Call(t.Context(), name, map[string]any{"order_id": ".."}, nil); !errors.Is(err, operations.ErrNotPerformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if sent := company.Requests()[before:]; len(sent) > 0 {
		t.Errorf("sent %v", sent)
	}
}

func TestEveryKindOfArgumentReachesTheCompany(t *testing.T) {
	var described map[string]any
	if err := json.Unmarshal([]byte(`{
		"parameters": [{"name": "tag", "in": "query"}, {"name": "X-Shelf", "in": "header"}, {"name": "store", "in": "cookie"}],
		"requestBody": {"content": {"multipart/form-data": {"schema": {"properties": {"photo": {"type": "string", "format": "binary"}}}}}}
	}`), &described); err != nil {
		t.Fatal(err)
	}
	company := poppytest.Start(t, nil)
	company.HandleAPI(poppytest.Route{
		Method: http.MethodPost, Path: "/reviews/{id}", Scopes: []string{"orders:read"}, OpenAPI: described,
		Handler: func(w http.ResponseWriter, r *http.Request) {
			photo, header, err := r.FormFile("photo")
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
			fmt.Fprintln(w, r.PathValue("id"), r.URL.Query()["tag"], r.Header.Get("X-Shelf"), r.Cookies(), header.Filename, string(must(io.ReadAll(photo))))
		},
	})
	s := open(t, company, poppy.Limits{})
	if err := s.SignIn(t.Context(), signin.Direct{Open: company.Consent}, signin.Request{Scopes: []string{"orders:read"}}); err != nil {
		t.Fatal(err)
	}
	args := json.RawMessage(`{"id": "gid://shop/1 é", "tag": ["a&b", 2], "X-Shelf": "top", "store": "eu", "body": {"photo": "k.jpg"}}`)
	resp, err := must(openapi.Connect(t.Context(), s, nil)).Call(t.Context(), "post_reviews_id", args, &openapi.CallOptions{
		Files: []openapi.File{{Name: "k.jpg", Data: []byte("JPEG")}},
	})
	if want := "gid://shop/1 é [a&b 2] top [store=eu] k.jpg JPEG\n"; err != nil || string(resp.Body) != want {
		t.Errorf("got %+v, %v", resp, err)
	}
}

func TestTheAgentsLimitsApply(t *testing.T) {
	company := poppytest.Start(t, nil)
	if _, err := openapi.Connect(t.Context(), open(t, company, poppy.Limits{DescriptionBytes: 100}), nil); !errors.Is(err, poppy.ErrTooLarge) {
		t.Errorf("the description: %v", err)
	}
	company = poppytest.Start(t, nil)
	api := must(openapi.Connect(t.Context(), open(t, company, poppy.Limits{ResponseBytes: 10}), nil))
	_, err := api.Call(t.Context(), "searchProducts", nil, nil)
	if _, ok := errors.AsType[*openapi.ResultError](err); !ok || !errors.Is(err, poppy.ErrTooLarge) {
		t.Errorf("the response: %v", err)
	}
}

func TestAConsequentialGETIsSentAsAWrite(t *testing.T) {
	company := poppytest.Start(t, nil)
	company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "/v1/openapi.json", Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "openapi: 3.1.0\nservers: [{url: /v1}]\npaths: {/cart: {get: {operationId: redeem, x-openai-isConsequential: true}}}")
	})}, poppytest.Fault{Kind: poppytest.LoseAnswer, Path: "/v1/cart"})
	api := must(openapi.Connect(t.Context(), open(t, company, poppy.Limits{}), nil))
	_, err := api.Do(must(api.NewRequest(t.Context(), "redeem", nil, nil)))
	if sent := len(company.RequestsTo(http.MethodGet, "/v1/cart")); !errors.Is(err, operations.ErrOutcomeUnknown) || sent != 1 {
		t.Errorf("got %v, after %d requests", err, sent)
	}
}
