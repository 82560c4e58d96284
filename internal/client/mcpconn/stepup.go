package mcpconn

import (
	"context"
	"encoding/json"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
)

// SecuritySchemes is the member of a tool's _meta that names its scopes, as OpenAI's Apps SDK defines it.
const SecuritySchemes = "securitySchemes"

// StepUp comes before a confirmation, which holds for one sign-in. It asks a signed-in User
// for the scopes that the call is known to need. MCP itself has no way to name them.
func (a *Analysis) StepUp(ctx context.Context) error {
	conn := a.listing.conn
	err := hook.Of(conn.session).StepUpAt(ctx, conn.config.URL, nil, func() []string {
		if scopes, declared := a.declaredScopes(); declared {
			return scopes
		}
		return a.twinScopes(ctx)
	})
	if err != nil {
		return outcome.NotPerformed(err)
	}
	return nil
}

// declaredScopes reads a tool's [SecuritySchemes]. A tool with several schemes can do without any one.
func (a *Analysis) declaredScopes() (scopes []string, declared bool) {
	tools := a.listing.tools[a.call.Name]
	if len(tools) != 1 {
		return nil, false
	}
	var schemes []struct{ Scopes []string }
	text, _ := json.Marshal(tools[0].Meta[SecuritySchemes]) // It came from JSON.
	if json.Unmarshal(text, &schemes) != nil || len(schemes) != 1 {
		return nil, len(schemes) > 1
	}
	return schemes[0].Scopes, true
}

// twinScopes returns those of the API operation that has the tool's name.
func (a *Analysis) twinScopes(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, time.Minute) // for all the descriptions together
	defer cancel()
	s := a.listing.conn.session
	for _, api := range s.Company().APIs {
		if api.Type != discovery.TypeOpenAPI {
			continue
		}
		description, err := hook.Of(s).Description(ctx, api.URL)
		if err != nil {
			continue // The server's challenge will name them.
		}
		if scopes := description.Routes.WriteScopes(a.call.Name); scopes != nil {
			return scopes
		}
	}
	return nil
}
