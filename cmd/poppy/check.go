package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/spf13/cobra"
)

// maxChecked is well over the validator's limit, which it reports as a finding.
const maxChecked = 64 << 20

func (a *app) checkCommand() *cobra.Command {
	var agent bool
	cmd := &cobra.Command{
		Use:   "check DOMAIN|FILE",
		Short: "Validate a Company's or an agent's documents",
		Long: `check reports every broken rule at once: a MUST as an error, a SHOULD as a warning.
The exit status is 1 if there is any error. It needs no init.

A DOMAIN's poppy.json is checked with its resource and issuer metadata. A FILE, or
- for standard input, can be any of those, an agent's client metadata or its keys.`,
		Example: "  poppy check shop.example\n  poppy check ./poppy.json\n  poppy check --agent https://you.example/agent.json",
		Args:    takes("DOMAIN|FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withNobody(cmd.Context(), func(nobody *poppy.Agent) error {
				return a.printReport(a.check(cmd.Context(), nobody.DiscoveryClient(), args[0], agent))
			})
		},
	}
	cmd.Flags().BoolVar(&agent, "agent", false, "take a URL as an agent's client ID, and check its metadata and keys")
	return cmd
}

func (a *app) check(ctx context.Context, client *discovery.Client, target string, agent bool) (*discovery.Report, error) {
	if target == "-" || namesFile(target) {
		data, err := a.readInput(ctx, target, maxChecked)
		if err != nil {
			return nil, err
		}
		return client.CheckFile(ctx, data)
	}
	defer a.console.Spin("Checking " + target)()
	target = strings.TrimSpace(target)
	if agent || namesAgent(target) {
		return client.CheckAgent(ctx, target)
	}
	return client.Check(ctx, target)
}

// readInput reads a file, or for "-" standard input.
func (a *app) readInput(ctx context.Context, name string, limit int64) ([]byte, error) {
	if name == "-" {
		return a.console.ReadAll(ctx, limit)
	}
	data, err := textfile.Read(name, limit)
	if err != nil {
		return nil, unreadable(name, err)
	}
	return data, nil
}

// namesFile reports whether target is a file, or is meant as one: a mistyped
// path must not be looked up as a domain.
func namesFile(target string) bool {
	info, err := os.Stat(target)
	if err == nil && !info.IsDir() || errors.Is(err, fs.ErrPermission) {
		return true
	}
	if strings.Contains(target, "://") {
		return false
	}
	first, rest, nested := strings.Cut(strings.TrimSpace(target), "/")
	if strings.Contains(first, `\`) || strings.HasPrefix(first, ".") || strings.HasPrefix(first, "~") {
		return true
	}
	if !nested {
		return err == nil && !strings.Contains(first, ".") ||
			slices.Contains([]string{".json", ".jsonc", ".jwks", ".txt", ".yaml", ".yml", ".bak"}, strings.ToLower(path.Ext(first)))
	}
	_, err = os.Stat(first)
	return !strings.Contains(first, ".") || err == nil && rest != ""
}

// namesAgent reports whether target is a URL that is named as init names a client ID.
func namesAgent(target string) bool {
	u, err := url.Parse(target)
	return err == nil && u.Scheme == "https" && path.Base(u.Path) == "agent.json"
}

func (a *app) printReport(report *discovery.Report, err error) error {
	if report == nil {
		return err
	}
	a.printFindings(report.Findings)
	if err != nil {
		return a.describe(err).with(object{"findings": report.Findings})
	}
	errorCount := 0
	for _, f := range report.Findings {
		if f.Severity == discovery.SeverityError {
			errorCount++
		}
	}
	what := strings.TrimSpace(fmt.Sprint(report.Kind, " ", strings.Join(report.Versions, ", ")))
	if what != "" {
		what += ": "
	}
	a.console.Printf("%s%s, %s.\n", what, count(errorCount, "error"), count(len(report.Findings)-errorCount, "warning"))
	a.console.Emit(report)
	if report.Failed() {
		return errReported
	}
	return nil
}

func (a *app) printFindings(findings []discovery.Finding) {
	for _, f := range findings {
		severity := console.Yellow(string(f.Severity))
		if f.Severity == discovery.SeverityError {
			severity = console.Red(string(f.Severity))
		}
		place := f.Section
		if place != "" && place[0] >= '0' && place[0] <= '9' {
			place = "§" + place
		}
		if f.Document != "" {
			place += ", in " + f.Document
		}
		a.console.Printf("%s %s %s\n  %s\n  Fix: %s\n\n", severity, console.Bold(f.Path), console.Faint("("+place+")"), f.Message, f.Mend)
	}
}

func count(n int, noun string) string {
	switch n {
	case 0:
		return "no " + noun + "s"
	case 1:
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
