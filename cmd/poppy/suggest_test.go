package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// Only help texts, which are the same for every user, may spell a command out.
func TestSuggest_NoCommandIsSpelledOut(t *testing.T) {
	names := []string{`%s\S`, `%s `, `--`, `$`}
	for _, cmd := range commandTree().Commands() {
		names = append(names, cmd.Name()+`\b`)
	}
	spelled := regexp.MustCompile(`\bpoppy (` + strings.Join(names, "|") + `)`)
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") || filepath.Base(path) == "shell.go" {
			return err
		}
		positions := token.NewFileSet()
		file, err := parser.ParseFile(positions, path, nil, 0)
		if err != nil {
			return err
		}
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.KeyValueExpr:
				key, ok := node.Key.(*ast.Ident)
				return !ok || !slices.Contains([]string{"Use", "Long", "Example", "Name"}, key.Name)
			case *ast.CallExpr:
				called, ok := node.Fun.(*ast.SelectorExpr)
				return !ok || called.Sel.Name != "Join" || path != "agent.go" // The default folder.
			case *ast.BasicLit:
				text, _ := strconv.Unquote(node.Value)
				if spelled.MatchString(text) || text == "poppy" && filepath.Base(path) != "sealing.go" {
					t.Errorf("%s: write this command with a shell.Suggester: %s", positions.Position(node.Pos()), node.Value)
				}
			}
			return true
		})
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

var suggestion = regexp.MustCompile("(?m)(?:`|To go on: )(poppy [^`\n]+)")

// suggested returns the arguments of each command in text, as a shell reads them.
func (d *fixture) suggested(text string) (commands [][]string) {
	d.Helper()
	for _, match := range suggestion.FindAllStringSubmatch(text, -1) {
		out, err := exec.Command(testenv.Program(d, "bash"), "-c", `poppy() { printf '%s\0' "$@"; }; `+match[1]).Output()
		d.Must(err)
		commands = append(commands, strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00"))
	}
	if len(commands) == 0 {
		d.Fatalf("no command is suggested in:\n%s", text)
	}
	return commands
}

func TestSuggest_KeepsTheGlobalFlags(t *testing.T) {
	t.Parallel()
	for _, user := range []string{"-carol's $HOME; \"ü\"", "tab\tand line\n"} {
		d := newFixture(t, nil)
		d.flags = []string{"--state", "my state", "--user", user, "--cacert", "ca.pem", "--connect-to", d.Company.Addr()}
		want := []string{"--state", resolved(d.path("my state")), "--user", user, "--cacert", resolved(d.path("ca.pem")), "--connect-to", d.Company.Addr()}
		check := func(text string) {
			t.Helper()
			for _, command := range d.suggested(text) {
				if !slices.Equal(command[max(len(command)-len(want), 0):], want) {
					t.Errorf("%q does not end with %q", command, want)
				}
			}
		}
		run := func(args ...string) {
			t.Helper()
			e := d.run(args...)
			check(e.stdout + e.stderr)
		}

		run("status")
		run("init", "--client-id", testClientID, "--out", "public")
		run("doctor")
		d.publish()
		run("status")
		run("signin", shop)
		run("signout", "other.example")
		run("tools", shop)
		run("chat", shop, "kettle")
		run("call", shop, "listOrders")
		run("approve", "unknown")
		waiting := d.fails("approval_required", "call", shop, "subscribe", subscription)
		check(waiting.text("message"))
		run("status")
		run("approvals")
		d.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true, Times: poppytest.Always})
		check(d.fails("outcome_unknown", "approve", waiting.text("approval"), "--yes").text("message"))
	}
}

func TestSuggest_SignsInTheSameUser(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	hint := d.suggested(d.run("--user", "carol", "call", shop, "listOrders").stderr)[0]
	pasted := *d
	pasted.flags, pasted.dir = nil, t.TempDir()
	pasted.feed(poppytest.Alice.Email+"\n"+poppytest.Alice.Password+"\n", append(hint, "--flow", "mediated")...).exits(0)
	d.ok("--user", "carol", "call", shop, "listOrders")
	d.fails("sign_in_required", "call", shop, "listOrders")
}
