package ucp

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

func FuzzProfile(f *testing.F) {
	f.Add([]byte(`{"ucp":{"version":"2026-08-25","services":{"dev.ucp.shopping":[{"version":"2026-08-25","transport":"mcp","endpoint":"https://shop.example/mcp"}]},
		"capabilities":{"dev.ucp.shopping.discount":[{"version":"2026-08-25","schema":"https://ucp.dev/d.json","extends":"dev.ucp.shopping.cart"}]}}}`))
	f.Add([]byte(`{"ucp":{"version":"2026-08-25","capabilities":{"a":[{"extends":null},null]}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		theirs, err := parseProfile(data)
		if err != nil {
			return
		}
		a, err := new(platform).negotiate(theirs, editions[0])
		if err != nil {
			return
		}
		for c := range a.active {
			if c != CapabilityIdentity && a.services[serviceOf(c)].url.Scheme != "https" {
				t.Errorf("%s is active without an HTTPS service", c)
			}
		}
	})
}

func FuzzCheckout(f *testing.F) {
	f.Add([]byte(`{"id":"c","line_items":[{"item":{"id":"v","x":1,"quantity_unit":{"scale":-2}},"quantity":2}],"totals":[{"type":"total","amount":-5}],
		"messages":[{"type":"warning","path":"$.line_items[7]","content":"\u001b"}],"fulfillment":{"methods":[{"destinations":[{},{"id":"address_1"}]}]},"policies":[{"description":"d"}]}`))
	f.Add([]byte(`{"payment":{"instruments":[{"credential":{"token":"t"}}]},"buyer":null}`))
	f.Add([]byte(`{"buyer":{"consent":{"a":true,"b":{"granted":true,"links":[]},"c":{"source":"platform","segments":{"d":{"description":"\u001b"}}}}},
		"policies":[{"description":{"html":"<p>a&#27;<script>b"}}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var checkout, again Checkout
		if strictjson.Unmarshal(data, &checkout) != nil {
			return
		}
		if text := checkout.Text(); text != plaintext.Block(text) {
			t.Errorf("unsafe text: %q", text)
		}
		encoded, err := json.Marshal(checkout)
		if err != nil {
			return // a year past 9999
		}
		if err := json.Unmarshal(encoded, &again); err != nil || !bytes.Equal(checkout.fingerprint(), again.fingerprint()) {
			t.Errorf("%s did not survive being stored: %v", encoded, err)
		}
		if checkout.Fulfillment != nil {
			checkout.Fulfillment.filledIn(checkout.LineItems)
		}
	})
}

func FuzzEventStream(f *testing.F) {
	f.Add("data: {\"id\":2,\"result\":{}}\n\ndata: {\"id\":1,\ndata: \"result\":{}}\n\n")
	f.Fuzz(func(t *testing.T, stream string) {
		data, err := answerInStream(strings.NewReader(stream), 1, 1<<10)
		var message map[string]json.RawMessage
		if err != nil {
			return
		}
		if err := strictjson.Unmarshal(data, &message); err != nil || message["error"] == nil && strings.Trim(string(message["id"]), `"`) != "1" {
			t.Errorf("%s was taken for the answer: %v", data, err)
		}
	})
}

func FuzzNoCredentialIsLeftInAnAnswer(f *testing.F) {
	const token = "tok_4f9a1c77e2b04d6f"
	f.Add([]byte(`{"messages":[{"content":"\u0074ok_4f9a1c77e2b04d6f","code":"` + token + `"}],"x":[{"` + token + `":1}]}`))
	hidden := secretsOf(object{"credential": object{"token": token}}, nil)
	f.Fuzz(func(t *testing.T, data []byte) {
		if a, err := readAnswer(data, hidden); err == nil && bytes.Contains(a.data, []byte(`"`+token)) {
			t.Errorf("%s still has the credential", a.data)
		}
	})
}
