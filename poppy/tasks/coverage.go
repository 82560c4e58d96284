package tasks

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
)

// Coverage is what a Company says about tasks to one Session. It may say
// something else to another, so ask again for each task rather than keep it (§9).
type Coverage struct {
	// Excluded are the tasks that the Company offers on none of its channels.
	Excluded []ExcludedTask
	// Skills are those that [Client.OpenSkill] can fetch.
	Skills []SkillInfo
	// TakesFeedback says whether [Client.Report] has anywhere to go.
	TakesFeedback bool
	// Skipped says, a line for each, which parts of the answer were left out and
	// why, such as a skill of an unknown type.
	Skipped []string

	feedback string
}

// An ExcludedTask is one that the Company chose not to offer (§9.1).
type ExcludedTask struct {
	// Task is a short phrase. Whether it is the User's task is the agent's judgment.
	Task string `json:"task"`
	// Alternative is another way to do it, or nil. It has only the references
	// that an agent may use.
	Alternative *operations.Alternative `json:"alternative,omitempty"`
}

// A SkillInfo is an entry of the Company's index of skills (§9.4).
type SkillInfo struct {
	Name        string    `json:"name"`
	Description string    `json:"description"`
	Type        SkillType `json:"type"`
	// URL is absolute, and HTTPS.
	URL string `json:"url"`
	// Digest is "sha256:" and 64 lowercase hex digits.
	Digest string `json:"digest"`
}

// A SkillType says how a skill is packed.
type SkillType string

// The types of skill.
const (
	TypeSkillMD SkillType = "skill-md" // a SKILL.md alone
	TypeArchive SkillType = "archive"  // a .tar.gz or a .zip, with supporting files
)

type coverageKey struct{ sid, endpoint string }

// Coverage returns the Company's excluded tasks and skills. The request carries
// no token. The answer is reused for as long as its cache headers allow, and
// never once the Session has a new sid.
//
// The result is the caller's own, and is never nil: with an error it is empty,
// and an agent can carry on with that (§9).
func (c *Client) Coverage(ctx context.Context) (*Coverage, error) {
	shared, _, err := c.current(ctx)
	if err != nil {
		return &Coverage{}, err
	}
	own := *shared
	own.Excluded, own.Skills, own.Skipped = slices.Clone(own.Excluded), slices.Clone(own.Skills), slices.Clone(own.Skipped)
	for i, excluded := range own.Excluded {
		own.Excluded[i].Alternative = c.usable(excluded.Alternative)
	}
	return &own, nil
}

// usable returns a copy of a with only the references that an agent may use.
func (c *Client) usable(a *operations.Alternative) *operations.Alternative {
	return a.Usable(c.session.Company())
}

// current returns the coverage of the present sid, which no one may change.
func (c *Client) current(ctx context.Context) (*Coverage, coverageKey, error) {
	// An answer is known to be a sid's only if that sid stood before and after.
	for range 3 {
		endpoint, err := c.endpoint()
		if err != nil {
			return nil, coverageKey{}, err
		}
		key := coverageKey{c.session.SID(), endpoint}
		coverage, err := c.coverage.Get(ctx, key, func(ctx context.Context, _ *cache.Entry[*Coverage]) (cache.Entry[*Coverage], error) {
			return c.fetchCoverage(ctx, endpoint)
		})
		if err != nil {
			return nil, key, problem.Errorf(c.domain(), "reading the tasks of %s: %w", c.domain(), err)
		}
		if c.session.SID() == key.sid {
			return coverage, key, nil
		}
	}
	return nil, coverageKey{}, fmt.Errorf("reading the tasks of %s: it keeps ending the Session", c.domain())
}

func (c *Client) fetchCoverage(ctx context.Context, endpoint string) (entry cache.Entry[*Coverage], err error) {
	limits := c.session.Limits()
	ctx, cancel := context.WithTimeout(ctx, limits.DocumentTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, endpoint, nil)
	if err != nil {
		return entry, guard.WithoutURL(err)
	}
	req.Header.Set("Accept", "application/json")
	resp, err := c.session.ClientFor(nil).Do(req)
	if err != nil {
		return entry, nameTimeout(ctx, limits.DocumentTimeout, guard.WithoutURL(err))
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return entry, statusError(resp)
	}
	entry.Expires = time.Now().Add(cache.Lifetime(resp.Header, 0, maxAge))
	body, err := bounded.Body(resp, limits.ResponseBytes, "the answer")
	if err != nil {
		return entry, nameTimeout(ctx, limits.DocumentTimeout, err)
	}
	entry.Value, err = parseCoverage(body, req.URL)
	return entry, err
}

func nameTimeout(ctx context.Context, limit time.Duration, err error) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("over the time limit of %v: %w", limit, err)
	}
	return err
}
