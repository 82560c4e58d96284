package archive

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// maxPath is the longest path or link, in bytes, that Linux takes.
const maxPath = 4096

// A node is a folder if it has children, a symbolic link if it has a target, and
// otherwise a file.
type node struct {
	children map[string]*node
	target   string
	data     []byte
	parent   *node
}

func (n *node) isFolder() bool { return n.children != nil }
func (n *node) isLink() bool   { return n.target != "" }

func newFolder() *node { return &node{children: map[string]*node{}} }

// A tally counts against the limits.
type tally struct {
	limits  Limits
	entries int
	bytes   int64
}

func (t *tally) add(entries int, bytes int64) error {
	if entries > t.limits.Entries-t.entries {
		return fmt.Errorf("the archive is %w of %d entries", bounded.ErrTooLarge, t.limits.Entries)
	}
	if bytes > t.limits.Bytes-t.bytes {
		return bounded.Exceeded("what it unpacks to", t.limits.Bytes)
	}
	t.entries, t.bytes = t.entries+entries, t.bytes+bytes
	return nil
}

// A tree is an archive being read.
type tree struct {
	limits Limits
	root   *node
	// read counts the archive's entries and their bytes, even if they are dropped.
	// made counts the nodes, of which one long path can make many.
	read, made tally
}

func newTree(limits Limits) *tree {
	return &tree{limits: limits, root: newFolder(), read: tally{limits: limits}, made: tally{limits: limits}}
}

var absolute = regexp.MustCompile(`^([/\\]|[A-Za-z]:)`)

// segments splits at backslashes too: Windows PowerShell writes them, and they
// would separate folders if the skill were copied to a disk there.
func segments(path string) []string {
	parts := strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == '\\' })
	return slices.DeleteFunc(parts, func(part string) bool { return part == "." })
}

// isExtra reports whether a name is one that macOS adds of its own accord.
func isExtra(part string) bool {
	return part == "__MACOSX" || part == ".DS_Store" || part == "Icon\r" || strings.HasPrefix(part, "._")
}

// place puts n at name, and makes the folders above it.
func (t *tree) place(name string, n *node) error {
	parts := segments(name)
	switch {
	case len(name) > maxPath:
		return bounded.Exceeded("the path "+plaintext.Quote(name), maxPath)
	case absolute.MatchString(name) || len(parts) > 0 && absolute.MatchString(parts[0]):
		return unsafe(name, "is an absolute path")
	case slices.Contains(parts, ".."):
		return unsafe(name, `has ".." in its path`)
	case slices.ContainsFunc(parts, isExtra):
		return nil
	case !utf8.ValidString(name):
		return fmt.Errorf("the name %s is not UTF-8: pack the archive with a tool that writes UTF-8 names", plaintext.Quote(name))
	case strings.ContainsFunc(name, unicode.IsControl):
		return unsafe(name, "has a control character in its name")
	case len(parts) == 0 && !n.isFolder():
		return unsafe(name, "is no name for a file")
	}
	folder := t.root
	for i, part := range parts {
		last := i == len(parts)-1
		child := folder.children[part]
		switch {
		case child == nil:
			if err := t.made.add(1, 0); err != nil {
				return err
			}
			child = n
			if !last {
				child = newFolder()
			}
			child.parent, folder.children[part] = folder, child
		case !last && !child.isFolder():
			return unsafe(name, "lies beneath a file or a link")
		case last && (!child.isFolder() || !n.isFolder()):
			// Two readers could disagree on which of them counts.
			return unsafe(name, "is there twice")
		}
		folder = child
	}
	return nil
}

func (t *tree) addFolder(name string) error { return t.place(name, newFolder()) }

func (t *tree) addFile(name string, size int64, content io.Reader) (err error) {
	n := &node{}
	if err := t.place(name, n); err != nil {
		return err
	}
	if err := t.read.add(0, size); err != nil {
		return err
	}
	// Reading to the end has the checksum verified, and trusts no size with memory.
	if n.data, err = io.ReadAll(content); err != nil {
		return unreadable(plaintext.Quote(name)+" cannot be read", err)
	}
	return nil
}

func (t *tree) addSymlink(name, target string) error {
	switch {
	case target == "" || len(target) > maxPath:
		return unsafe(name, "is a link with no sound target")
	case absolute.MatchString(target):
		return escapes(name)
	}
	return t.place(name, &node{target: target})
}

// addHardLink gives a second name to an earlier entry, named from the archive's root.
func (t *tree) addHardLink(name, target string) error {
	parts := segments(target)
	if absolute.MatchString(target) || slices.Contains(parts, "..") {
		return escapes(name)
	}
	if slices.ContainsFunc(parts, isExtra) {
		return t.place(name, &node{})
	}
	n := t.root
	for _, part := range parts {
		n = n.children[part]
		if n == nil {
			break
		}
	}
	if n == nil || n.isFolder() {
		return unsafe(name, "is a hard link to no file of the archive")
	}
	return t.place(name, &node{data: n.data, target: n.target})
}

func escapes(name string) error { return unsafe(name, "is a link that leads outside the skill") }
