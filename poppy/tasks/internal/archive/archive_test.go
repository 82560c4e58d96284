package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
)

var roomy = Limits{Bytes: 1 << 20, Entries: 100}

// An item is "name=content", "name/", "name->symlink target" or "name=>hard link target".
type item = string

func split(it item) (kind byte, name, rest string) {
	for _, form := range []struct {
		mark string
		kind byte
	}{{"->", tar.TypeSymlink}, {"=>", tar.TypeLink}, {"=", tar.TypeReg}} {
		if name, rest, ok := strings.Cut(it, form.mark); ok {
			return form.kind, name, rest
		}
	}
	return tar.TypeDir, it, ""
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func gzipped(t testing.TB, data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	must(t, errors.Join(err, w.Close()))
	return out.Bytes()
}

func plainTar(t testing.TB, first []*tar.Header, items ...item) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range first {
		must(t, w.WriteHeader(h))
	}
	for _, it := range items {
		kind, name, rest := split(it)
		h := &tar.Header{Typeflag: kind, Name: name, Mode: 0o755}
		if kind == tar.TypeReg {
			h.Size = int64(len(rest))
		} else {
			h.Linkname, rest = rest, ""
		}
		must(t, w.WriteHeader(h))
		_, err := w.Write([]byte(rest))
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

func pack(t testing.TB, format Format, items ...item) []byte {
	if format == TarGzip {
		return gzipped(t, plainTar(t, nil, items...))
	}
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, it := range items {
		kind, name, rest := split(it)
		h := &zip.FileHeader{Name: name, Method: zip.Deflate}
		if kind == tar.TypeSymlink {
			h.SetMode(fs.ModeSymlink | 0o777)
		}
		file, err := w.CreateHeader(h)
		must(t, err)
		_, err = file.Write([]byte(rest))
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

// inEachFormat leaves out zip where there is a hard link, which it cannot hold.
func inEachFormat(t *testing.T, name string, items []item, check func(*testing.T, *FS, error)) {
	for label, format := range map[string]Format{"tar.gz": TarGzip, "zip": Zip} {
		if format == Zip && strings.Contains(strings.Join(items, " "), "=>") {
			continue
		}
		t.Run(name+"/"+label, func(t *testing.T) {
			files, err := Unpack(pack(t, format, items...), format, "SKILL.md", roomy)
			check(t, files, err)
		})
	}
}

// contents lists files as items, having checked that fsys is a sound one of plain files.
func contents(t *testing.T, fsys fs.FS) []item {
	t.Helper()
	must(t, fstest.TestFS(fsys, "SKILL.md"))
	var items []item
	must(t, fs.WalkDir(fsys, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		if info, _ := d.Info(); info.Mode() != 0o444 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
		data, err := fs.ReadFile(fsys, name)
		items = append(items, name+"="+string(data))
		return err
	}))
	return items
}

func TestArchivesAsPeopleMakeThemWork(t *testing.T) {
	usual := []item{"SKILL.md=s", "docs/a.md=a"}
	long := "docs/" + strings.Repeat("long-", 60) + "größe.md=a"
	for name, c := range map[string]struct{ in, want []item }{
		"plain":                  {usual, usual},
		"dot prefixes":           {[]item{"./", "./SKILL.md=s", "./docs/", "./docs//a.md=a"}, usual},
		"folder after its files": {[]item{"docs/a.md=a", "docs/", "docs/", "SKILL.md=s"}, usual},
		"macOS extras":           {[]item{"._.=x", "._SKILL.md=x", "SKILL.md=s", ".DS_Store=x", "Icon\r=", "docs/a.md=a", "__MACOSX/docs/._a.md=x"}, usual},
		"folder by name":         {[]item{"spares/", "spares/SKILL.md=s", "spares/docs/a.md=a", "__MACOSX/spares/._SKILL.md=x"}, usual},
		"backslashes":            {[]item{"SKILL.md=s", `docs\`, `docs\a.md=a`}, usual},
		"long name":              {[]item{"SKILL.md=s", long}, []item{"SKILL.md=s", long}},
		"dot files":              {[]item{"SKILL.md=s", ".env.example=e", "..a=b"}, []item{"..a=b", ".env.example=e", "SKILL.md=s"}},
		"link to a file":         {[]item{"SKILL.md->docs/../docs/a.md", "docs/a.md=a"}, []item{"SKILL.md=a", "docs/a.md=a"}},
		"link to a folder":       {[]item{"SKILL.md=s", "v2/a.md=a", "docs->v2"}, append(slices.Clone(usual), "v2/a.md=a")},
		"link to nothing":        {append([]item{"gone->docs/x/y"}, usual...), usual},
		"hard link":              {[]item{"./p/SKILL.md=s", "./p/README=>./p/SKILL.md"}, []item{"README=s", "SKILL.md=s"}},
	} {
		inEachFormat(t, name, c.in, func(t *testing.T, files *FS, err error) {
			must(t, err)
			if got := contents(t, files); !slices.Equal(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestUnpack_PAXHeadersAndUTF8Names(t *testing.T) {
	files, err := Unpack(gzipped(t, plainTar(t, []*tar.Header{
		{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{"comment": "4b825dc6"}},
		{Name: "empty", PAXRecords: map[string]string{"SCHILY.xattr.com.apple.provenance": "\x01\x02"}},
	}, "SKILL.md=s", "café=c")), TarGzip, "SKILL.md", roomy)
	must(t, err)
	if got := contents(t, files); !slices.Equal(got, []item{"SKILL.md=s", "café=c", "empty="}) {
		t.Errorf("tar: %q", got)
	}
	files, err = Unpack(pack(t, Zip, "SKILL.md=s", "café=c"), Zip, "SKILL.md", roomy)
	must(t, err)
	if got := contents(t, files); !slices.Equal(got, []item{"SKILL.md=s", "café=c"}) {
		t.Errorf("zip: %q", got)
	}
}

func TestUnpack_NameNotInUTF8(t *testing.T) {
	for _, format := range []Format{TarGzip, Zip} {
		_, err := Unpack(pack(t, format, "SKILL.md=s", "caf\x82=c"), format, "SKILL.md", roomy)
		if err == nil || !strings.Contains(err.Error(), "is not UTF-8") {
			t.Errorf("%v: got %v", format, err)
		}
	}
}

func TestWhatTheTarProgramWritesWorks(t *testing.T) {
	if _, err := exec.LookPath("tar"); err != nil && os.Getenv("CI") != "true" {
		t.Skip("needs tar")
	}
	dir := filepath.Join(t.TempDir(), "spares")
	must(t, os.CopyFS(dir, fstest.MapFS{"SKILL.md": {Data: []byte("s")}, "docs/a.md": {Data: []byte("a")}}))
	must(t, os.Link(filepath.Join(dir, "SKILL.md"), filepath.Join(dir, "docs", "b.md")))
	for _, args := range [][]string{{"-C", dir, "."}, {"--format=pax", "-C", filepath.Dir(dir), "spares"}} {
		data, err := exec.CommandContext(t.Context(), "tar", append([]string{"-czf", "-"}, args...)...).Output()
		must(t, err)
		files, err := Unpack(data, TarGzip, "SKILL.md", roomy)
		must(t, err)
		if got := contents(t, files); !slices.Equal(got, []item{"SKILL.md=s", "docs/a.md=a", "docs/b.md=s"}) {
			t.Errorf("tar %q: %q", args, got)
		}
	}
}

func TestUnsafeArchivesAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		in   []item
		want string
	}{
		"parent":                    {[]item{"../x=x"}, `".."`},
		"parent inside":             {[]item{"a/../x=x"}, `".."`},
		"parent by backslash":       {[]item{`..\x=x`}, `".."`},
		"parent under an extra":     {[]item{"__MACOSX/../../x=x"}, `".."`},
		"absolute":                  {[]item{"/x=x"}, "absolute"},
		"drive":                     {[]item{`./C:\x=x`}, "absolute"},
		"control character":         {[]item{"a\x1b[2J=x"}, "control"},
		"duplicate":                 {[]item{"./SKILL.md=other"}, "twice"},
		"file and folder":           {[]item{"a/b=x", "a=x"}, "twice"},
		"beneath a link":            {[]item{"d/", "a->d", "a/b=x"}, "beneath"},
		"absolute link":             {[]item{"a->/x"}, "outside"},
		"link up":                   {[]item{"d/a->../../x"}, "outside"},
		"link up through a link":    {[]item{"d/e/up->../../f", "f/", "a->d/e/up/../../x"}, "outside"},
		"link up through a gap":     {[]item{"a->gone/../../x"}, "outside"},
		"hard link up":              {[]item{"a=>../x"}, "outside"},
		"hard link to nothing":      {[]item{"a=>x"}, "hard link"},
		"hard link moves a symlink": {[]item{"d/a->../SKILL.md", "b=>d/a"}, "outside"},
		"circle":                    {[]item{"a->b", "b->a"}, "circle"},
		"link to its own folder":    {[]item{"d/a->.."}, "holds it"},
	} {
		inEachFormat(t, name, append([]item{"SKILL.md=s"}, c.in...), func(t *testing.T, _ *FS, err error) {
			if !errors.Is(err, ErrUnsafe) || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\x1b") {
				t.Errorf("got %v, want an unsafe archive and %q", err, c.want)
			}
		})
	}
	inEachFormat(t, "link out of the only folder", []item{"p/SKILL.md=s", "p/a->../p/SKILL.md"}, func(t *testing.T, _ *FS, err error) {
		if !errors.Is(err, ErrUnsafe) {
			t.Errorf("got %v", err)
		}
	})
	pipe := gzipped(t, plainTar(t, []*tar.Header{{Typeflag: tar.TypeFifo, Name: "pipe"}}, "SKILL.md=s"))
	if _, err := Unpack(pipe, TarGzip, "SKILL.md", roomy); !errors.Is(err, ErrUnsafe) {
		t.Errorf("a named pipe: %v", err)
	}
}

func TestLimitsAreExactAndCountLinksAsCopies(t *testing.T) {
	numbered := func(count int, form string) (items []item) {
		for i := range count {
			items = append(items, fmt.Sprintf(form, i, i+1))
		}
		return items
	}
	half := strings.Repeat("x", 1<<19)
	for name, c := range map[string]struct {
		in   []item
		want string // "" if it fits
	}{
		"bytes at the limit":   {[]item{"a=" + half, "b=" + half[1:]}, ""},
		"bytes past it":        {[]item{"a=" + half, "b=" + half}, "1 MiB"},
		"bytes in extras":      {[]item{"._a=" + half, "._b=" + half}, "1 MiB"},
		"bytes by a link":      {[]item{"a=" + half, "b->a"}, "1 MiB"},
		"bytes by a hard link": {[]item{"a=" + half, "b=>a"}, "1 MiB"},
		"entries at the limit": {numbered(99, "f%d=%d"), ""},
		"entries past it":      {numbered(100, "f%d=%d"), "100 entries"},
		"one folder often":     {slices.Repeat([]item{"d/"}, 100), "100 entries"},
		"implied folders":      {[]item{strings.Repeat("d/", 100) + "f=x"}, "100 entries"},
		"doubling links":       {slices.Concat(numbered(30, "d%d/a->../d%d"), numbered(30, "d%d/b->../d%d")), "100 entries"},
		"long path":            {[]item{strings.Repeat("n", 4097) + "=x"}, "4 KiB"},
		"long path by links":   {numbered(4, "d%d/"+strings.Repeat("n", 2000)+"->../d%d"), "4 KiB"},
	} {
		inEachFormat(t, name, append([]item{"SKILL.md=s"}, c.in...), func(t *testing.T, _ *FS, err error) {
			if c.want == "" {
				must(t, err)
			} else if !errors.Is(err, bounded.ErrTooLarge) || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want the limit of %s", err, c.want)
			}
		})
	}
	_, err := Unpack(pack(t, TarGzip, "SKILL.md=s"), TarGzip, "SKILL.md", Limits{math.MaxInt64, math.MaxInt})
	must(t, err)
}

// Each archive ends before its content, so only the header can have been the cause.
func TestADeclaredSizePastTheLimitIsRefusedUnread(t *testing.T) {
	var header, zipped bytes.Buffer
	must(t, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "SKILL.md", Size: 1 << 50}))
	w := zip.NewWriter(&zipped)
	_, err := w.CreateRaw(&zip.FileHeader{Name: "SKILL.md", UncompressedSize64: 1 << 50})
	must(t, errors.Join(err, w.Close()))
	for format, data := range map[Format][]byte{TarGzip: gzipped(t, header.Bytes()), Zip: zipped.Bytes()} {
		if _, err := Unpack(data, format, "SKILL.md", roomy); !errors.Is(err, bounded.ErrTooLarge) {
			t.Errorf("format %d: %v", format, err)
		}
	}
}

func TestAZipEntryLargerThanDeclaredIsRefused(t *testing.T) {
	var zipped bytes.Buffer
	w := zip.NewWriter(&zipped)
	file, err := w.CreateRaw(&zip.FileHeader{Name: "SKILL.md", CompressedSize64: 5000, UncompressedSize64: 1})
	must(t, err)
	_, err = file.Write(make([]byte, 5000))
	must(t, errors.Join(err, w.Close()))
	if _, err := Unpack(zipped.Bytes(), Zip, "SKILL.md", roomy); !errors.Is(err, zip.ErrFormat) {
		t.Errorf("got %v", err)
	}
}

func TestEndlessExtendedHeadersAreRefused(t *testing.T) {
	one := plainTar(t, []*tar.Header{{Name: "a", PAXRecords: map[string]string{"comment": strings.Repeat("x", 1<<19)}}})
	extended := gzipped(t, one[:len(one)-3*512]) // without the file's own header and the end mark
	if _, err := Unpack(bytes.Repeat(extended, 1000), TarGzip, "SKILL.md", roomy); !errors.Is(err, bounded.ErrTooLarge) {
		t.Errorf("got %v", err)
	}
}

func TestWhatIsNoSkillSaysSo(t *testing.T) {
	sound := pack(t, TarGzip, "SKILL.md=s")
	for want, c := range map[string]struct {
		format Format
		data   []byte
	}{
		"neither a .tar.gz nor a .zip": {Unknown, []byte("<html>")},
		"not a .tar.gz":                {TarGzip, pack(t, Zip, "SKILL.md=s")},
		"not a sound .tar.gz":          {TarGzip, sound[:30]},
		"not a sound .zip":             {Zip, sound},
		"no SKILL.md at its root":      {Zip, pack(t, Zip, "a/SKILL.md=s", "b/SKILL.md=s")},
	} {
		if _, err := Unpack(c.data, c.format, "SKILL.md", roomy); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFormatGoesByMediaTypeThenExtensionThenContent(t *testing.T) {
	for _, c := range []struct {
		contentType, path, data string
		want                    Format
	}{
		{"application/zip", "/a.tar.gz", "\x1f\x8b", Zip},
		{"Application/GZIP; charset=binary", "/a.zip", "PK", TarGzip},
		{"application/octet-stream", "/A.ZIP", "\x1f\x8b", Zip},
		{"", "/a.tgz", "PK", TarGzip},
		{"", "/blobs/9f", "PK", Zip},
		{"binary/octet-stream", "/blobs/9f", "\x1f\x8b", TarGzip},
		{"text/html", "/", "<html>", Unknown},
	} {
		if got := FormatOf(c.contentType, c.path, []byte(c.data)); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

// The tar is compressed here, so that the fuzzer's changes reach its reader.
func FuzzUnpack(f *testing.F) {
	items := []item{"./SKILL.md=s", "d/a=a", "l->d", "d/up->../SKILL.md"}
	f.Add(pack(f, Zip, items...))
	f.Add(plainTar(f, nil, append(items, "h=>d/a")...))
	f.Fuzz(func(t *testing.T, data []byte) {
		forms := map[Format][]byte{Zip: data, TarGzip: gzipped(t, data)}
		for _, format := range slices.Sorted(maps.Keys(forms)) {
			if files, err := Unpack(forms[format], format, "SKILL.md", roomy); err == nil && len(contents(t, files)) > roomy.Entries {
				t.Error("too many files")
			}
		}
	})
}
