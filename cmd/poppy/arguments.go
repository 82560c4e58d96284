package main

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/callargs"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// typedArguments are a call's arguments, before the tool's schema is known.
type typedArguments struct {
	object json.RawMessage
	pairs  []callargs.Pair
	// files are those that pairs name, by path.
	files map[string]tools.File
}

func (a *app) readArguments(ctx context.Context, given []string) (typed typedArguments, err error) {
	typed.files = map[string]tools.File{}
	for _, arg := range given {
		if typed.object == nil && isWholeObject(arg) {
			if typed.object, err = a.readObject(ctx, arg); err != nil {
				return typed, err
			}
			continue
		}
		pair, err := readPair(arg, typed.files)
		if err != nil {
			return typed, err
		}
		typed.pairs = append(typed.pairs, pair)
	}
	return typed, nil
}

// isWholeObject is true of all but a pair and a bare word, so that bad JSON is told as such.
func isWholeObject(arg string) bool {
	return !callargs.IsPair(arg) && (arg == "-" || strings.TrimSpace(arg) == "" || arg[0] == '@' || strings.ContainsAny(arg, "{["))
}

func (a *app) readObject(ctx context.Context, arg string) (_ json.RawMessage, err error) {
	data, source := []byte(arg), "ARGS"
	switch path, isFile := strings.CutPrefix(arg, "@"); {
	case arg == "-", arg == "@-":
		data, err = a.console.ReadAll(ctx, maxRequest)
	case isFile:
		source = path
		data, err = readArgumentFile(path)
	}
	if err != nil {
		return nil, err
	}
	object, err := callargs.Object(data)
	if err != nil {
		return nil, usagef("%s has to be one JSON object: %w", source, err)
	}
	return object, nil
}

func readPair(arg string, files map[string]tools.File) (callargs.Pair, error) {
	pair, err := callargs.ParsePair(arg)
	if err != nil {
		if info, statErr := os.Stat(arg); statErr == nil && info.Mode().IsRegular() {
			return pair, usagef("%q is not NAME=VALUE; to read the arguments from that file, put @ before it", arg)
		}
		return pair, usagef("%w", err)
	}
	switch path, isFile := strings.CutPrefix(pair.Value, "@"); {
	case strings.HasPrefix(path, "@") && isFile:
		pair.Value = path
	case isFile:
		data, err := readArgumentFile(path)
		if err != nil {
			return pair, fail(codeUnreadableFile, "%w. For a value that starts with @, write @@", err)
		}
		pair.Value = strings.TrimSuffix(strings.TrimSuffix(string(textfile.Decode(data)), "\n"), "\r")
		pair.File, files[path] = path, tools.File{Name: filepath.Base(path), Data: data, Picked: true}
	}
	if err := pair.Check(); err != nil {
		return pair, usagef("%w", err)
	}
	return pair, nil
}

// readArgumentFile expands ~, which no shell does after an @.
func readArgumentFile(path string) ([]byte, error) {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		path = filepath.Join(home, path[2:])
	}
	data, err := textfile.Read(path, maxRequest)
	if err != nil {
		return nil, unreadable(path, err)
	}
	return data, nil
}

// callTool types the pairs by the tool's schema, and calls it.
func (t typedArguments) callTool(ctx context.Context, set *tools.Set, name string) *tools.Result {
	if len(t.pairs) == 0 {
		return set.Call(ctx, name, t.object)
	}
	// The call itself says why a tool is not listed, as for want of a sign-in.
	var schema json.RawMessage
	if entry, err := set.Find(ctx, name); err == nil {
		schema = entry.InputSchema()
	}
	arguments, err := callargs.Build(t.object, t.pairs, schema)
	if err != nil {
		return &tools.Result{Err: fail(codeInvalidArguments, "nothing was sent: %w", err)}
	}
	return set.Call(ctx, name, arguments)
}
