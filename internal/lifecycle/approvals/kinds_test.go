package approvals

import (
	"net/http"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/operations"
)

func TestMayAlwaysAllow_Names(t *testing.T) {
	for _, name := range strings.Fields("addToCart cancelOrder book_table set-address update_cart createBooking addPostalAddress likePost") {
		if !MayAlwaysAllow(name, "") {
			t.Errorf("%s is refused", name)
		}
	}
	for _, name := range strings.Fields(`ExecuteWixAPI run_python eval execSQL SQLQuery shell runScript code_interpreter graphql batch
		pay payInvoice purchase buy_now chargeCard placeOrder orders.create order_pizza checkout confirm-checkout submitCart transfer donate`) {
		if MayAlwaysAllow(name, "") {
			t.Errorf("%s is allowed", name)
		}
	}
}

func TestMayAlwaysAllow_Schemas(t *testing.T) {
	for properties, want := range map[string]bool{
		`"postal_code":{},"couponCode":{"description":"A discount code"}`: true,
		`"code":{}`:       false,
		`"userScript":{}`: false,
		`"steps":{"items":{"properties":{"command":{}}}}`:     false,
		`"input":{"description":"A JavaScript function"}`:     false,
		`"input":{"contentMediaType":"application/x-python"}`: false,
		`"url":{},"method":{}`:                                false,
		`"paymentMethodId":{}`:                                false,
		`"card_number":{}`:                                    false,
	} {
		if got := MayAlwaysAllow("doIt", "", []byte(`{"properties":{`+properties+`}}`)); got != want {
			t.Errorf("%s: %v", properties, got)
		}
	}
	if MayAlwaysAllow("doIt", "Runs the given code in a container.") {
		t.Error("the description is ignored")
	}
}

func TestRequestKind(t *testing.T) {
	for _, c := range []struct{ target, contentType, body, want string }{
		{"/v1/orders/1/cancel?notify=1", "application/json", `{"reason":"late"}`, "POST https://a.example/v1/orders/1/cancel"},
		{"/v1/orders", "", "", ""},
		{"/v1/checkout-sessions/1/complete", "", "", ""},
		{"/v1/%70ayments", "", "", ""},
		{"/v1/notes?_method=DELETE", "", "", ""},
		{"/v1", "application/json", `{"query":"mutation{pay}"}`, ""},
		{"/v1", "text/plain", `[{"jsonrpc":"2.0"}]`, ""},
		{"/v1", "application/x-www-form-urlencoded", "a=1&script=2", ""},
		{"/v1", "application/sql", "drop table a", ""},
	} {
		r := &operations.Request{Method: http.MethodPost, URL: "https://a.example" + c.target, Header: http.Header{"Content-Type": {c.contentType}}, Body: []byte(c.body)}
		if got := RequestKind(r); got != c.want {
			t.Errorf("%s %s: got %q", c.target, c.body, got)
		}
	}
}
