package main

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestGateway_HostPassesNoDesktop(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	d.setBrowser(`echo "$1 $DISPLAY $XAUTHORITY" > "$HOME/opened"; exit 1`)
	bare := slices.DeleteFunc(slices.Clone(d.env), func(entry string) bool { return strings.HasPrefix(entry, "BROWSER=") })
	browser := "BROWSER=" + d.path("browser") + " --new-window"
	with := func(entries ...string) { d.env = slices.Concat(bare, entries) }
	opens := func(call func(tool, arguments string) (string, bool), want string) {
		t.Helper()
		d.write("opened", nil)
		call("getCart", "{}")
		if got := strings.TrimSpace(string(d.read("opened"))); got != want {
			t.Errorf("the browser got %q, want %q", got, want)
		}
	}

	with()
	early := d.gateway(nil)
	with(browser, "DISPLAY=:71", "XAUTHORITY="+d.path("gone"))
	d.publish()
	opens(early, "--new-window :71")

	with(browser, "DISPLAY=:72", "XAUTHORITY="+d.path("ca.pem"))
	d.ok("mcp", "install", "--print")
	with(browser, "DISPLAY=:73", "SSH_CONNECTION=127.0.0.1 50000 127.0.0.1 22")
	d.ok("mcp", "install", "cursor")
	with()
	opens(d.gateway(nil), "--new-window :72 "+d.path("ca.pem"))

	with(browser, "DISPLAY=:74")
	opens(d.gateway(nil), "--new-window :74")
}

func TestBrowserCommand_FormsOfTheVariable(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	plain, spaced := dir+"/browser", dir+"/my browser"
	for _, path := range []string{plain, spaced} {
		if err := os.WriteFile(path, nil, 0o700); err != nil {
			t.Fatal(err)
		}
	}
	for browser, want := range map[string][]string{
		spaced:                     {spaced, "LINK"},
		plain + " --tab":           {plain, "--tab", "LINK"},
		plain + " '%s' --tab":      {plain, "LINK", "--tab"},
		dir + "/missing::" + plain: {plain, "LINK"},
	} {
		if cmd := browserCommand(environment{"BROWSER=" + browser}, "LINK"); cmd.Err != nil || !slices.Equal(cmd.Args, want) {
			t.Errorf("BROWSER=%s runs %q (%v), want %q", browser, cmd.Args, cmd.Err, want)
		}
	}
	if browserCommand(environment{"BROWSER=" + dir + "/missing"}, "LINK").Err == nil {
		t.Error("a missing browser was found")
	}
}
