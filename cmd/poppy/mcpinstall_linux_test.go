package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestMCPInstall_EachHost(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	for host, file := range map[string]string{
		"claude-desktop": "config/Claude/claude_desktop_config.json", "claude-code": ".claude.json", "Cursor": ".cursor/mcp.json",
		"VS Code": "config/Code/User/mcp.json", "windsurf": ".codeium/windsurf/mcp_config.json", "codex": ".codex/config.toml", "gemini-cli": ".gemini/settings.json",
	} {
		printed := d.run("mcp", "install", host, "--print").exits(0).stdout
		d.ok("mcp", "install", host).is("hosts.0.path", d.path(file), "hosts.0.changed", "true")
		d.ok("mcp", "install", host).is("hosts.0.changed", "false")
		if got := string(d.read(file)); got != printed {
			t.Errorf("%s has\n%s\nand --print shows\n%s", file, got, printed)
		}
	}
	parse(t, string(d.read("config/Code/User/mcp.json"))).is("servers.poppy.type", "stdio", "servers.poppy.command", binary)
}

func TestMCPInstall_TheEntryWorksAndKeepsWhatWasThere(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.write("real.json", []byte(`{"mcpServers":{"poppy":{"command":"poppy","args":["mcp","--allow","shop.example","--user=old"]}}}`))
	d.Must(os.Chmod(d.path("real.json"), 0o640))
	d.Must(os.Symlink("real.json", d.path(".claude.json")))
	d.ok("mcp", "install", "claude-code", "--state", "state", "--cacert", "ca.pem", "--user", "carol")
	want := []string{"mcp", "--state", d.path("state"), "--user", "carol", "--cacert", d.path("ca.pem"), "--connect-to", d.Company.Addr(), "--allow", shop}
	parse(t, string(d.read("real.json"))).is("mcpServers.poppy.args", fmt.Sprint(want))
	if info, err := os.Stat(d.path(".claude.json")); err != nil || info.Mode().Perm() != 0o640 {
		t.Errorf("the file's mode changed: %v, %v", info, err)
	}

	d.write("real.json", []byte(`{"broken"`))
	d.contains(d.fails("unreadable_file", "mcp", "install", "claude-code").text("message"), "left as it is", "line ", "--print")

	d.flags = nil
	cmd := d.command(want...)
	cmd.Dir = t.TempDir()
	host, err := mcp.NewClient(&mcp.Implementation{Name: "host"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: cmd}, nil)
	d.Must(err)
	defer func() { d.Must(host.Close()) }()
	found, err := host.CallTool(t.Context(), &mcp.CallToolParams{Name: "poppy_call_tool", Arguments: object{"domain": shop, "name": "searchProducts", "arguments": object{"q": "kettle"}}})
	d.Must(err)
	if text := found.Content[0].(*mcp.TextContent).Text; !strings.Contains(text, "kettle-steel") {
		t.Errorf("the gateway answered %s", text)
	}
}
