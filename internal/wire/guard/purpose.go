package guard

import (
	"context"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
)

// Purpose says what a request is for. It never holds a secret.
type Purpose struct {
	// Name is a few lower-case words, such as "sign-in" or "refresh".
	Name string
	// Section is where the specification describes the request, such as "§4.2".
	Section string
}

type purposeKey struct{}

// WithPurpose returns a context whose requests are for purpose.
func WithPurpose(ctx context.Context, purpose Purpose) context.Context {
	return context.WithValue(appcode.Share(ctx), purposeKey{}, purpose)
}

// PurposeOf returns the innermost purpose given to [WithPurpose], or the zero Purpose.
func PurposeOf(ctx context.Context) Purpose {
	purpose, _ := ctx.Value(purposeKey{}).(Purpose)
	return purpose
}
