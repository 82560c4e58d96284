package archive

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// finish picks the skill's folder, and replaces each link with what it leads to.
func (t *tree) finish(main string) (*FS, error) {
	root := t.root
	if root.children[main] == nil && len(root.children) == 1 {
		for _, only := range root.children {
			if only.isFolder() {
				root = only
			}
		}
	}
	root.parent = nil // from here on, a link above it escapes

	f := flattener{tally: tally{limits: t.limits}, open: map[*node]bool{}, followed: map[*node]*node{}}
	top, err := f.flatten(root, ".")
	if err != nil {
		return nil, err
	}
	if found := top.child(main); found == nil || found.IsDir() {
		return nil, fmt.Errorf("the archive has no %s at its root", main)
	}
	return &FS{root: top, weight: f.bytes + int64(f.entries)*entryWeight}, nil
}

// A flattener counts what it makes, since a few links to folders can stand for
// any number of files.
type flattener struct {
	tally
	open     map[*node]bool  // the folders and links on the way to the present one
	followed map[*node]*node // where each link leads
}

func (f *flattener) flatten(n *node, name string) (*entry, error) {
	e := &entry{name: path.Base(name), data: n.data, folder: n.isFolder()}
	if !e.folder {
		return e, nil
	}
	if f.open[n] {
		return nil, unsafe(name, "is a link to a folder that holds it")
	}
	f.open[n] = true
	defer delete(f.open, n)
	for _, childName := range slices.Sorted(maps.Keys(n.children)) {
		childPath := path.Join(name, childName)
		if len(childPath) > maxPath {
			return nil, bounded.Exceeded("the path "+plaintext.Quote(childPath), maxPath)
		}
		child, err := f.follow(n.children[childName])
		if errors.Is(err, errEscapes) {
			return nil, escapes(childPath)
		}
		if err != nil {
			return nil, unsafe(childPath, "is a link that leads in a circle")
		}
		if err := f.add(1, 0); err != nil {
			return nil, err
		}
		if child == nil {
			continue // a link to nothing
		}
		if err := f.add(0, int64(len(child.data))); err != nil {
			return nil, err
		}
		made, err := f.flatten(child, childPath)
		if err != nil {
			return nil, err
		}
		e.children = append(e.children, made)
	}
	return e, nil
}

var (
	errEscapes = errors.New("the link escapes")
	errCircle  = errors.New("the link leads to itself")
)

// follow returns n, or what it leads to if it is a link, or nil if that is
// nothing. It goes step by step as a kernel would, because ".." after another
// link is not what it looks like.
func (f *flattener) follow(n *node) (*node, error) {
	if n == nil || !n.isLink() {
		return n, nil
	}
	if to, ok := f.followed[n]; ok {
		return to, nil
	}
	if f.open[n] {
		return nil, errCircle
	}
	f.open[n] = true
	defer delete(f.open, n)

	at := n.parent
	lost, missing := false, 0 // missing is the depth below at, in folders that are not there
	for _, part := range segments(n.target) {
		switch {
		case part == ".." && missing > 0:
			missing--
		case part == "..":
			at = at.parent
			if at == nil {
				return nil, errEscapes
			}
		case missing > 0:
			missing++
		default:
			next, err := f.follow(at.children[part])
			if err != nil {
				return nil, err
			}
			if next == nil {
				lost, missing = true, 1
			} else {
				at = next
			}
		}
	}
	if lost {
		at = nil
	}
	f.followed[n] = at
	return at, nil
}
