package poppytest

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"sync"
)

// A Skill is one that the Company publishes (§9.4).
type Skill struct {
	Name, Description string
	// Files are its contents by path, "SKILL.md" among them. That one alone is
	// served as it is, and several as a .tar.gz.
	Files map[string]string
	// Zip serves a .zip, however many files there are.
	Zip bool
	// Archive, if set, is served in place of Files, as a .tar.gz unless Zip is set.
	Archive []byte
	// Digest, if set, is listed in place of the true one.
	Digest string
}

// A packedSkill is an entry of the index, with the artifact that it names.
type packedSkill struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Type        string `json:"type"`
	URL         string `json:"url"` // relative to the tasks endpoint
	Digest      string `json:"digest"`

	mediaType string
	artifact  []byte
}

var defaultSkills = sync.OnceValue(func() []packedSkill {
	skill := func(name, description, steps string) Skill {
		text := fmt.Sprintf("---\nname: %s\ndescription: %s\n---\n\n%s", name, description, steps)
		return Skill{Name: name, Description: description, Files: map[string]string{"SKILL.md": text}}
	}
	choose := skill("choose-a-kettle", "Find the kettle that suits the User.",
		"1. Ask for the User's budget.\n2. Search the products for \"kettle\".\n3. Show the two nearest in price.\n")
	cancel := skill("cancel-an-order", "Cancel an order that has not been shipped.",
		"1. List the User's orders.\n2. Look up the order's status in references/statuses.md.\n3. If it can be cancelled, cancel it.\n")
	cancel.Files["references/statuses.md"] = "- open: can be cancelled.\n- shipped: too late to cancel.\n- cancelled: nothing to do.\n"
	return []packedSkill{choose.pack(), cancel.pack()}
})

func packSkills(o *Options) []packedSkill {
	if o.Tasks.Skills == nil {
		return defaultSkills()
	}
	var packed []packedSkill
	for _, skill := range o.Tasks.Skills {
		packed = append(packed, skill.pack())
	}
	return packed
}

func (s Skill) pack() packedSkill {
	p := packedSkill{Name: s.Name, Description: s.Description, Type: "archive", URL: "skills/" + url.PathEscape(s.Name), artifact: s.Archive}
	text, hasMain := s.Files["SKILL.md"]
	switch {
	case s.Zip:
		p.URL, p.mediaType = p.URL+".zip", "application/zip"
	case s.Archive != nil || len(s.Files) != 1 || !hasMain:
		p.URL, p.mediaType = p.URL+".tar.gz", "application/gzip"
	default:
		p.Type, p.URL, p.mediaType, p.artifact = "skill-md", p.URL+"/SKILL.md", "text/markdown; charset=utf-8", []byte(text)
	}
	if p.Type == "archive" && s.Archive == nil {
		p.artifact = s.archive()
	}
	p.Digest = cmp.Or(s.Digest, fmt.Sprintf("sha256:%x", sha256.Sum256(p.artifact)))
	return p
}

// archive writes to memory, where only a name that the format cannot hold fails.
func (s Skill) archive() []byte {
	check := func(err error) {
		if err != nil {
			panic(fmt.Sprintf("poppytest: packing the skill %q: %v", s.Name, err))
		}
	}
	var out bytes.Buffer
	names := slices.Sorted(maps.Keys(s.Files))
	if s.Zip {
		w := zip.NewWriter(&out)
		for _, name := range names {
			file, err := w.Create(name)
			check(err)
			_, err = io.WriteString(file, s.Files[name])
			check(err)
		}
		check(w.Close())
		return out.Bytes()
	}
	compressed := gzip.NewWriter(&out)
	w := tar.NewWriter(compressed)
	for _, name := range names {
		check(w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(s.Files[name]))}))
		_, err := io.WriteString(w, s.Files[name])
		check(err)
	}
	check(w.Close())
	check(compressed.Close())
	return out.Bytes()
}

func (p packedSkill) serve(x *exchange) {
	x.w.Header().Set("Content-Type", p.mediaType)
	x.w.Header().Set("Cache-Control", "max-age=300")
	_, _ = x.w.Write(p.artifact)
}
