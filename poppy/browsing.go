package poppy

import (
	"context"
	"net/url"

	"github.com/poppygo/poppy-go/operations"
)

func (in inside) Review(ctx context.Context) {
	if _, err := in.core.Recheck(ctx, in.core.Reviewed(ctx), operations.Extension()); err != nil {
		in.agent.logger.WarnContext(ctx, "a Session could not be reviewed", "company", in.Company().Domain, "error", err)
	}
}

func (in inside) Consequential(ctx context.Context, method string, u *url.URL) bool {
	return in.core.View().Consequential(ctx, method, u)
}
