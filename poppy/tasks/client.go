package tasks

import (
	"cmp"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tasks/internal/archive"
)

// Errors to test for with [errors.Is]. A skill over one of the limits in
// [Options] gives [poppy.ErrTooLarge].
var (
	// ErrNotOffered means that the Company lists no tasks endpoint. Carry on as if
	// it excluded nothing and had no skills.
	ErrNotOffered = problem.NotOffered.New("no tasks endpoint is listed")
	// ErrNoFeedback means that the Company takes no reports in this Session.
	ErrNoFeedback = problem.NotOffered.New("no feedback is taken")
	// ErrInvalidReport means that a [Report] is empty or too long. It was not sent.
	ErrInvalidReport = problem.New("invalid report", "invalid_report", "The report is empty or too long.")
	// ErrNoSkill means that the Company lists no skill of that name in this Session.
	ErrNoSkill = problem.New("no such skill", "unknown_skill", "{Company} lists no skill of that name.")
	// ErrDigest means that a skill's bytes are not those that the Company listed.
	ErrDigest = problem.Invalid.New("the digest does not match")
	// ErrUnsafe means that an archive has a path or a link that leaves the skill,
	// two entries with one name, or an entry that is no file, folder or link.
	ErrUnsafe = archive.ErrUnsafe
)

// Options bound what a skill can cost. A field that is zero or less has its default.
type Options struct {
	// MaxDownloadBytes bounds a SKILL.md or an archive as served. The default is 8 MiB.
	MaxDownloadBytes int64
	// DownloadTimeout bounds fetching it. The default is 30 seconds.
	DownloadTimeout time.Duration
	// MaxUnpackedBytes bounds the sum of a skill's files, and also the skills that a
	// Client keeps for reuse. The default is 32 MiB.
	MaxUnpackedBytes int64
	// MaxEntries bounds an archive's files, folders and links. The default is 2,000.
	MaxEntries int
}

func (o Options) withDefaults() Options {
	o.MaxDownloadBytes = cmp.Or(max(o.MaxDownloadBytes, 0), 8<<20)
	o.DownloadTimeout = cmp.Or(max(o.DownloadTimeout, 0), 30*time.Second)
	o.MaxUnpackedBytes = cmp.Or(max(o.MaxUnpackedBytes, 0), 32<<20)
	o.MaxEntries = cmp.Or(max(o.MaxEntries, 0), 2000)
	return o
}

// maxAge is the longest that anything is kept, whatever its headers allow.
const maxAge = 24 * time.Hour

// A Client reads the tasks endpoint in one Session. It holds what may be reused,
// so keep it as long as the Session. It is safe for concurrent use.
type Client struct {
	session *poppy.Session
	opts    Options

	coverage cache.Shared[coverageKey, *Coverage]
	skills   cache.Shared[SkillInfo, *Skill]
	reports  cache.Shared[string, receipt]
}

// New returns a Client for s, and sends nothing. Nil opts are the defaults. Its
// only error is [ErrNotOffered].
func New(s *poppy.Session, opts *Options) (*Client, error) {
	c := &Client{session: s, opts: cmp.Or(opts, &Options{}).withDefaults()}
	if _, err := c.endpoint(); err != nil {
		return nil, err
	}
	c.coverage.MaxWeight = 1 // only the present sid's is of any use
	c.skills.MaxWeight = c.opts.MaxUnpackedBytes
	c.reports.MaxWeight = 100
	return c, nil
}

func (c *Client) domain() string { return c.session.Company().Domain }

// endpoint is read anew each time, since poppy.json can change under a Session.
func (c *Client) endpoint() (string, error) {
	company := c.session.Company()
	if company.TasksEndpoint == "" {
		return "", problem.Errorf(company.Domain, "%w by %s", ErrNotOffered, company.Domain)
	}
	return company.TasksEndpoint, nil
}

func statusError(resp *http.Response) error {
	return &poppy.StatusError{Status: resp.StatusCode, Code: bounded.PeekCode(resp), RetryAfter: headers.AskedWait(resp.StatusCode, resp.Header)}
}
