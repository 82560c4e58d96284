package channel

import (
	"context"
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/wire/redact"
)

// RemoveTokens takes the Session's tokens and JWTs out of texts that a Company wrote
// and that an error will quote (§10.2). If the tokens cannot be read, the texts go.
func RemoveTokens(ctx context.Context, s Session, texts ...*string) {
	tokens, err := s.Secrets(ctx)
	var echoes redact.Scrubber
	for _, token := range tokens {
		echoes.Add(token.Reveal())
	}
	for _, text := range texts {
		if *text = echoes.Text(*text); err != nil {
			*text = ""
		}
	}
}

// RemoveTokensFromJSON is [RemoveTokens] for a body, whose strings may have
// escapes. One with no token in it is returned as it is.
func RemoveTokensFromJSON(ctx context.Context, s Session, data []byte) []byte {
	text := string(data)
	if strings.Contains(text, `\`) {
		text = approvals.Canonical(data)
	}
	clean := text
	// A caller that has just left is still to learn what the Company answered.
	if RemoveTokens(context.WithoutCancel(ctx), s, &clean); clean == text {
		return data
	}
	return []byte(clean)
}
