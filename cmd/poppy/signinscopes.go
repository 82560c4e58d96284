package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/web"
)

// listedScopes are those that give some access, in order.
func listedScopes(c *discovery.Company) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.Scopes)), func(scope string) bool { return scope == offlineAccess })
}

// needScopes lists what to choose from, where no one can be asked.
func (a *app) needScopes(ctx context.Context, domain string) error {
	return a.withNobody(ctx, func(agent *poppy.Agent) error {
		f := usagef("off a terminal, signin needs at least one --scope")
		c, err := agent.Discover(ctx, domain)
		if err != nil {
			return usagef("%w; `%s` lists them", f, a.suggest("discover", domain))
		}
		return withOffered(f, c)
	})
}

// withOffered adds the Company's scopes to f.
func withOffered(f *failure, c *discovery.Company) *failure {
	var list strings.Builder
	scopes := []object{}
	for _, scope := range listedScopes(c) {
		fmt.Fprintf(&list, "%s  %s\n", scope, strings.Join(strings.Fields(c.Scopes[scope].Description), " "))
		scopes = append(scopes, object{"name": scope, "description": c.Scopes[scope].Description})
	}
	if len(scopes) > 0 {
		f.shown = c.Domain + " offers:\n" + string(console.Indent(list.String()))
	}
	return f.with(object{"offered": scopes})
}

// chooseScopes offers the Company's scopes in its own words. Enter takes all that
// waiting calls need, so that one sign-in serves them all.
func (a *app) chooseScopes(ctx context.Context, s *poppy.Session) ([]string, error) {
	c := s.Company()
	account, err := s.Account(ctx)
	if err != nil {
		return nil, err
	}
	waiting, err := collect(s.User().SignIns(ctx))
	if err := a.unlessDamaged(err); err != nil {
		return nil, err
	}
	var needed []string
	for _, r := range waiting {
		if r.Company == c.Domain {
			needed = append(needed, r.Scopes...)
		}
	}
	scopes := slices.Compact(slices.Sorted(slices.Values(append(listedScopes(c), needed...))))
	if len(scopes) == 0 {
		typed, err := a.askText(ctx, c.Domain+" lists no scopes. Type those that its documentation names", "")
		return strings.Fields(typed), err
	}
	var options []console.Option
	for _, scope := range scopes {
		option := console.Option{Name: scope, Description: c.Scopes[scope].Description}
		if slices.Contains(needed, scope) {
			option.Description = "(needed) " + option.Description
		} else if slices.Contains(account.Scopes, scope) {
			option.Description = "(held) " + option.Description
		}
		options = append(options, option)
	}
	question := "Numbers, such as 1 2, for all that your errand needs:"
	if len(needed) > 0 {
		question = "Enter for those needed, or numbers for more:"
	}
	a.console.Notef("What may this agent do in your account at %s?\n", boldCompany(c.Name, c.Domain))
	chosen, err := a.console.ChooseSeveral(ctx, question, options)
	for _, i := range chosen {
		needed = append(needed, scopes[i])
	}
	if err == nil && len(needed) == 0 {
		err = usagef("no scope was chosen, so there was no sign-in")
	}
	return slices.Compact(slices.Sorted(slices.Values(needed))), err
}

// relatedScopes returns those that the rest of an errand is likely to need: the ones
// about the same thing, as orders:write is beside orders:read.
func relatedScopes(c *discovery.Company, needed, held []string) []string {
	subject := func(scope string) string { return scope[:max(strings.LastIndexAny(scope, ":."), 0)] }
	return slices.DeleteFunc(listedScopes(c), func(scope string) bool {
		about := subject(scope)
		return about == "" || scope == web.ScopeSignIn || slices.Contains(needed, scope) || slices.Contains(held, scope) ||
			!slices.ContainsFunc(needed, func(other string) bool { return subject(other) == about })
	})
}

// askToSignIn asks whether to sign in for the needed scopes, or for the related ones too.
func (a *app) askToSignIn(ctx context.Context, c *discovery.Company, needed, held []string) (scopes []string, agreed bool, err error) {
	list := func(scopes []string) {
		for _, scope := range scopes {
			a.console.Notef("  %s  %s\n", scope, console.Faint(c.Scopes[scope].Description))
		}
	}
	a.console.Notef("%s needs your account:\n", boldCompany(c.Name, c.Domain))
	list(needed)
	related := relatedScopes(c, needed, held)
	if len(related) == 0 {
		answer, err := a.console.Ask(ctx, "Sign in now? [y/N]")
		return needed, answer == console.Yes, err
	}
	a.console.Notef("If your errand goes further, \"all\" saves a second sign-in by adding:\n")
	list(related)
	answer, err := a.console.AskOrAll(ctx, "Sign in now? [y]es, [a]ll, or [N]o:")
	if answer == console.All {
		return slices.Concat(needed, related), true, err
	}
	return needed, answer == console.Yes, err
}
