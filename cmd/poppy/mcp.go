package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/gateway"
	"github.com/poppygo/poppy-go/discovery"
	"github.com/spf13/cobra"
)

const (
	mcpName = "mcp"

	askInBrowserFlag     = "ask-in-browser"
	askInBrowserVariable = "POPPY_ASK_IN_BROWSER"
	// quickestNo is less than a person takes to see a question and refuse it.
	quickestNo = 500 * time.Millisecond
)

func (a *app) mcpCommand() *cobra.Command {
	var allow []string
	var askInBrowser bool
	cmd := &cobra.Command{
		Use:   mcpName + " [--allow DOMAIN…]",
		Short: "Make any MCP host a Personal Agent",
		Long: `mcp is an MCP server on standard input and output, for an assistant to start. Its
model can find and call the tools of the Companies that --allow names. Without
--allow, you are asked before it first uses each Company.

The host asks you that, and for sign-ins and approvals. If it cannot, a page opens
in your browser. With no browser, they wait for "poppy allow", "poppy signin" and
"poppy approvals" on a terminal. "poppy mcp install" adds it to a host.`,
		Example: "  poppy mcp --allow shop.example\n  poppy mcp --allow shop.example air.example '*.bank.example'",
		Args:    cobra.ArbitraryArgs, ValidArgsFunction: cobra.NoFileCompletions,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := a.checkFlags(cmd.Flags())
			if err != nil && cmd.Name() == mcpName && a.describe(err).code == codeUnreadableFile {
				a.warnf("%v", err) // Each call reads it again, until it is there.
				return nil
			}
			return a.asFailure(err)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			domains, err := allowedDomains(allow, args)
			if err != nil {
				return err
			}
			if value := strings.TrimSpace(os.Getenv(askInBrowserVariable)); value != "" && !cmd.Flags().Changed(askInBrowserFlag) {
				if askInBrowser, err = strconv.ParseBool(value); err != nil {
					return usagef("%s has to be 1 or 0, not %q", askInBrowserVariable, value)
				}
			}
			return a.serveGateway(cmd.Context(), gateway.Options{Allow: domains, AskFirst: len(allow) == 0, NoElicitation: askInBrowser})
		},
	}
	cmd.Flags().BoolVar(&askInBrowser, askInBrowserFlag, false, "ask you in your browser, and never through the host; the same as "+askInBrowserVariable+"=1")
	cmd.Flags().StringArrayVar(&allow, "allow", nil, "let the model use only the Company at each `DOMAIN`; *.DOMAIN is the names below it, and * is any (default: ask about each)")
	return cmd
}

func (a *app) serveGateway(ctx context.Context, opts gateway.Options) error {
	folder, _, err := a.identity()
	if err != nil {
		a.warnf("%v", err)
	}
	held := &gatewayState{app: a, closing: make(chan struct{})}
	defer held.close()
	opts.Start, opts.Version, opts.QuickestNo = held.start, version(), quickestNo
	// The defaults are spelled out, since a host may start the gateway in another
	// environment than the person's terminal has.
	opts.Suggest = a.suggesterFor(string(folder.Dir), a.userName)
	opts.Remote, opts.OpenBrowser, opts.ForBrowser = overSSH(), gatewayBrowser(folder, err == nil), a.forBrowser
	opts.Logger = slog.New(slog.NewTextHandler(notes{a.console}, nil))
	g, err := gateway.New(nil, opts)
	if err != nil {
		return err
	}
	if a.console.Interactive() {
		a.console.Notef("This is a server for an MCP host to start, and waits for one on standard input. Ctrl-D ends it.\n")
	}
	if err := g.Serve(ctx, io.NopCloser(os.Stdin), os.Stdout); err != nil {
		return fmt.Errorf("the connection to the MCP host broke: %w", err)
	}
	return nil
}

// allowedDomains reads --allow, which may be repeated, hold a list, or be followed
// by more domains.
func allowedDomains(allow, args []string) (domains []string, err error) {
	switch {
	case len(allow) == 0 && len(args) > 0 && !strings.ContainsAny(args[0], ".*"):
		return nil, usagef("mcp has no command %q, only install. To remove the gateway, delete its entry in your assistant's settings", args[0])
	case len(allow) == 0 && len(args) > 0:
		return nil, usagef("put --allow before %q", args[0])
	case len(allow) == 0:
		return []string{"*"}, nil
	}
	for entry := range strings.FieldsFuncSeq(strings.Join(append(allow, args...), ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if _, err := discovery.ParseDomain(strings.TrimPrefix(entry, "*.")); err != nil && entry != "*" {
			return nil, usagef("--allow: %w", err)
		}
		domains = append(domains, entry)
	}
	if len(domains) == 0 { // An unset variable must not allow everything.
		return nil, usagef("--allow names no domain; leave it out to be asked about each Company")
	}
	return domains, nil
}

// notes writes to standard error.
type notes struct{ *console.Console }

func (n notes) Write(p []byte) (int, error) {
	n.Notef("%s", console.Block(p))
	return len(p), nil
}
