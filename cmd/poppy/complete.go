package main

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/hostconfig"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/shell"
	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/spf13/cobra"
)

// completionTimeout is how long a Tab may take.
const completionTimeout = 2 * time.Second

// A completer offers words for the argument after args. What fails is left out.
type completer func(ctx context.Context, user *poppy.User, args []string, offer func(word, about string))

// completing runs c on the stored state.
func (a *app) completing(c completer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (words []cobra.Completion, directive cobra.ShellCompDirective) {
		directive = cobra.ShellCompDirectiveNoFileComp
		if a.checkFlags(cmd.Flags()) != nil {
			return nil, directive
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		_ = a.withUser(ctx, func(user *poppy.User) error { // A Tab has no place for an error.
			c(ctx, user, args, func(word, about string) {
				// Some shells expand what they complete.
				if !strings.HasPrefix(word, typed) || !shell.Plain(strings.TrimSuffix(word, "=")) {
					return
				}
				if strings.HasSuffix(word, "=") {
					directive |= cobra.ShellCompDirectiveNoSpace
				}
				about, _, _ = strings.Cut(about, "\n")
				words = append(words, strings.TrimSpace(cobra.CompletionWithDesc(word, about)))
			})
			return nil
		})
		return words, directive
	}
}

func offerDomains(ctx context.Context, user *poppy.User, args []string, offer func(word, about string)) {
	if len(args) > 0 {
		return
	}
	allowed, _ := tools.AllowedCompanies(ctx, user)
	connections, _ := collect(user.Connections(ctx))
	for _, c := range connections {
		for _, domain := range c.Domains {
			offer(domain, c.CompanyName)
		}
		allowed = slices.DeleteFunc(allowed, func(domain string) bool { return slices.Contains(c.Domains, domain) })
	}
	for _, domain := range allowed {
		offer(domain, "")
	}
}

// usedSession returns nil for a Company that the user has never dealt with, which a Tab must not contact.
func usedSession(ctx context.Context, user *poppy.User, args []string) *poppy.Session {
	if len(args) == 0 {
		return nil
	}
	domain, _ := discovery.ParseDomain(args[0])
	connections, _ := collect(user.Connections(ctx))
	if !slices.ContainsFunc(connections, func(c *poppy.Connection) bool { return slices.Contains(c.Domains, domain) }) {
		return nil
	}
	s, _ := user.Open(ctx, domain, nil)
	return s
}

// offerCall offers a domain, then a tool, and then its arguments' names.
func offerCall(ctx context.Context, user *poppy.User, args []string, offer func(word, about string)) {
	offerDomains(ctx, user, args, offer)
	s := usedSession(ctx, user, args)
	if s == nil {
		return
	}
	set := tools.New(s, nil)
	defer func() { _ = set.Close() }()
	catalog, err := set.Catalog(ctx) // Unlike Find, it asks for no sign-in.
	switch {
	case err != nil:
	case len(args) == 1:
		for _, e := range catalog.Entries {
			offer(e.Name, e.Description)
		}
	default:
		if e, err := catalog.Find(args[1]); err == nil {
			offerNames("", e.InputSchema(), offer)
		}
	}
}

func offerNames(prefix string, schema json.RawMessage, offer func(word, about string)) {
	var s struct {
		Description string
		Properties  map[string]json.RawMessage
	}
	_ = json.Unmarshal(schema, &s) // A schema can be just true.
	if len(s.Properties) == 0 && prefix != "" {
		offer(strings.TrimSuffix(prefix, ".")+"=", s.Description)
	}
	for name, property := range s.Properties {
		offerNames(prefix+name+".", property, offer)
	}
}

func offerScopes(ctx context.Context, user *poppy.User, args []string, offer func(word, about string)) {
	if s := usedSession(ctx, user, args); s != nil {
		for _, scope := range listedScopes(s.Company()) {
			offer(scope, s.Company().Scopes[scope].Description)
		}
	}
}

func offerConversations(ctx context.Context, user *poppy.User, args []string, offer func(word, about string)) {
	all, _ := collect(conversation.List(ctx, user))
	for _, c := range all {
		if len(args) == 0 || strings.EqualFold(c.Company, args[0]) {
			offer(c.ID, shortTime(c.UpdatedAt))
		}
	}
}

func offerPermissions(ctx context.Context, user *poppy.User, args []string, offer func(word, about string)) {
	all, _ := collect(user.Permissions(ctx))
	for _, p := range all {
		if len(args) == 0 {
			offer(p.ID, p.Company+": "+p.Action)
		}
	}
}

func (a *app) completeApprovals(fits func(*poppy.Approval) bool) cobra.CompletionFunc {
	return a.completing(func(ctx context.Context, user *poppy.User, args []string, offer func(word, about string)) {
		all, _ := collect(user.Approvals(ctx))
		for _, p := range all {
			if len(args) == 0 && fits(p) {
				offer(p.ID, p.Company+": "+whatOf(p))
			}
		}
	})
}

func completeHosts(*cobra.Command, []string, string) (words []cobra.Completion, _ cobra.ShellCompDirective) {
	hosts, _ := hostconfig.Hosts() // Without a home folder there are none.
	for _, h := range hosts {
		words = append(words, cobra.CompletionWithDesc(h.Name, h.Title))
	}
	return words, cobra.ShellCompDirectiveNoFileComp
}
