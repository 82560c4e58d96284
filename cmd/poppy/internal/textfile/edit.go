package textfile

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/internal/client/statedir"
)

const (
	maxEdited = 256 << 20
	bom       = "\ufeff"
)

// A WriteError is a failure of [Edit] to save a file that it could read.
type WriteError struct{ error }

// Edit replaces a person's file, in one step, with what change makes of its text. A
// byte-order mark, the mode and a symbolic link stay. A file that is missing is empty,
// and is made with newMode. On any error the file is as it was.
func Edit(path string, newMode fs.FileMode, change func(text []byte) ([]byte, error)) (changed bool, err error) {
	path, mode := followLinks(path), newMode
	old, err := Read(path, maxEdited)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return false, err
	}
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	if !utf8.Valid(old) || bytes.Contains(old, []byte{0}) {
		return false, errors.New("it is not in UTF-8")
	}
	text := bytes.TrimPrefix(old, []byte(bom))
	edited, err := change(text)
	if err != nil || bytes.Equal(edited, text) {
		return false, err
	}
	if mode&0o200 == 0 {
		return false, &WriteError{errors.New("it is read-only")}
	}
	err = os.MkdirAll(filepath.Dir(path), 0o755)
	if err == nil {
		err = statedir.WriteFile(path, slices.Concat(old[:len(old)-len(text)], edited), mode)
	}
	if err != nil {
		return false, &WriteError{err}
	}
	return true, nil
}

// followLinks also follows a link to a file that does not exist yet.
func followLinks(path string) string {
	const maxLinks = 40
	for range maxLinks {
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			folder, _ := filepath.EvalSymlinks(filepath.Dir(path)) // The link was read through it.
			target = filepath.Join(folder, target)
		}
		path = target
	}
	return path
}

// Newline returns the line ending that text uses.
func Newline(text []byte) string {
	if bytes.Contains(text, []byte("\r\n")) {
		return "\r\n"
	}
	return "\n"
}

// AppendParagraph adds lines to text after an empty one, with text's line endings.
func AppendParagraph(text []byte, lines string) []byte {
	switch {
	case len(text) == 0:
	case bytes.HasSuffix(text, []byte("\n")):
		lines = "\n" + lines
	default:
		lines = "\n\n" + lines
	}
	return slices.Concat(text, []byte(strings.ReplaceAll(lines, "\n", Newline(text))))
}
