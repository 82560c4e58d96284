package hostconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/shell"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
)

// ErrNameTaken means that the file has some other server under the name.
var ErrNameTaken = errors.New("another server has that name")

// A Server is the gateway's entry in a host's file.
type Server struct {
	Name, Command string
	// Args returns the arguments, given those that the entry has now, if any.
	Args func(old []string) []string
}

// An entry is what is read of a server that a file has.
type entry struct {
	Command string   `json:"command"`
	Args    []string `json:"args"`
}

// updated returns the entry that s wants in place of old, which may be nil.
func (s Server) updated(old *entry) (entry, error) {
	if old == nil {
		return entry{s.Command, s.Args(nil)}, nil
	}
	// The folder of another program's may well be called poppy.
	program := old.Command[strings.LastIndexAny(old.Command, `/\`)+1:]
	if old.Command != s.Command && !strings.HasPrefix(strings.ToLower(program), shell.Program) || !slices.Contains(old.Args, "mcp") {
		return entry{}, ErrNameTaken
	}
	return entry{s.Command, s.Args(old.Args)}, nil
}

// Text returns a file that has only s, for a person to paste.
func (h Host) Text(s Server) (string, error) {
	text, err := h.edit(nil, s)
	return string(text), err
}

// Install adds s to the host's file or brings it up to date, and reports whether that
// changed it. An error is a [*textfile.WriteError], or else is about what the file holds.
func (h Host) Install(s Server) (changed bool, err error) {
	// The file can hold other servers' secrets.
	const private fs.FileMode = 0o600
	return textfile.Edit(h.Path, private, func(text []byte) ([]byte, error) { return h.edit(text, s) })
}

func (h Host) edit(text []byte, s Server) ([]byte, error) {
	if h.toml {
		return h.editTOML(text, s)
	}
	return h.editJSON(text, s)
}

// quote writes a string as both JSON and TOML read it.
func quote(text string) string {
	var quoted bytes.Buffer
	encoder := json.NewEncoder(&quoted)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // A string always encodes.
	return strings.ReplaceAll(strings.TrimSpace(quoted.String()), "\x7f", `\u007f`)
}

func quoteAll(texts []string) string {
	var quoted []string
	for _, text := range texts {
		quoted = append(quoted, quote(text))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}
