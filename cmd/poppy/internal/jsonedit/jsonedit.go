// Package jsonedit changes one value in a JSON file that a person keeps, which may
// have comments and trailing commas. All other bytes stay as they are.
package jsonedit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"github.com/tailscale/hujson"
)

var firstIndent = regexp.MustCompile(`\n([ \t]+)"`)

// A document is a parsed file. at is the deepest value along a path, and missing the rest of that path.
type document struct {
	text    []byte
	at      hujson.Value
	missing []string
}

// find takes a file with no value in it for an empty object.
func find(text []byte, path []string) (*document, error) {
	root, err := hujson.Parse(append(slices.Clip(text), '\n')) // A last comment needs its line's end.
	if err != nil {
		withObject := textfile.AppendParagraph(text, "{}\n")
		root, _ = hujson.Parse(withObject)
		if root.Value == nil || root.StartOffset < len(text) {
			// The parser's own message quotes the text, which may be a secret.
			return nil, fmt.Errorf("it is not valid JSON at line %d", firstBadLine(text))
		}
		text = withObject
	}
	d := &document{text, root, path}
	for owner := "the file"; len(d.missing) > 0; d.missing = d.missing[1:] {
		object, ok := d.at.Value.(*hujson.Object)
		if !ok {
			return nil, fmt.Errorf("%s does not hold a JSON object", owner)
		}
		owner = strconv.Quote(d.missing[0])
		members := slices.DeleteFunc(slices.Clone(object.Members), func(m hujson.ObjectMember) bool {
			return m.Name.Value.(hujson.Literal).String() != d.missing[0]
		})
		if len(members) > 1 {
			return nil, fmt.Errorf("it has %s twice", owner)
		}
		if len(members) == 0 {
			break
		}
		d.at = members[0].Value
	}
	return d, nil
}

// Get decodes the value at a path of member names into v, if there is one.
func Get(text []byte, v any, path ...string) error {
	d, err := find(text, path)
	if err != nil || len(d.missing) > 0 {
		return err
	}
	value := d.at.Clone()
	value.Standardize()
	if json.Unmarshal(value.Pack(), v) != nil {
		return fmt.Errorf("its %s has an unexpected form", strings.Join(path, "."))
	}
	return nil
}

// Set puts value, which is JSON on one line, at path. It makes the objects on the way.
func Set(text []byte, value string, path ...string) ([]byte, error) {
	d, err := find(text, path)
	switch {
	case err != nil:
		return nil, err
	case len(d.missing) == 0:
		return slices.Concat(d.text[:d.at.StartOffset], []byte(value), d.text[d.at.EndOffset:]), nil
	case len(d.missing) > 1:
		if text, err = Set(text, "{}", path[:len(path)-1]...); err != nil {
			return nil, err
		}
		return Set(text, value, path...)
	}
	end := 0
	if members := d.at.Value.(*hujson.Object).Members; len(members) > 0 {
		end = members[len(members)-1].Value.EndOffset
	}
	name, _ := json.Marshal(d.missing[0]) // It is a string.
	return d.insert(end, string(name)+": "+value), nil
}

// Append adds value, which is JSON on one line, to the array at path. It makes the array if need be.
func Append(text []byte, value string, path ...string) ([]byte, error) {
	d, err := find(text, path)
	if err != nil {
		return nil, err
	}
	if len(d.missing) > 0 {
		if text, err = Set(text, "[]", path...); err != nil {
			return nil, err
		}
		return Append(text, value, path...)
	}
	array, ok := d.at.Value.(*hujson.Array)
	if !ok {
		return nil, fmt.Errorf("its %s is not a list", strings.Join(path, "."))
	}
	end := 0
	if n := len(array.Elements); n > 0 {
		end = array.Elements[n-1].EndOffset
	}
	return d.insert(end, value), nil
}

// insert adds a last item to the object or array at d.at, whose items end at lastEnd, or 0 if it has none.
func (d *document) insert(lastEnd int, item string) []byte {
	closing, newline, step := d.at.EndOffset-1, textfile.Newline(d.text), "  "
	if match := firstIndent.FindSubmatch(d.text); match != nil {
		step = string(match[1])
	}
	line := d.text[bytes.LastIndexByte(d.text[:d.at.StartOffset], '\n')+1:]
	margin := string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
	// The item follows any comments, so that each stays beside what it is about.
	at := len(bytes.TrimRight(d.text[:closing], " \t\r\n"))
	if end := bytes.IndexAny(d.text[at:closing], "\r\n"); end >= 0 {
		at += end
		item = newline + margin + step + item
	} else {
		item = newline + margin + step + item + newline + margin
	}
	edited := slices.Concat(d.text[:at], []byte(item), d.text[at:])
	if _, err := hujson.Parse(append(slices.Clip(edited), '\n')); err != nil && lastEnd > 0 { // There was no trailing comma.
		edited = slices.Insert(edited, lastEnd, ',')
	}
	return edited
}

// firstBadLine returns the first line after which text cannot go on to be valid, or else the last.
func firstBadLine(text []byte) int {
	lines := slices.Collect(bytes.Lines(text))
	return 1 + sort.Search(len(lines)-1, func(i int) bool {
		_, err := hujson.Parse(bytes.Join(lines[:i+1], nil))
		return err != nil && !errors.Is(err, io.ErrUnexpectedEOF)
	})
}
