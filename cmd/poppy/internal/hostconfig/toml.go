package hostconfig

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

var errInlineTable = errors.New("its servers are written as an inline table, which has to be edited by hand")

func (h Host) editTOML(text []byte, s Server) ([]byte, error) {
	old, err := h.readTOML(text, s.Name)
	if err != nil {
		return nil, err
	}
	want, err := s.updated(old)
	if err != nil {
		return nil, err
	}
	if old == nil {
		table := fmt.Sprintf("[%s.%s]\ncommand = %s\nargs = %s\n", h.section, s.Name, quote(want.Command), quoteAll(want.Args))
		text = textfile.AppendParagraph(text, table)
	}
	if old != nil && old.Command != want.Command {
		text = replaceTOML(text, quote(want.Command), h.section, s.Name, "command")
	}
	if old != nil && !slices.Equal(old.Args, want.Args) {
		text = replaceTOML(text, quoteAll(want.Args), h.section, s.Name, "args")
	}
	got, _ := h.readTOML(text, s.Name) // The text was sound before the edit.
	if got == nil || got.Command != want.Command || !slices.Equal(got.Args, want.Args) {
		return nil, errInlineTable
	}
	return text, nil
}

// readTOML returns the server with that name, or nil.
func (h Host) readTOML(text []byte, name string) (*entry, error) {
	var file map[string]any
	if err := toml.Unmarshal(text, &file); err != nil {
		if e, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, column := e.Position()
			return nil, fmt.Errorf("it is not valid TOML at line %d, column %d", line, column) // The text there may be a secret.
		}
		return nil, err
	}
	servers, isTable := file[h.section].(map[string]any)
	if !isTable && file[h.section] != nil {
		return nil, fmt.Errorf("its %s is not a table", h.section)
	}
	if servers[name] == nil {
		return nil, nil
	}
	server, _ := servers[name].(map[string]any)
	found := &entry{}
	found.Command, _ = server["command"].(string)
	args, _ := server["args"].([]any)
	for _, arg := range args {
		found.Args = append(found.Args, fmt.Sprint(arg))
	}
	return found, nil
}

// replaceTOML replaces the value at path, unless it is within an inline table.
func replaceTOML(text []byte, value string, path ...string) []byte {
	var parser unstable.Parser
	var table []string
	for parser.Reset(text); parser.NextExpression(); {
		node := parser.Expression()
		var names []string
		keyEnd := 0
		for key := node.Key(); key.Next(); {
			names = append(names, string(key.Node().Data))
			keyEnd = int(key.Node().Raw.Offset + key.Node().Raw.Length)
		}
		if node.Kind != unstable.KeyValue {
			table = names
		} else if slices.Equal(slices.Concat(table, names), path) {
			start := len(text) - len(bytes.TrimLeft(text[keyEnd:], " \t="))
			return slices.Concat(text[:start], []byte(value), text[node.Raw.Offset+node.Raw.Length:])
		}
	}
	return text
}
