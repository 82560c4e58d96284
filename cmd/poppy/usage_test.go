package main

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/gateway"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestWrongUsageIsStatus2AndCreatesNothing(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	for _, args := range [][]string{
		{}, {"frobnicate"}, {"--frobnicate"}, {"status", "--frobnicate"}, {"status", "extra"}, {"help", "frobnicate"},
		{"completion"}, {"completion", "csh"}, {"discover"}, {"discover", "not a domain"}, {"check"},
		{"init"}, {"init", "--client-id", "http://agent.example/agent.json", "--out", "public"},
		{"init", "--client-id", "https://agent.example/", "--out", "public"}, {"init", "--client-id", testClientID, "--out", "state"},
		{"approve", "--yes"}, {"deny"}, {"mcp", "install"}, {"mcp", "install", "emacs"}, {"mock", "--protocol", "0.9"}, {"chat", shop, "/hman"},
		{"signin", shop, "--scope", "a", "--flow", "psychic"}, {"approve"}, {"resolve", "id", "maybe"},
		{"call", shop}, {"call", shop, "tool", "{"}, {"call", shop, "tool", "[]"}, {"call", shop, "tool", "null"},
		{"call", shop, "tool", "{} {}"}, {"call", shop, "tool", "{\"a\":\"\xe9\"}"}, {"call", shop, "tool", "{}", "{}"}, {"chat", shop, " "},
		{"status", "--connect-to", "nowhere"}, {"status", "--state", ""}, {"status", "--user", " "}, {"mock", "--listen", "nowhere"},
	} {
		d.fails("usage", args...)
		if e := d.run(args...).exits(2); e.stdout != "" || e.stderr == "" {
			t.Errorf("want only stderr from %v", e)
		}
	}
	d.run("--json", "status", "--user").fails("usage")
	if _, err := os.Stat(d.path("state")); err == nil || d.Company.Stats().Requests > 0 {
		t.Error("wrong usage made state, or a request")
	}
}

func TestHelpVersionAndCompletionsKeepToTheOutputMode(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	d.contains(d.run("--version").exits(0).stdout, "poppy ")
	d.contains(d.run("call", "--help").exits(0).stdout, "Examples:", "--connect-to HOST:PORT")
	d.contains(d.run("completion", "bash").exits(0).stdout, "__start_poppy")
	d.ok("--version").at("version")
	d.contains(d.ok("help", "call").text("text"), "Examples:")
	d.contains(d.ok("--help").text("text"), "discover")
	d.flags = nil
	d.contains(d.run("__complete", "signin", shop, "--flow", "").exits(0).stdout, "device\n")
}

func TestDemoNeedsNoSetUp(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	d.flags = nil
	d.contains(d.run("demo").exits(0).stdout, "Sign out", "found no fault")
	d.contains(d.ok("demo").text("text"), "found no fault")
	if _, err := os.Stat(d.path("config")); err == nil {
		t.Error("demo made state")
	}
}

func FuzzAllowNeverWidensWhatWasTyped(f *testing.F) {
	f.Add("a.example, *.b.example", "https://c.example/")
	f.Add(" ,", "")
	f.Add("*.*", "*")
	f.Fuzz(func(t *testing.T, flag, arg string) {
		domains, err := allowedDomains([]string{flag}, []string{arg})
		if err != nil {
			return
		}
		if slices.Contains(domains, "*") && !strings.Contains(flag+arg, "*") {
			t.Errorf("%q allows any Company", domains)
		}
		if _, err := gateway.New(nil, gateway.Options{Allow: domains}); err != nil {
			t.Errorf("%q passes for good usage: %v", domains, err)
		}
	})
}

// surface lists each command and flag, one a line.
func surface(cmd *cobra.Command) (lines []string) {
	lines = append(lines, strings.TrimSuffix(cmd.UseLine(), " [flags]"))
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		name := "--" + f.Name
		if f.Shorthand != "" {
			name += " -" + f.Shorthand
		}
		lines = append(lines, fmt.Sprintf("%s %s (%s, default %q)", cmd.CommandPath(), name, f.Value.Type(), f.DefValue))
	})
	for _, sub := range cmd.Commands() {
		lines = append(lines, surface(sub)...)
	}
	return lines
}

func commandTree() *cobra.Command {
	return (&app{console: &console.Console{}}).rootCommand(&bytes.Buffer{})
}

func TestNoCommandOrFlagIsRemovedOrChanged(t *testing.T) {
	data, err := os.ReadFile("testdata/flags.txt")
	if err != nil {
		t.Fatal(err)
	}
	promised, present := strings.FieldsFunc(string(data), func(r rune) bool { return r == '\r' || r == '\n' }), surface(commandTree())
	for _, line := range promised {
		if !slices.Contains(present, line) {
			t.Errorf("scripts rely on this, and it is gone or changed: %s", line)
		}
	}
	for _, line := range present {
		if !slices.Contains(promised, line) {
			t.Errorf("add this to testdata/flags.txt: %s", line)
		}
	}
}

func TestTheManualHasEveryCommandAndErrorCode(t *testing.T) {
	manual, err := os.ReadFile("../../docs/command.md")
	if err != nil {
		t.Fatal(err)
	}
	source, err := os.ReadFile("failure.go")
	if err != nil {
		t.Fatal(err)
	}
	var wanted []string
	for _, match := range regexp.MustCompile(`code = "(\w+)"`).FindAllSubmatch(source, -1) {
		wanted = append(wanted, "| `"+string(match[1])+"` |")
	}
	if len(wanted) == 0 {
		t.Fatal("failure.go has no codes")
	}
	for _, cmd := range commandTree().Commands() {
		wanted = append(wanted, "`"+cmd.Name())
	}
	for _, want := range wanted {
		if !bytes.Contains(manual, []byte(want)) {
			t.Errorf("docs/command.md lacks %s", want)
		}
	}
}
