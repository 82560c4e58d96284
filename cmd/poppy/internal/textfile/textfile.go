// Package textfile reads files and text as people's tools save them.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrTooLarge means that there is more to read than the caller allows.
var ErrTooLarge = errors.New("it is too large")

// Read returns a file's bytes, if there are at most limit.
func Read(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }() // It was only read.
	return ReadAll(f, limit)
}

// ReadAll is [Read] for a stream.
func ReadAll(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%w: the limit is %d MiB", ErrTooLarge, limit>>20)
	}
	return data, err
}

// Decode removes a byte-order mark, and turns the UTF-16 that one announces into
// UTF-8. Anything else is copied as it is.
func Decode(data []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // It replaces what is malformed.
	return text
}
