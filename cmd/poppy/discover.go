package main

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/signin"
	"github.com/spf13/cobra"
)

func (a *app) discoverCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "discover DOMAIN",
		Short:   "Show what a Company offers",
		Long:    "discover reads a Company's public documents. It needs no init, and identifies no one.",
		Example: "  poppy discover shop.example\n  poppy discover https://shop.example/cart --json",
		Args:    takes("DOMAIN"), ValidArgsFunction: a.completing(offerDomains),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withNobody(cmd.Context(), func(agent *poppy.Agent) error {
				stop := a.console.Spin("Finding " + args[0])
				company, err := agent.Discover(cmd.Context(), args[0])
				stop()
				if err != nil {
					return err
				}
				o := a.offerOf(company)
				a.printOffer(o)
				a.console.Emit(o)
				return nil
			})
		},
	}
}

// An offer is what discover reports.
type offer struct {
	Domain      string           `json:"domain"`
	Identifier  string           `json:"identifier"`
	Version     string           `json:"version"`
	Name        string           `json:"name"`
	SignIn      []signin.Kind    `json:"sign_in"`
	Scopes      []offeredScope   `json:"scopes"`
	Channels    []offeredChannel `json:"channels"`
	WebsiteOnly bool             `json:"website_only"`
	Extensions  []string         `json:"extensions"`
	Document    json.RawMessage  `json:"document"`
}

type offeredScope struct {
	Name        string            `json:"name"`
	Description string            `json:"description,omitempty"`
	Changes     discovery.Changes `json:"changes,omitempty"`
}

type offeredChannel struct {
	// Kind is "api", "agent", "tasks" or "web", and Type the Company's name for an API's or agent's protocol.
	Kind        string `json:"kind"`
	Type        string `json:"type,omitempty"`
	URL         string `json:"url"`
	Description string `json:"description,omitempty"`
}

func (a *app) offerOf(c *discovery.Company) offer {
	o := offer{
		Domain: c.Domain, Identifier: c.Identifier, Version: c.Version, Name: c.Name, Document: c.Document, WebsiteOnly: c.WebsiteOnly(),
		SignIn: []signin.Kind{}, Scopes: []offeredScope{}, Channels: channelsOf(c), Extensions: []string{},
	}
	for _, name := range slices.Sorted(maps.Keys(c.Scopes)) {
		scope := offeredScope{Name: name, Description: c.Scopes[name].Description}
		if hints := c.Scopes[name].Hints; hints != nil {
			scope.Changes = hints.Changes
		}
		o.Scopes = append(o.Scopes, scope)
	}
	// A flow may be offered for some scopes only.
	probes := append(slices.Collect(maps.Keys(c.Scopes)), "any")
	for _, kind := range flowKinds {
		flow := (&signInPrompts{app: a, company: c}).flow(kind)
		if slices.ContainsFunc(probes, func(scope string) bool {
			_, err := signin.Rank(c, signin.Request{Scopes: []string{scope}}, flow)
			return err == nil
		}) {
			o.SignIn = append(o.SignIn, kind)
		}
	}
	for _, e := range c.Extensions {
		o.Extensions = append(o.Extensions, e.Name+"/"+cmp.Or(e.ListedVersion, e.Version))
	}
	return o
}

func channelsOf(c *discovery.Company) []offeredChannel {
	channels := []offeredChannel{}
	for _, api := range c.APIs {
		channels = append(channels, offeredChannel{"api", api.Type, api.URL, api.Description})
	}
	for _, p := range c.Protocols {
		channels = append(channels, offeredChannel{"agent", p.Type, p.Endpoint, p.Description})
	}
	if c.TasksEndpoint != "" {
		channels = append(channels, offeredChannel{Kind: "tasks", URL: c.TasksEndpoint})
	}
	if c.Web != nil && !c.Web.Disabled {
		channels = append(channels, offeredChannel{Kind: "web", URL: "https://" + c.Domain + "/"})
	}
	return channels
}

func (a *app) printOffer(o offer) {
	a.console.Printf("%s\n\n", boldCompany(o.Name, o.Domain))
	a.console.Table([]console.Row{
		{"Version", o.Version}, {"Identifier", o.Identifier}, {"Sign-in", listOrNone(o.SignIn)}, {"Extensions", listOrNone(o.Extensions)},
	})
	var channels, scopes []console.Row
	for _, c := range o.Channels {
		channels = append(channels, console.Row{strings.TrimSpace(c.Kind + " " + c.Type), c.URL, console.Prose(c.Description)})
	}
	for _, s := range o.Scopes {
		scopes = append(scopes, console.Row{s.Name, s.Changes, console.Prose(s.Description)})
	}
	if o.WebsiteOnly {
		a.console.Printf("\nIt offers only a website.\n")
	}
	a.section(channels, "CHANNEL", "URL", "DESCRIPTION")
	a.section(scopes, "SCOPE", "CHANGES", "DESCRIPTION")
}

// section prints a further table, unless it is empty.
func (a *app) section(rows []console.Row, headings ...string) {
	if len(rows) > 0 {
		a.console.Printf("\n")
		a.console.Table(rows, headings...)
	}
}

func listOrNone[S ~string](items []S) string {
	if len(items) == 0 {
		return "none"
	}
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = string(item)
	}
	return strings.Join(texts, ", ")
}
