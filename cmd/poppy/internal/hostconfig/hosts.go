// Package hostconfig adds a server to the configuration of an MCP host, and leaves
// every other byte of the file as it is.
package hostconfig

import (
	"cmp"
	"os"
	"path/filepath"
)

// A Host is a program that starts MCP servers.
type Host struct {
	// Name is what a person types, and Title what its maker calls it.
	Name, Title string
	// Path is the file that applies to all of the user's projects.
	Path string

	// folder exists once the host has been run.
	folder string
	// section holds the servers. typed means that an entry names its transport.
	section     string
	typed, toml bool
}

// Present reports whether the host seems to be installed.
func (h Host) Present() bool { return exists(h.folder) || exists(h.Path) }

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Generic is the shape that most hosts read. It has no file.
var Generic = Host{section: "mcpServers"}

// Hosts returns the known hosts, with this user's paths on this system.
func Hosts() ([]Host, error) {
	home, err := os.UserHomeDir()
	if err != nil {
		return nil, err
	}
	// That is ~/Library/Application Support, %APPDATA% or ~/.config.
	config, err := os.UserConfigDir()
	if err != nil {
		return nil, err
	}
	in := func(h Host, file string, folder ...string) Host {
		h.folder = filepath.Join(folder...)
		h.Path, h.section = filepath.Join(h.folder, file), cmp.Or(h.section, Generic.section)
		return h
	}
	claudeCode := in(Host{Name: "claude-code", Title: "Claude Code", typed: true}, ".claude.json", cmp.Or(os.Getenv("CLAUDE_CONFIG_DIR"), home))
	claudeCode.folder = filepath.Join(home, ".claude")
	return []Host{
		in(Host{Name: "claude-desktop", Title: "Claude Desktop"}, "claude_desktop_config.json", claudeDesktopFolder(config)),
		claudeCode,
		in(Host{Name: "cursor", Title: "Cursor", typed: true}, "mcp.json", home, ".cursor"),
		in(Host{Name: "vscode", Title: "VS Code", section: "servers", typed: true}, "mcp.json", config, "Code", "User"),
		in(Host{Name: "windsurf", Title: "Windsurf"}, "mcp_config.json", home, ".codeium", "windsurf"),
		in(Host{Name: "codex", Title: "Codex", section: "mcp_servers", toml: true}, "config.toml", cmp.Or(os.Getenv("CODEX_HOME"), filepath.Join(home, ".codex"))),
		in(Host{Name: "gemini", Title: "Gemini CLI"}, "settings.json", cmp.Or(os.Getenv("GEMINI_CLI_HOME"), home), ".gemini"),
	}, nil
}

// claudeDesktopFolder prefers the copy of %APPDATA% that Windows gives an MSIX package.
func claudeDesktopFolder(config string) string {
	if local := os.Getenv("LOCALAPPDATA"); local != "" {
		packaged, _ := filepath.Glob(filepath.Join(local, "Packages", "Claude_*", "LocalCache", "Roaming", "Claude")) // No match is no error.
		if len(packaged) > 0 {
			return packaged[0]
		}
	}
	return filepath.Join(config, "Claude")
}
