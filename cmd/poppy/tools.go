package main

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/spf13/cobra"
)

func (a *app) toolsCommand() *cobra.Command {
	var only string
	cmd := &cobra.Command{
		Use:   "tools DOMAIN",
		Short: "List what you can call at a Company",
		Long: `tools lists every OpenAPI operation and MCP tool, and those that cannot be used
with the reason. Names that start with poppy_ reach the Company's other channels.`,
		Example: "  poppy tools shop.example\n  poppy tools shop.example --show cancelOrder",
		Args:    takes("DOMAIN"), ValidArgsFunction: a.completing(offerDomains),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withSession(cmd.Context(), args[0], func(s *poppy.Session) error {
				set := tools.New(s, nil)
				defer a.closeTools(set)
				stop := a.console.Spin("Listing tools")
				catalog, err := set.Catalog(cmd.Context())
				stop()
				switch {
				case err != nil:
					return err
				case only != "":
					return a.printTool(catalog, only)
				}
				a.printCatalog(s.Company().Domain, catalog)
				return nil
			})
		},
	}
	cmd.Flags().StringVar(&only, "show", "", "show one `TOOL` in full, with the schema of its arguments")
	_ = cmd.RegisterFlagCompletionFunc("show", a.completing(offerCall)) // The flag exists.
	return cmd
}

func (a *app) closeTools(set *tools.Set) {
	if err := set.Close(); err != nil {
		a.warnf("%v", err)
	}
}

type listedTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"input_schema"`
	Channel     poppy.Channel   `json:"channel"`
	ReadOnly    bool            `json:"read_only"`
	Destructive bool            `json:"destructive"`
}

func listed(e *tools.Entry) listedTool {
	return listedTool{e.Name, e.Description, e.InputSchema(), e.Channel, e.Hints.ReadOnly, e.Hints.Destructive}
}

const noUndo = "* The Company does not say that it can be undone."

func effect(h tools.Hints) any {
	switch {
	case h.ReadOnly:
		return "reads"
	case h.Destructive:
		return console.Yellow("writes*")
	}
	return "writes"
}

func whySkipped(s tools.Skipped) string {
	if s.Err == nil {
		return s.Reason
	}
	return wording(s.Err)
}

func (a *app) printCatalog(domain string, catalog *tools.Catalog) {
	if a.console.JSON {
		all, skipped := []listedTool{}, []object{}
		for _, e := range catalog.Entries {
			all = append(all, listed(e))
		}
		for _, s := range catalog.Skipped {
			skipped = append(skipped, object{"name": s.Name, "channel": s.Channel, "reason": whySkipped(s)})
		}
		a.console.Emit(object{"tools": all, "skipped": skipped})
		return
	}
	var rows, skipped []console.Row
	twins := mcpTwins(catalog)
	for _, e := range catalog.Entries {
		channel := string(e.Channel)
		switch twin := twins[e.ID]; {
		case twin == e:
			continue
		case twin != nil && e.Channel == poppy.ChannelAPI:
			channel += ", mcp"
		}
		summary, _, _ := strings.Cut(e.Description, "\n")
		rows = append(rows, console.Row{e.Name, channel, effect(e.Hints), console.Prose(summary)})
	}
	for _, s := range catalog.Skipped {
		skipped = append(skipped, console.Row{s.Name, whySkipped(s)})
	}
	a.console.Table(rows, "TOOL", "CHANNEL", "EFFECT", "DESCRIPTION")
	if slices.ContainsFunc(catalog.Entries, func(e *tools.Entry) bool { return e.Hints.Destructive }) {
		a.console.Printf("%s\n", console.Faint(noUndo))
	}
	if len(twins) > 0 {
		a.console.Printf("%s\n", console.Faint("A tool on both channels is called by the API. For MCP, put mcp_ before its name."))
	}
	a.section(skipped, "SKIPPED", "REASON")
	a.console.Printf("\nFor a tool's arguments: `%s`\n", a.suggest("tools", domain, "--show", "TOOL"))
}

// mcpTwins returns, by ID, the MCP tools whose line would only repeat an operation's.
func mcpTwins(catalog *tools.Catalog) map[string]*tools.Entry {
	operations, twins := map[string]*tools.Entry{}, map[string]*tools.Entry{}
	for _, e := range catalog.Entries { // Operations come first.
		if e.Channel == poppy.ChannelAPI {
			operations["mcp_"+e.Name] = e
		} else if op := operations[e.Name]; op != nil && op.Description == e.Description && effect(op.Hints) == effect(e.Hints) {
			twins[op.ID] = e
		}
	}
	return twins
}

func (a *app) printTool(catalog *tools.Catalog, name string) error {
	e, err := catalog.Find(name)
	if err != nil {
		return err
	}
	a.console.Printf("%s (%s, %s)\n%s\n\nArguments:\n", console.Bold(e.Name), e.Channel, effect(e.Hints), console.Indent(e.Description))
	a.console.Value(e.InputSchema())
	if e.Hints.Destructive {
		a.console.Printf("%s\n", console.Faint(noUndo))
	}
	a.console.Emit(object{"tools": []listedTool{listed(e)}, "skipped": []object{}})
	return nil
}
