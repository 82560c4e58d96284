package activity

import "context"

type toolKey struct{}

// WithTool has the exchanges under ctx name a tool.
func WithTool(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, toolKey{}, name)
}

// Tool returns the name from [WithTool], or "".
func Tool(ctx context.Context) string {
	name, _ := ctx.Value(toolKey{}).(string)
	return name
}
