package poppy

import "context"

// Review looks at the Company again if that is due. Each request of the Session
// does so by itself, but a browser's do not.
func (in inside) Review(ctx context.Context) { in.core.Reviewed(ctx) }
