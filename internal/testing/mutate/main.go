// Mutate takes out each of the SDK's guards in turn, and reports whether the
// tests named for it notice. It builds with go test -overlay, so it changes no file.
//
//	go run ./internal/testing/mutate [-run REGEXP] [-list]
//
// It exits with 1 if a mutant survives or cannot be judged.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

func main() {
	pattern := flag.String("run", "", "take out only the guards whose names match this regular expression")
	list := flag.Bool("list", false, "list the guards and their tests, and run nothing")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *pattern, *list)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mutate:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, pattern string, list bool) error {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	chosen := slices.DeleteFunc(slices.Clone(guards), func(g guard) bool { return !wanted.MatchString(g.name) })
	if len(chosen) == 0 {
		return fmt.Errorf("no guard's name matches %q: see -list", pattern)
	}
	if list {
		for _, g := range chosen {
			fmt.Printf("%s (%s): %s\n", g.name, g.file, g.tests)
		}
		return nil
	}
	goMod, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return fmt.Errorf("finding the module: %w", err)
	}
	return check(ctx, os.Stdout, filepath.Dir(strings.TrimSpace(string(goMod))), chosen)
}

// check reports on each guard of the module at root, and fails unless every mutant is killed.
func check(ctx context.Context, w io.Writer, root string, guards []guard) error {
	if err := checkUnchanged(ctx, root, guards); err != nil {
		return err
	}
	var survived, broken int
	for _, g := range guards {
		switch failed, err := g.takeOut(ctx, root); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			broken++
			fmt.Fprintf(w, "ERROR     %s: %v\n", g.name, err)
		case len(failed) == 0:
			survived++
			fmt.Fprintf(w, "SURVIVED  %s\n", g.name)
		default:
			fmt.Fprintf(w, "killed    %s: %s\n", g.name, strings.Join(failed, " "))
		}
	}
	fmt.Fprintf(w, "%d killed, %d survived, %d errors\n", len(guards)-survived-broken, survived, broken)
	if survived+broken > 0 {
		return errors.New("not every guard is held by its tests")
	}
	return nil
}

// checkUnchanged requires that the tests pass with every guard in place, or their failures would prove nothing.
func checkUnchanged(ctx context.Context, root string, guards []guard) error {
	byPackage := map[string][]string{}
	for _, g := range guards {
		pkg, tests := g.named()
		byPackage[pkg] = append(byPackage[pkg], tests...)
	}
	for _, pkg := range slices.Sorted(maps.Keys(byPackage)) {
		failed, err := goTest(ctx, root, pkg, byPackage[pkg])
		if err == nil && len(failed) > 0 {
			err = fmt.Errorf("%s failed", strings.Join(failed, " "))
		}
		if err != nil {
			return fmt.Errorf("in %s, with no guard taken out: %w", pkg, err)
		}
	}
	return nil
}
