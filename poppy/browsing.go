package poppy

import (
	"context"
	"net/url"

	"github.com/poppygo/poppy-go/operations"
)

func (h sessionHook) Review(ctx context.Context) {
	if _, err := h.core.Recheck(ctx, h.core.Reviewed(ctx), operations.Extension()); err != nil {
		h.agent.logger.WarnContext(ctx, "a Session could not be reviewed", "company", h.Company().Domain, "error", err)
	}
}

func (h sessionHook) Consequential(ctx context.Context, method string, u *url.URL) bool {
	return h.core.View().Consequential(ctx, method, u)
}
