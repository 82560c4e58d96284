package poppytest

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"strings"
)

// What a store on a large platform does its own way. See UCPOptions.Hosted.

const (
	ucpUnknownTool     = "Tool not found: "
	ucpUnauthenticated = "AuthenticationFailed"
)

// ucpOrigin is where the store's endpoints and older profiles are.
func (o *Options) ucpOrigin() string {
	if !o.UCP.Hosted {
		return o.origin()
	}
	return "https://" + strings.ReplaceAll(hostname(o.Domain), ".", "-") + ".platform.example"
}

// ucpPaymentPages is what each continue_url starts with.
func (o *Options) ucpPaymentPages() string {
	if o.UCP.Hosted {
		return o.ucpOrigin() + "/cart/c/"
	}
	return o.origin() + "/ucp/continue/"
}

// name gives a new basket its ID and its link. A hosted checkout shares its
// cart's token, and has keys of its own.
func (b *ucpBasket) name(q *ucpCall) {
	if !q.opts.UCP.Hosted {
		// Like a hosted store's, an ID is unfit for a path until it is escaped.
		b.id = fmt.Sprintf("gid://shop/%s/%s?key=1", q.op.argument, q.co.newID("b"))
		b.link = q.opts.ucpPaymentPages() + digest(b.id)
		return
	}
	key := strings.ToLower(rand.Text())
	b.id = fmt.Sprintf("gid://shop/Cart/%s?key=%s", b.token, key)
	if b.capability == ucpCheckout {
		b.id = strings.Replace(b.id, "Cart", "Checkout", 1)
		key = rand.Text() + rand.Text() + "%3D%3D"
	}
	b.link = q.opts.ucpPaymentPages() + b.token + "?key=" + key
}

// partID names a line or a parcel. A hosted store's IDs hold the basket's token.
func (b *ucpBasket) partID(plain, hosted string, n int) string {
	if b.token == "" {
		return fmt.Sprintf("%s_%d", plain, n)
	}
	return fmt.Sprintf("gid://shop/%s/%d?cart=%s", hosted, n, b.token)
}

// escalate explains why a hosted checkout needs the User. What is missing is
// reported too, though no update would let an agent finish.
func (b *ucpBasket) escalate(answer ucpObject) {
	appendTo(answer, "messages", ucpError("extension_interaction_required", "requires_buyer_input", "", "Pay on the store's own page."))
	if b.destination() == nil {
		appendTo(answer, "messages", ucpError("delivery_address_required", "recoverable", "", "The order has no address yet."))
		appendTo(answer, "messages", ucpError("delivery_no_delivery_available", "recoverable", "", "These items cannot be sent to your address."))
	}
}

// refuseInWords gives a reason as text alone, and reports whether it did. A
// refusal about the Session or the profile keeps UCP's form.
func refuseInWords(x *exchange, f *refusal) bool {
	switch {
	case f.code == ucpUnauthenticated:
		x.writeUCPMessage(f.status, "error", ucpObject{"code": -32000, "message": f.code, "data": f.description})
	case strings.HasPrefix(f.description, ucpUnknownTool):
		x.writeUCPMessage(http.StatusOK, "error", ucpObject{"code": -32602, "message": "Invalid params", "data": f.description})
	case f.code == "invalid_request":
		text := ucpObject{"type": "text", "text": "Invalid arguments: " + f.description}
		x.writeUCPMessage(http.StatusOK, "result", ucpObject{"isError": true, "content": []any{text}})
	default:
		return false
	}
	return true
}
