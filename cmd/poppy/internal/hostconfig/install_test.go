package hostconfig

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var (
	gateway  = Server{Name: "poppy", Command: `C:\poppy.exe`, Args: func([]string) []string { return []string{"mcp"} }}
	tomlHost = Host{section: "mcp_servers", toml: true}
)

func fileOf(t *testing.T, h Host, text string) Host {
	t.Helper()
	h.Path = filepath.Join(t.TempDir(), "config")
	if err := os.WriteFile(h.Path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return h
}

func TestInstall_KeepsAllElse(t *testing.T) {
	const added = "\"poppy\": {\n      \"command\": \"C:\\\\poppy.exe\",\n      \"args\": [\"mcp\"]\n    }"
	const whole = "{\n  \"mcpServers\": {\n    " + added + "\n  }\n}\n"
	const table = "[mcp_servers.poppy]\ncommand = \"C:\\\\poppy.exe\"\nargs = [\"mcp\"]\n"
	crlf := strings.NewReplacer("\n", "\r\n", "  ", "\t").Replace
	for _, c := range []struct {
		host       Host
		text, want string
	}{
		{Generic, "", whole},
		{Generic, "// mine", "// mine\n\n" + whole},
		{Generic, crlf("\ufeff{\n  \"z\": 1.10 // mine\n}\n"), crlf("\ufeff{\n  \"z\": 1.10, // mine\n" + whole[2:])},
		{Generic, "{\n  \"mcpServers\": {\n    \"b\": {},\n  },\n}// end", "{\n  \"mcpServers\": {\n    \"b\": {},\n    " + added + "\n  },\n}// end"},
		{Generic, `{"mcpServers":{"poppy":{"env":{"K":"v"},"command":"poppy" /*a*/,"args":["mcp","x"]}}}`, `{"mcpServers":{"poppy":{"env":{"K":"v"},"command":"C:\\poppy.exe" /*a*/,"args":["mcp"]}}}`},
		{tomlHost, "", table},
		{tomlHost, crlf("# mine\nnote = '''\n[mcp_servers.poppy]\n'''"), crlf("# mine\nnote = '''\n[mcp_servers.poppy]\n'''\n\n" + table)},
		{tomlHost, "[mcp_servers.\"poppy\"]\ncommand='poppy' # a\nargs = [\n'mcp', # b\n'x',\n] # c\nenv.K = 'v'\n", "[mcp_servers.\"poppy\"]\ncommand=\"C:\\\\poppy.exe\" # a\nargs = [\"mcp\"] # c\nenv.K = 'v'\n"},
	} {
		h := fileOf(t, c.host, c.text)
		for _, first := range []bool{true, false} {
			changed, err := h.Install(gateway)
			if got, _ := os.ReadFile(h.Path); err != nil || changed != first || string(got) != c.want {
				t.Errorf("from %q: changed %v, %v\ngot  %q\nwant %q", c.text, changed, err, got, c.want)
			}
		}
	}
}

func TestInstall_RefusesWhatItCannotRead(t *testing.T) {
	for host, texts := range map[Host][]string{
		Generic: {
			`{"key": s3cret}`, `{"a":1`, `[]`, `{"mcpServers":[]}`, `{"mcpServers":{},"mcpServers":{}}`, "\xff\xfe{\x00}\x00", "/* open",
			`{"mcpServers":{"poppy":{"url":"https://s3cret.example"}}}`, `{"mcpServers":{"poppy":{"command":"/poppy/other","args":["mcp"]}}}`,
		},
		tomlHost: {"key = s3cret", "mcp_servers = 1", "mcp_servers = { a = {} }", "[mcp_servers]\npoppy = { command = 'poppy', args = ['mcp'] }"},
	} {
		for _, text := range texts {
			h := fileOf(t, host, text)
			_, err := h.Install(gateway)
			if got, _ := os.ReadFile(h.Path); err == nil || strings.Contains(err.Error(), "s3cret") || string(got) != text {
				t.Errorf("%q became %q: %v", text, got, err)
			}
		}
	}
}
