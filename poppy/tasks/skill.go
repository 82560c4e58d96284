package tasks

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tasks/internal/archive"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const mainFile = "SKILL.md"

// A Skill is a read-only [fs.FS] in memory, with SKILL.md at its root. It holds
// only plain files and folders: a link is a copy of its target, and no file is
// executable. It is safe for concurrent use.
//
// A skill's scripts must not be run unless the User, or the agent's
// configuration, explicitly allows it (§9.4).
type Skill struct {
	info  SkillInfo
	files *archive.FS
}

// Info returns the skill's entry in the index.
func (s *Skill) Info() SkillInfo { return s.info }

// Open implements [fs.FS].
func (s *Skill) Open(name string) (fs.File, error) { return s.files.Open(name) }

// Text returns SKILL.md, front matter included, as UTF-8 with LF line ends,
// however it was saved.
func (s *Skill) Text() string {
	// Neither can fail: the file is there, and what is malformed is replaced.
	data, _ := fs.ReadFile(s.files, mainFile)
	data, _, _ = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}

// OpenSkill fetches the skill of that name in [Coverage.Skills]. The request has
// nothing of the Session. The digest is checked before a byte is interpreted. The
// skill is reused for as long as its cache headers allow and the index lists it.
func (c *Client) OpenSkill(ctx context.Context, name string) (*Skill, error) {
	skill, err := c.openSkill(ctx, strings.TrimSpace(name), false)
	if errors.Is(err, ErrDigest) {
		// Just after a skill is updated, the index or the file can be a stale copy.
		skill, err = c.openSkill(ctx, strings.TrimSpace(name), true)
	}
	return skill, err
}

func (c *Client) openSkill(ctx context.Context, name string, fresh bool) (*Skill, error) {
	coverage, key, err := c.current(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(coverage.Skills, func(info SkillInfo) bool { return info.Name == name })
	if i < 0 {
		return nil, problem.Errorf(c.domain(), "%w: %s lists none named %s", ErrNoSkill, c.domain(), plaintext.Quote(name))
	}
	info := coverage.Skills[i]
	skill, err := c.skills.Get(ctx, info, func(ctx context.Context, _ *cache.Entry[*Skill]) (cache.Entry[*Skill], error) {
		return c.fetchSkill(ctx, info, fresh)
	})
	if errors.Is(err, ErrDigest) && !fresh {
		c.coverage.Invalidate(key)
	}
	if err != nil {
		return nil, problem.Errorf(c.domain(), "the skill %s of %s cannot be used: %w", plaintext.Quote(name), c.domain(), err)
	}
	return skill, nil
}

func (c *Client) fetchSkill(ctx context.Context, info SkillInfo, fresh bool) (entry cache.Entry[*Skill], err error) {
	doc, err := hook.Of(c.session).Fetch(ctx, info.URL, guard.GetOptions{
		What: "it", MaxBytes: c.opts.MaxDownloadBytes, Timeout: c.opts.DownloadTimeout, Fresh: fresh,
		Verbatim: info.Type == TypeArchive,
	})
	if err != nil {
		return entry, err
	}
	if doc.Status != http.StatusOK {
		return entry, &poppy.StatusError{Status: doc.Status}
	}
	if got := fmt.Sprintf("sha256:%x", sha256.Sum256(doc.Body)); got != info.Digest {
		return entry, fmt.Errorf("%w: the index says %s, and the file has %s", ErrDigest, info.Digest, got)
	}

	limits := archive.Limits{Bytes: c.opts.MaxUnpackedBytes, Entries: c.opts.MaxEntries}
	var files *archive.FS
	if info.Type == TypeSkillMD {
		files, err = archive.Single(mainFile, doc.Body, limits)
	} else {
		files, err = archive.Unpack(doc.Body, archive.FormatOf(doc.Header.Get("Content-Type"), doc.URL.Path, doc.Body), mainFile, limits)
	}
	if err != nil {
		return entry, err
	}
	entry.Value, entry.Weight = &Skill{info: info, files: files}, files.Weight()
	entry.Expires = time.Now().Add(cache.Lifetime(doc.Header, 0, maxAge))
	return entry, nil
}
