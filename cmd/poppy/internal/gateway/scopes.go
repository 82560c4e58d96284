package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/shell"
	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxChoices is the most scopes that a form offers.
const maxChoices = 20

// signInWithoutScopes meets a service that wants the account and names no scope.
// A sign-in has to name some, and should name only what is needed (§4.7). So it
// asks for those that change nothing, and leaves any others to the person.
func (c *call) signInWithoutScopes(ctx context.Context, r *tools.Result) step {
	s, err := c.openToSignIn(ctx, r.SignIn)
	if err != nil {
		return c.signInElsewhere(r, r.SignIn, signInFailed)
	}
	account, err := s.Account(ctx)
	if err != nil {
		return c.signInElsewhere(r, r.SignIn, signInFailed)
	}
	least, unheld := mcpserver.ScopesToOffer(s.Company(), account.Scopes)
	switch {
	case len(least) > 0:
		return c.signInFor(ctx, r, least)
	case !c.forms || len(unheld) == 0 || len(unheld) > maxChoices:
		return c.signInElsewhere(r, r.SignIn, "The user has to choose what access to give. ")
	}
	return step{question: scopeForm(s.Company(), unheld), then: func(ctx context.Context, answer *mcp.ElicitResult) step {
		var chosen []string
		for i, scope := range unheld {
			if yes, _ := readYesOrNo(answer, scopeField(i)); yes {
				chosen = append(chosen, scope)
			}
		}
		switch {
		case len(chosen) > 0:
			return c.signInFor(ctx, r, chosen)
		case action(answer) == declined:
			return c.refusedSignIn(ctx, r)
		}
		return c.signInElsewhere(r, r.SignIn, unanswered)
	}}
}

// scopeField is short enough for any host, and sorts in the order of the list.
func scopeField(i int) string { return fmt.Sprintf("scope%02d", i+1) }

// scopeForm has a box for each scope. A Company's words are only in the message,
// where they can be set off.
func scopeForm(company *discovery.Company, scopes []string) *mcp.ElicitParams {
	lines := []string{"Company: " + poppy.PlainCompany(company.Name, company.Domain)}
	boxes := map[string]any{}
	for i, scope := range scopes {
		title := "Access " + strconv.Itoa(i+1)
		description := strings.Join(strings.Fields(company.Scopes[scope].Description), " ")
		lines = append(lines, fmt.Sprintf("%s: %.100s  %.200s", title, scope, description))
		if shell.Plain(scope) {
			title += ": " + scope
		}
		boxes[scopeField(i)] = map[string]string{"type": "boolean", "title": title}
	}
	schema, _ := json.Marshal(map[string]any{"type": "object", "properties": boxes}) // Strings always marshal.
	message := "Your assistant needs you to sign in at " + company.Domain + ", which does not say what access that takes. Tick only what your task needs.\n\n" +
		literal(strings.Join(lines, "\n"))
	return &mcp.ElicitParams{Mode: "form", Message: message, RequestedSchema: json.RawMessage(schema)}
}
