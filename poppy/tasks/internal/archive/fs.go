package archive

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"
)

// entryWeight is roughly what an entry takes in memory, its data aside.
const entryWeight = 256

// An FS is an unchanging tree of plain files and folders.
type FS struct {
	root   *entry
	weight int64
}

// Weight is roughly the memory that f holds, in bytes.
func (f *FS) Weight() int64 { return f.weight }

// Open implements [fs.FS].
func (f *FS) Open(name string) (fs.File, error) {
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrInvalid}
	}
	e := f.root
	if name != "." {
		for part := range strings.SplitSeq(name, "/") {
			e = e.child(part)
			if e == nil {
				return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
			}
		}
	}
	if e.folder {
		return &openFolder{opened: opened{e}, path: name, unread: e.children}, nil
	}
	return &openFile{opened{e}, bytes.NewReader(e.data)}, nil
}

// An entry is its own [fs.FileInfo].
type entry struct {
	name     string
	folder   bool
	data     []byte
	children []*entry // by name
}

func (e *entry) child(name string) *entry {
	i, found := slices.BinarySearchFunc(e.children, name, func(e *entry, name string) int { return strings.Compare(e.name, name) })
	if !found {
		return nil
	}
	return e.children[i]
}

func (e *entry) Name() string       { return e.name }
func (e *entry) Size() int64        { return int64(len(e.data)) }
func (e *entry) ModTime() time.Time { return time.Time{} }
func (e *entry) IsDir() bool        { return e.folder }
func (e *entry) Sys() any           { return nil }

// Mode never marks a file as executable, so that neither does os.CopyFS.
func (e *entry) Mode() fs.FileMode {
	if e.folder {
		return fs.ModeDir | 0o555
	}
	return 0o444
}

type opened struct{ entry *entry }

func (o opened) Stat() (fs.FileInfo, error) { return o.entry, nil }
func (o opened) Close() error               { return nil }

type openFile struct {
	opened
	*bytes.Reader
}

type openFolder struct {
	opened
	path   string
	unread []*entry
}

func (d *openFolder) Read([]byte) (int, error) {
	return 0, &fs.PathError{Op: "read", Path: d.path, Err: errors.New("is a directory")}
}

func (d *openFolder) ReadDir(count int) ([]fs.DirEntry, error) {
	if count > 0 && len(d.unread) == 0 {
		return nil, io.EOF
	}
	if count <= 0 || count > len(d.unread) {
		count = len(d.unread)
	}
	entries := make([]fs.DirEntry, count)
	for i := range entries {
		entries[i] = fs.FileInfoToDirEntry(d.unread[i])
	}
	d.unread = d.unread[count:]
	return entries, nil
}
