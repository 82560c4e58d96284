package poppy

import (
	"context"
	"net/url"
)

// Review looks at the Company again if that is due. Each request of the Session
// does so by itself, but a browser's do not.
func (in inside) Review(ctx context.Context) { in.core.Reviewed(ctx) }

// Consequential reports whether one of the Company's API descriptions marks a request so.
func (in inside) Consequential(ctx context.Context, method string, u *url.URL) bool {
	return in.core.View().Consequential(ctx, method, u)
}
