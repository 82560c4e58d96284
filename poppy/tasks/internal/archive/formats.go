// Package archive unpacks an untrusted .tar.gz or .zip into memory, within limits.
package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"mime"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// ErrUnsafe is matched by the error for an entry that no honest archive has.
var ErrUnsafe = problem.Invalid.New("unsafe archive")

// Limits bound what an archive unpacks to, with each link counted as a copy.
type Limits struct {
	Bytes   int64
	Entries int
}

// A Format is a kind of archive.
type Format int

// The formats.
const (
	Unknown Format = iota
	TarGzip
	Zip
)

// FormatOf goes by the media type, then by the path's extension, as Agent Skills
// discovery asks. If neither tells, as at a content-addressed URL, the first
// bytes do.
func FormatOf(contentType, path string, data []byte) Format {
	mediaType, _, _ := mime.ParseMediaType(contentType)
	path = strings.ToLower(path)
	switch {
	case mediaType == "application/gzip", mediaType == "application/x-gzip":
		return TarGzip
	case mediaType == "application/zip", mediaType == "application/x-zip-compressed":
		return Zip
	case strings.HasSuffix(path, ".tar.gz"), strings.HasSuffix(path, ".tgz"):
		return TarGzip
	case strings.HasSuffix(path, ".zip"):
		return Zip
	case bytes.HasPrefix(data, []byte("\x1f\x8b")):
		return TarGzip
	case bytes.HasPrefix(data, []byte("PK")):
		return Zip
	}
	return Unknown
}

// Unpack returns the folder of the archive that holds the file main: the root,
// or else the root's only folder, which is what archiving a folder by name gives.
func Unpack(data []byte, format Format, main string, limits Limits) (*FS, error) {
	t := newTree(limits)
	var err error
	switch format {
	case TarGzip:
		err = t.readTarGzip(data)
	case Zip:
		err = t.readZip(data)
	default:
		err = errors.New("it is neither a .tar.gz nor a .zip")
	}
	if err != nil {
		return nil, err
	}
	return t.finish(main)
}

// Single returns a file system of one file.
func Single(name string, data []byte, limits Limits) (*FS, error) {
	t := newTree(limits)
	if err := t.addFile(name, int64(len(data)), bytes.NewReader(data)); err != nil {
		return nil, err
	}
	return t.finish(name)
}

// headerRoom is ample for one entry's tar headers, extended attributes included.
const headerRoom = 16 << 10

func (t *tree) readTarGzip(data []byte) error {
	unzipped, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return unreadable("it is not a .tar.gz", err)
	}
	// Package tar reads any number of extended headers for one entry, unseen.
	room := min(t.limits.Bytes, math.MaxInt64/4) + int64(min(t.limits.Entries, math.MaxInt32))*headerRoom
	r := tar.NewReader(bounded.Reader(unzipped, room, "the archive, with its headers,"))
	for {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return unreadable("it is not a sound .tar.gz", err)
		}
		if err := t.read.add(1, 0); err != nil {
			return err
		}
		name, target := h.Name, h.Linkname
		switch h.Typeflag {
		case tar.TypeXGlobalHeader: // git archive writes the commit's ID in one
			err = nil
		case tar.TypeDir:
			err = t.addFolder(name)
		case tar.TypeReg, tar.TypeGNUSparse:
			err = t.addFile(name, h.Size, r)
		case tar.TypeSymlink:
			err = t.addSymlink(name, target)
		case tar.TypeLink:
			err = t.addHardLink(name, target)
		default:
			err = unsafe(name, "is no file, folder or link")
		}
		if err != nil {
			return err
		}
	}
}

func (t *tree) readZip(data []byte) error {
	r, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) {
		return unreadable("it is not a sound .zip", err)
	}
	// The directory declares every size, and package zip holds each entry to it.
	declared := tally{limits: t.limits}
	for _, f := range r.File {
		if err := declared.add(1, zipSize(f)); err != nil {
			return err
		}
	}
	for _, f := range r.File {
		if err := t.addZipEntry(f); err != nil {
			return err
		}
	}
	return nil
}

func zipSize(f *zip.File) int64 { return int64(min(f.UncompressedSize64, math.MaxInt64)) }

func (t *tree) addZipEntry(f *zip.File) error {
	const encrypted = 1 // a bit of Flags
	name, kind := f.Name, f.Mode().Type()
	switch {
	case kind.IsDir() || strings.HasSuffix(name, `\`):
		return t.addFolder(name)
	case kind != 0 && kind != fs.ModeSymlink:
		return unsafe(name, "is no file, folder or link")
	case f.Flags&encrypted != 0:
		return fmt.Errorf("%s is encrypted", plaintext.Quote(name))
	}
	content, err := f.Open()
	if err != nil {
		return unreadable(plaintext.Quote(name)+" cannot be read", err)
	}
	defer content.Close()
	if kind != fs.ModeSymlink {
		return t.addFile(name, zipSize(f), content)
	}
	target, err := io.ReadAll(io.LimitReader(content, maxPath+1))
	if err != nil {
		return unreadable(plaintext.Quote(name)+" cannot be read", err)
	}
	return t.addSymlink(name, string(target))
}

func unreadable(what string, err error) error {
	if errors.Is(err, bounded.ErrTooLarge) {
		return err
	}
	return fmt.Errorf("%s: %w", what, err)
}

func unsafe(name, fault string) error {
	return fmt.Errorf("%w: %s %s", ErrUnsafe, plaintext.Quote(name), fault)
}
