package ucp

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
)

func (x *exchange) overREST(ctx context.Context) ([]byte, error) {
	u := *x.service.url
	u.RawPath = strings.TrimSuffix(u.EscapedPath(), "/") + strings.Replace(x.path, "{id}", url.PathEscape(x.id), 1)
	var err error
	if u.Path, err = url.PathUnescape(u.RawPath); err != nil {
		return nil, outcome.NotPerformed(err)
	}
	body := x.payload
	if cart, ok := body.(object); ok && x.operation == opUpdateCart && x.agreement.cartIDInBody {
		cart = maps.Clone(cart)
		cart["id"], body = x.id, cart
	}

	resp, err := x.request(ctx, x.method, &u, body, http.Header{"Accept": {"application/json"}})
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	data, err := bounded.Body(resp, x.client.session.Limits().ResponseBytes, "the answer")
	switch {
	case resp.StatusCode/100 != 2:
		return nil, x.mark(x.client.readFailure(ctx, x.call, resp.StatusCode, data))
	case err != nil:
		return nil, x.broken(err)
	}
	return data, nil
}
