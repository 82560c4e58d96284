// Package purpose lets the layer that makes a request tell the layer that
// sends it what the request is for.
package purpose

import "context"

// Info says what a request is for. It never holds a secret.
type Info struct {
	// Name is a few lower-case words, such as "sign-in" or "refresh".
	Name string
	// Section is where the specification describes the request, such as "§4.2".
	Section string
}

type key struct{}

// With returns a context whose requests are for info.
func With(ctx context.Context, info Info) context.Context {
	return context.WithValue(ctx, key{}, info)
}

// From returns the innermost purpose given to [With], or the zero Info.
func From(ctx context.Context) Info {
	info, _ := ctx.Value(key{}).(Info)
	return info
}
