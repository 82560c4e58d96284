package main

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"golang.org/x/sys/unix"
)

// A terminal is a command on a pseudo-terminal.
type terminal struct {
	*fixture
	cmd    *exec.Cmd
	master *os.File
	// screen is all that was written, and seen how much of it has been matched.
	screen string
	seen   int
}

func (d *fixture) onTerminal(args ...string) *terminal {
	d.Helper()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	d.Must(err)
	d.Must(unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	d.Must(err)
	p := &terminal{fixture: d, cmd: d.command(args...), master: os.NewFile(uintptr(fd), "terminal")}
	d.Cleanup(func() { _ = p.master.Close() })
	slave, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	d.Must(err)
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = slave, slave, slave
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	d.Must(p.cmd.Start())
	d.Must(slave.Close())
	return p
}

func (p *terminal) readMore() bool {
	buffer := make([]byte, 4096)
	n, err := p.master.Read(buffer)
	p.screen += string(buffer[:n])
	return err == nil
}

// expect waits for a pattern, and returns its last group.
func (p *terminal) expect(pattern string) string {
	p.Helper()
	for re := regexp.MustCompile(pattern); ; {
		if at := re.FindStringSubmatchIndex(p.screen[p.seen:]); at != nil {
			match := p.screen[p.seen:][at[len(at)-2]:at[len(at)-1]]
			p.seen += at[1]
			return match
		}
		if !p.readMore() {
			p.Fatalf("%q never came:\n%s", pattern, p.screen)
		}
	}
}

func (p *terminal) answer(pattern, keys string) {
	p.Helper()
	p.expect(pattern)
	_, err := p.master.WriteString(keys)
	p.Must(err)
}

func (p *terminal) echoes() bool {
	raw, err := p.master.SyscallConn()
	p.Must(err)
	var mode *unix.Termios
	p.Must(raw.Control(func(fd uintptr) { mode, err = unix.IoctlGetTermios(int(fd), unix.TCGETS) }))
	p.Must(err)
	return mode.Lflag&unix.ECHO != 0
}

func (p *terminal) exits(status int) string {
	p.Helper()
	for more := true; more; {
		more = p.readMore()
	}
	_ = p.cmd.Wait()
	if p.cmd.ProcessState.ExitCode() != status {
		p.Fatalf("%v, want status %d:\n%s", p.cmd.ProcessState, status, p.screen)
	}
	return p.screen
}

func TestOnATerminalACallAsksForSignInAndForEachRevision(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.Company.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms, OnlyApproved: true})
	p := d.onTerminal("call", shop, "cancelOrder", `{"order_id":"1001"}`)
	p.answer(`(?s)orders:write.*Sign in now\?`, "y\n")
	link := p.expect(`(https://id\S+)\s`)
	p.expect("Waiting for you to sign in")
	d.Must(d.Company.Consent(t.Context(), link))
	p.answer(`(?s)18\.50.*Approve\?`, "maybe\n")
	p.answer(`(?s)Type y or n.*Approve\?`, "y\n")
	p.expect(`terms have changed`)
	d.performed("cancelOrder", 0)
	p.answer(`(?s)17\.50.*Approve\?`, "YES\n")
	d.contains(p.exits(0), `"status": "cancelled"`)
	d.performed("cancelOrder", 1)
}

func TestOnATerminalOnlyAYesApproves(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	id := d.subscribeAsGateway()
	d.onTerminal("approve", id, "--yes").exits(1)
	for _, keys := range []string{"\n", "\x04", "\x03"} {
		p := d.onTerminal("approve", id)
		p.answer(`Approve\?`, keys)
		p.exits(1)
	}
	d.performed("subscribe", 0)
	p := d.onTerminal("approve", id)
	p.answer(`(?s)a@mail\.example.*Approve\?`, "y\n")
	d.contains(p.exits(0), "Performed.")

	p = d.onTerminal("call", shop, "subscribe", subscription)
	p.answer(`Approve\?`, "n\n")
	p.exits(1)
	d.ok("approvals").is("approvals", "[]")
	d.performed("subscribe", 1)
}

func TestOnATerminalCredentialsAreNotEchoed(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	bob, args := poppytest.Bob, []string{"signin", shop, "--scope", "orders:read", "--flow", "mediated"}
	secretly := func(p *terminal, label, keys string) {
		p.expect(label)
		for p.echoes() {
			time.Sleep(time.Millisecond)
		}
		p.answer("", keys)
	}
	p := d.onTerminal(args...)
	secretly(p, "Email.*: ", bob.Email+"\n")
	secretly(p, "Password.*: ", bob.Password+"\n")
	secretly(p, "One-time code: ", bob.OneTimeCode+"\n")
	if screen := p.exits(0); strings.Contains(screen, bob.Password) || strings.Contains(screen, bob.OneTimeCode) {
		t.Errorf("a secret was echoed:\n%s", screen)
	}

	p = d.onTerminal(args...)
	secretly(p, "Email.*: ", "\x03")
	p.exits(1)
	if !p.echoes() {
		t.Error("Ctrl-C left echo off")
	}
}

func TestOnlyATerminalGetsColourAndAQRCode(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	p := d.onTerminal("signin", shop, "--scope", "orders:read", "--flow", "device")
	p.answer(`(?s)█▀.*https://id`, "\x03")
	p.exits(1)

	colour := regexp.MustCompile("\x1b\\[[0-9;]*m")
	if !colour.MatchString(d.onTerminal("discover", shop).exits(0)) {
		t.Error("no colour on a terminal")
	}
	if e := d.run("discover", shop); strings.Contains(e.stdout+e.stderr, "\x1b") {
		t.Errorf("an escape sequence in a pipe: %v", e)
	}
	d.env = append(d.env, "NO_COLOR=1")
	if colour.MatchString(d.onTerminal("discover", shop).exits(0)) {
		t.Error("colour despite NO_COLOR")
	}
}

func TestABrowserOpensOnlyOnATerminalAndWhenWanted(t *testing.T) {
	d := publishedFixture(t, nil) // Not parallel: a fork while the script is being written would keep it from running.
	d.Must(os.WriteFile(d.path("browser"), []byte("#!/bin/sh\necho \"$1\" >> opened\n"), 0o700))
	args := []string{"signin", shop, "--scope", "orders:read"}
	j := d.start(args...)
	d.Must(d.Company.Consent(t.Context(), j.next().text("url")))
	j.wait().exits(0)
	p := d.onTerminal(append(args, "--no-browser")...)
	d.Must(d.Company.Consent(t.Context(), p.expect(`(https://id\S+)\s`)))
	p.exits(0)

	p = d.onTerminal(args...)
	link := p.expect(`(https://id\S+)\s`)
	var opened []byte
	for deadline := time.Now().Add(hangTimeout); len(opened) == 0 && time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		opened, _ = os.ReadFile(d.path("opened"))
	}
	if string(opened) != link+"\n" {
		t.Errorf("the browser opened %q, want only %q", opened, link)
	}
	p.answer("", "\x03")
	p.exits(1)
}

func TestOnATerminalChatListensAndAsks(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	p := d.onTerminal("chat", shop)
	p.answer("you> ", "kettle\n")
	p.expect(`(?s)Steel kettle.*you> `)
	d.Company.Conversations()[0].Say("Still there?")
	p.answer(`(?s)Still there\?.*you> `, "cancel order 1001\n")
	p.answer(`Sign in now\?`, "y\n")
	d.Must(d.Company.Consent(t.Context(), p.expect(`(https://id\S+)\s`)))
	p.answer(`Approve\?`, "y\n")
	p.answer("you> ", "\x04")
	d.contains(p.exits(0), "--conversation "+d.Company.Conversations()[0].ID())
	d.performed("cancelOrder", 1)
}

func TestChat_AsksAboutAnInvitation(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	id := d.ok("chat", shop, "specialist").text("conversation_id")
	p := d.onTerminal("chat", shop, "--conversation", id)
	p.answer(`(?s)A specialist has a question.*Accept\?`, "y\n")
	p.answer(`(?s)help desk.*you> `, "kettle\n")
	p.answer(`(?s)Steel kettle.*you> `, "/close\n")
	d.contains(p.exits(0), "--conversation "+id)
	if got := d.Company.Conversations()[1].Received(); len(got) != 1 || got[0].Text != "kettle" {
		t.Errorf("the Direct Conversation got %+v", got)
	}
}

func TestSignIn_OverSSH(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.env = append(d.env, "SSH_CONNECTION=127.0.0.1 50000 127.0.0.1 22")
	p := d.onTerminal("signin", shop, "--scope", "orders:write", "--no-browser")
	link := p.expect(`(https://id\S+)\s`)
	if !regexp.MustCompile(`ssh -N -L [1-9]\d+:127.0.0.1:[1-9]\d+ HOST`).MatchString(p.screen) || strings.Contains(link, "user_code") {
		t.Fatalf("want Direct Sign-In, and the port to forward:\n%s", p.screen)
	}
	d.Must(d.Company.Consent(t.Context(), link))
	d.contains(p.exits(0), "--scope orders:write --flow device --state", "Signed in")
}
