package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strconv"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// An app is one run of the command: its streams, and its global flags.
type app struct {
	console *console.Console

	stateDir, userName string
	trace              bool
	caFile, connectTo  string
	// network is made from caFile and connectTo before any command runs.
	network poppy.Network
}

// An object is a JSON object for scripts.
type object = map[string]any

type group struct {
	title    string
	commands []*cobra.Command
}

func (a *app) groups() []group {
	return []group{
		{"Set up:", []*cobra.Command{a.demoCommand(), a.initCommand(), a.doctorCommand()}},
		{"Use a Company:", []*cobra.Command{a.discoverCommand(), a.toolsCommand(), a.callCommand(), a.chatCommand()}},
		{"With an assistant:", []*cobra.Command{a.withInstall(a.mcpCommand()), a.serveCommand(), a.allowCommand(), a.disallowCommand()}},
		{"Accounts:", []*cobra.Command{a.signInCommand(), a.signOutCommand(), a.statusCommand(), a.logCommand(), a.exportCommand(), a.forgetCommand()}},
		{"Approvals:", []*cobra.Command{a.approvalsCommand(), a.approveCommand(), a.denyCommand(), a.resolveCommand(), a.permissionsCommand(), a.permitCommand(), a.revokeCommand()}},
		{"For developers:", []*cobra.Command{a.checkCommand(), a.mockCommand(), a.authorizeCommand()}},
	}
}

// run returns the exit status.
func (a *app) run(ctx context.Context, args []string) int {
	var help bytes.Buffer
	root := a.rootCommand(&help)
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)

	_, ran := errors.AsType[*failure](err)
	if err != nil && !ran {
		// The command line was refused, perhaps before --json was reached.
		a.console.JSON, err = wantsJSON(args), usagef("%w", err)
	}
	if help.Len() > 0 {
		a.console.JSON = a.console.JSON && cmd.Name() != cobra.ShellCompRequestCmd
		a.console.Printf("%s", console.Block(help.String()))
		a.console.Emit(object{"text": help.String()})
	}
	if err != nil {
		a.console.JSON = a.console.JSON && cmd.Name() != mcpName // Its standard output is for MCP alone.
		f := a.describe(err)
		a.report(f)
		if f.code != codeUsage {
			return 1
		}
		if !a.console.JSON {
			a.console.Notef("See `%s`.\n", a.suggest(append(strings.Fields(cmd.CommandPath())[1:], "--help")...))
		}
		return 2
	}
	if err := a.console.Err(); err != nil {
		a.console.Notef("poppy: the command succeeded, but its result could not be written: %s\n", err)
		return 1
	}
	return 0
}

func wantsJSON(args []string) (on bool) {
	for _, arg := range args {
		if arg == "--" {
			break
		}
		if name, value, hasValue := strings.Cut(arg, "="); name == "--json" {
			set, _ := strconv.ParseBool(value)
			on = set || !hasValue
		}
	}
	return on
}

// rootCommand returns the whole tree. What cobra itself prints goes to help.
func (a *app) rootCommand(help *bytes.Buffer) *cobra.Command {
	cobra.EnableCommandSorting = false
	var showVersion bool
	root := &cobra.Command{
		Use:   "poppy",
		Short: "A Personal Agent for the terminal",
		Long:  "poppy acts for you at any Company that speaks the Personal Agent Protocol.",
		Example: `  poppy demo
  poppy discover shop.example
  poppy init
  poppy call shop.example searchProducts q=kettle
  poppy mcp install`,
		SilenceErrors: true, SilenceUsage: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return a.asFailure(a.checkFlags(cmd.Flags())) },
		RunE: func(cmd *cobra.Command, _ []string) error {
			if showVersion {
				return a.printVersion(cmd, nil)
			}
			if !a.console.JSON {
				a.console.Notef("%s\n\n%s\n", cmd.Long, console.Block(cmd.UsageString()))
			}
			return usagef("name a command")
		},
	}
	root.SetOut(help)
	root.Flags().BoolVar(&showVersion, "version", false, "print the version")
	flags := root.PersistentFlags()
	flags.StringVar(&a.stateDir, "state", "", "keep the key and sign-ins in `DIR` (default: poppy in your config folder)")
	flags.StringVar(&a.userName, "user", defaultUser, "act for the user `NAME`, who has their own sign-ins and carts")
	flags.BoolVar(&a.console.JSON, "json", false, "write one JSON object a line; the last is the result or the error")
	flags.BoolVar(&a.trace, "trace", false, "print each exchange, without secrets, on stderr")
	flags.StringVar(&a.caFile, "cacert", "", "also trust the certificate authorities in `FILE`")
	flags.StringVar(&a.connectTo, "connect-to", "", "send every connection to `HOST:PORT`, for a local Company")
	_ = root.MarkPersistentFlagDirname("state") // The flag exists.

	for _, g := range a.groups() {
		root.AddGroup(&cobra.Group{ID: g.title, Title: g.title})
		for _, cmd := range g.commands {
			cmd.GroupID = g.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(&cobra.Command{Use: "version", Short: "Print the version", Args: takes(), RunE: a.printVersion})
	addBuiltIns(root)
	a.markFailures(root)
	return root
}

// addBuiltIns adds help and completion, which left alone succeed on any argument.
func addBuiltIns(root *cobra.Command) {
	root.InitDefaultHelpFlag()
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.RunE = func(*cobra.Command, []string) error { return usagef("name a shell: bash, zsh, fish or powershell") }
		}
	}
}

// markFailures tells the errors of commands that ran from cobra's, which are all about usage.
func (a *app) markFailures(cmd *cobra.Command) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error { return a.asFailure(run(cmd, args)) }
	}
	for _, sub := range cmd.Commands() {
		a.markFailures(sub)
	}
}

func (a *app) checkFlags(flags *pflag.FlagSet) (err error) {
	// A script's unset variable must not mean the real state, or the real network.
	flags.Visit(func(f *pflag.Flag) {
		if strings.TrimSpace(f.Value.String()) == "" {
			err = usagef("--%s is empty", f.Name)
		}
	})
	if err != nil {
		return err
	}
	a.network, err = newNetwork(a.caFile, a.connectTo)
	return err
}

// takes accepts the arguments that a command's Use names, and turns a DOMAIN into its usual form.
func takes(names ...string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) (err error) {
		if len(args) > len(names) {
			return fmt.Errorf("%q is one argument too many for %q. A flag's value follows its name, and words that belong together need quotes", args[len(names)], cmd.Use)
		}
		for i, name := range names {
			switch {
			case i >= len(args) && !strings.HasPrefix(name, "["):
				return fmt.Errorf("%s needs %s", cmd.Name(), strings.Join(names, " "))
			case name == "DOMAIN":
				if args[i], err = discovery.ParseDomain(args[i]); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

func (a *app) printVersion(*cobra.Command, []string) error {
	a.console.Printf("poppy %s\n", version())
	a.console.Emit(object{"version": version()})
	return nil
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
