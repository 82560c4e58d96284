package repo

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// testNetwork is compiled beside README's program, and leads it to the test Company.
const testNetwork = `package main

import (
	"context"
	"crypto/x509"
	"net"
	"os"

	"github.com/poppygo/poppy-go/poppy"
)

func testNetwork() poppy.Network {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(os.Getenv("COMPANY_CA")))
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, os.Getenv("COMPANY_ADDRESS"))
	}
	return poppy.Network{RootCAs: roots, DialContext: dial, InsecureAllowAnyAddress: true}
}
`

// buildREADME builds README's program, whose only change is its Config.Network.
func buildREADME(t *testing.T) (program string) {
	t.Helper()
	files(t, ".go") // The test cache does not see what "go build" reads, but it sees this.
	blocks := goBlock.FindAllStringSubmatch(files(t, ".md")["README.md"], -1)
	if len(blocks) != 1 || strings.Count(blocks[0][1], "poppy.Config{") != 1 {
		t.Fatal("README.md should have one Go program, with one poppy.Config")
	}
	dir := t.TempDir()
	program = filepath.Join(dir, "readme.exe")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", program)
	build.Dir = root
	for name, source := range map[string]string{
		"main.go":    strings.Replace(blocks[0][1], "poppy.Config{", "poppy.Config{Network: testNetwork(), ", 1),
		"network.go": testNetwork,
	} {
		file := filepath.Join(dir, name)
		if err := os.WriteFile(file, []byte(source), 0o600); err != nil {
			t.Fatal(err)
		}
		build.Args = append(build.Args, file)
	}
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return program
}

// runREADME plays a User who opens any sign-in link, and types answer.
func runREADME(t *testing.T, program, dir string, co *poppytest.Company, answer string) (shown string, err error) {
	t.Helper()
	command := exec.CommandContext(t.Context(), program)
	command.Dir = dir
	command.Env = append(os.Environ(), "COMPANY_ADDRESS="+co.Addr(), "COMPANY_CA="+string(co.CertificatePEM()))
	command.Stdin = strings.NewReader(answer + "\n")
	output, err := command.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	command.Stderr = command.Stdout
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	var all strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(output, &all)); lines.Scan(); {
		if link, ok := strings.CutPrefix(lines.Text(), "Sign in at "); ok {
			if err := co.Consent(t.Context(), link); err != nil {
				t.Fatal(err)
			}
		}
	}
	return all.String(), command.Wait()
}

func TestREADME_ProgramRunsTwice(t *testing.T) {
	program := buildREADME(t)
	type run struct {
		answer, shown string
		// cancelled counts the cancellations of this run and the one before it.
		cancelled int
	}
	for company, opts := range map[string]poppytest.Options{"Operations": {}, "no Operations": {NoOperations: true}} {
		for answers, runs := range map[string][]run{
			"no, yes":  {{"no", "Type yes", 0}, {"yes", "Status 200", 1}},
			"yes, yes": {{"yes", "Status 200", 1}, {"yes", "Status 409", 1}},
		} {
			t.Run(company+"/"+answers, func(t *testing.T) {
				co := poppytest.Start(t, &opts)
				dir := t.TempDir()
				co.AddAgent("https://agent.example/agent.json", http.FileServer(http.Dir(filepath.Join(dir, "public"))))
				for i, want := range runs {
					shown, err := runREADME(t, program, dir, co, want.answer)
					if (err == nil) != (want.answer == "yes") || !strings.Contains(shown, want.shown) {
						t.Fatalf("run %d ended with %v, and should show %q:\n%s", i+1, err, want.shown, shown)
					}
					if cancelled := co.TimesPerformed("cancelOrder"); cancelled != want.cancelled || co.Stats().SignIns != 1 {
						t.Fatalf("after run %d: %d cancellations and %d sign-ins\n%s", i+1, cancelled, co.Stats().SignIns, shown)
					}
				}
			})
		}
	}
}
