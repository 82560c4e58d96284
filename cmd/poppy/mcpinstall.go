package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/hostconfig"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/shell"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/state"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"github.com/spf13/cobra"
)

var serverName = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

// withInstall adds "install" to the mcp command.
func (a *app) withInstall(mcp *cobra.Command) *cobra.Command {
	var name string
	var allow []string
	var onlyPrint bool
	cmd := &cobra.Command{
		Use:   "install [HOST…]",
		Short: "Add the gateway to an assistant's configuration",
		Long: `install adds "poppy mcp" to the configuration of each HOST, and keeps all else in the
file. HOST is claude-desktop, claude-code, cursor, vscode, windsurf, codex or gemini.
With none, a terminal offers the list. For any other host, paste what --print shows.

The entry has this command's --state, --user, --cacert and --connect-to. Running it
again updates those, and keeps what you have added to the entry.`,
		Example: "  poppy mcp install claude-desktop\n  poppy mcp install cursor vscode --allow shop.example\n  poppy mcp install --print",
		Args:    cobra.ArbitraryArgs, ValidArgsFunction: completeHosts,
		RunE: func(cmd *cobra.Command, args []string) error {
			server, err := a.gatewayServer(name, allow)
			if err != nil {
				return err
			}
			if folder, _, err := a.identity(); err == nil {
				a.rememberDesktop(folder)
			}
			if onlyPrint && len(args) == 0 {
				return a.printServer(hostconfig.Generic, server)
			}
			hosts, err := a.chooseHosts(cmd.Context(), args)
			switch {
			case err != nil:
				return err
			case !onlyPrint:
				return a.install(hosts, server)
			case len(hosts) > 1:
				return usagef("--print takes one HOST")
			}
			return a.printServer(hosts[0], server)
		},
	}
	cmd.Flags().BoolVar(&onlyPrint, "print", false, "print the configuration, and change no host's file")
	cmd.Flags().StringVar(&name, "name", shell.Program, "the server's `NAME` in the host")
	cmd.Flags().StringArrayVar(&allow, "allow", nil, "let the model use only the Company at `DOMAIN`; repeat it for more")
	mcp.AddCommand(cmd)
	return mcp
}

func (a *app) gatewayServer(name string, allow []string) (server hostconfig.Server, err error) {
	if !serverName.MatchString(name) {
		return server, usagef("--name takes letters, digits, - and _, not %q", name)
	}
	folder, err := a.folder()
	if err != nil {
		return server, err
	}
	// The defaults are spelled out, since a host has another environment than this terminal.
	flags := a.suggesterFor(string(folder.Dir), a.userName).Flags
	replaced := []string{"--state", "--user", "--cacert", "--connect-to"}
	if len(allow) > 0 {
		domains, err := allowedDomains(allow, nil)
		if err != nil {
			return server, err
		}
		flags, replaced = append(flags, "--allow", strings.Join(domains, ",")), append(replaced, "--allow")
	}
	return hostconfig.Server{Name: name, Command: ownPath(), Args: func(old []string) []string {
		return slices.Concat([]string{mcpName}, flags, argsWithout(old, replaced))
	}}, nil
}

// argsWithout returns the gateway's arguments but for "mcp", and some flags and their values.
func argsWithout(args, flags []string) (kept []string) {
	for i := 0; i < len(args); i++ {
		name, _, hasValue := strings.Cut(args[i], "=")
		isDomain := !strings.HasPrefix(name, "-") && (strings.Contains(name, ".") || name == "*")
		switch {
		case slices.Contains(flags, name) && !hasValue:
			i++
		case slices.Contains(flags, name), name == mcpName, isDomain && slices.Contains(flags, "--allow"):
		default:
			kept = append(kept, args[i])
		}
	}
	return kept
}

// ownPath prefers the link by which the command was run, which outlasts an upgrade.
func ownPath() string {
	if path, err := exec.LookPath(os.Args[0]); err == nil {
		return absolute(path)
	}
	if path, err := os.Executable(); err == nil {
		return path
	}
	return absolute(os.Args[0])
}

func (a *app) chooseHosts(ctx context.Context, names []string) (chosen []hostconfig.Host, _ error) {
	hosts, err := hostconfig.Hosts()
	if err != nil {
		return nil, fail(codeUnreadableFile, "the hosts' files cannot be found (%w): use --print", err)
	}
	var known []string
	var options []console.Option
	for _, h := range hosts {
		if h.Present() {
			h.Title += " (found)"
		}
		known, options = append(known, h.Name), append(options, console.Option{Name: h.Name, Description: h.Title})
	}
	for _, name := range names {
		i := slices.IndexFunc(hosts, func(h hostconfig.Host) bool {
			return bareName(name) == bareName(h.Name) || bareName(name) == bareName(h.Title)
		})
		if i < 0 {
			return nil, usagef("%q is not one of %s. For another host, paste what --print shows", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, hosts[i])
	}
	if len(names) == 0 && a.console.Interactive() {
		picked, err := a.console.ChooseSeveral(ctx, "Add the gateway to which? Numbers:", options)
		if err != nil {
			return nil, err
		}
		for _, i := range picked {
			chosen = append(chosen, hosts[i])
		}
	}
	if len(chosen) == 0 {
		return nil, usagef("name a host (%s), or use --print", strings.Join(known, ", "))
	}
	return chosen, nil
}

func bareName(name string) string {
	return strings.NewReplacer(" ", "", "-", "", "_", "").Replace(strings.ToLower(name))
}

func (a *app) printServer(host hostconfig.Host, server hostconfig.Server) error {
	text, err := host.Text(server)
	if err != nil {
		return err
	}
	if host.Path != "" && !a.console.JSON {
		a.console.Notef("For %s:\n", host.Path)
	}
	a.console.Printf("%s", console.Block(text))
	a.console.Emit(object{"name": server.Name, "command": server.Command, "args": server.Args(nil), "text": text})
	return nil
}

func (a *app) install(hosts []hostconfig.Host, server hostconfig.Server) error {
	done := []object{}
	for _, h := range hosts {
		changed, err := h.Install(server)
		if err != nil {
			return a.notInstalled(h, server, err).with(object{"hosts": done})
		}
		if changed {
			a.console.Printf("%s %s in %s. Restart %s to use it.\n", console.Green("Set up"), server.Name, h.Path, h.Title)
		} else {
			a.console.Printf("%s has it already, in %s.\n", h.Title, h.Path)
		}
		done = append(done, object{"host": h.Name, "path": h.Path, "changed": changed})
	}
	switch folder, id, err := a.identity(); {
	case err != nil:
		a.warnf("%v", err)
	case strings.Contains(folder.SealingPlace(id), state.SealingKeyVariable):
		a.warnf("the host has to give the gateway %s, which was not written to its file", state.SealingKeyVariable)
	}
	if strings.Contains(server.Command, "go-build") {
		a.warnf("%s is a temporary file of \"go run\": install the command, and run this again", server.Command)
	}
	a.console.Emit(object{"name": server.Name, "hosts": done})
	return nil
}

func (a *app) notInstalled(h hostconfig.Host, server hostconfig.Server, err error) *failure {
	if errors.Is(err, hostconfig.ErrNameTaken) {
		return usagef("%s has another server called %s, and was left as it is: choose a --name", h.Path, server.Name)
	}
	c := codeUnreadableFile
	if isA[*textfile.WriteError](err) {
		c = codeUnwritableFile
	}
	return fail(c, "%s was left as it is: %w. Fix that, or paste in what `%s` shows", h.Path, err, a.suggest(mcpName, "install", h.Name, "--print"))
}
