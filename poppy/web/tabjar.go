package web

import (
	"context"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/session"
)

const (
	// RFC 6265 §6.1 asks for 50 cookies a domain, of 4,096 bytes each.
	maxCookies     = 150
	maxCookieBytes = 8 << 10
)

// keptCookies are those of a Tab, signed in or out. They are stored.
type keptCookies struct {
	Cookies []keptCookie `json:"cookies,omitempty"`
	// Join is set for a browser that is signed in.
	Join keptJoin `json:"join,omitzero"`
}

// A keptCookie is a Set-Cookie header whose lifetime is absolute, and the URL that sent it.
type keptCookie struct {
	URL    string `json:"url"`
	Header string `json:"header"`
	// Key is equal for two cookies of which the later replaces the earlier.
	Key string `json:"key"`
}

type keptJoin struct {
	SID    string    `json:"sid"`
	Stamp  string    `json:"stamp"`
	Codes  []string  `json:"codes,omitempty"`
	UsedAt time.Time `json:"used_at"`
}

// A tabJar is a cookie jar that notes what it is given, since net/http's cannot be listed.
type tabJar struct {
	http.CookieJar
	// visit is the one that it serves, or nil if it is signed out.
	visit *Visit
	// tokens are those of the form that is being sent.
	tokens []string

	mu               sync.Mutex
	loaded, received []keptCookie
}

func (j *tabJar) SetCookies(u *url.URL, cookies []*http.Cookie) {
	j.CookieJar.SetCookies(u, cookies)
	j.mu.Lock()
	defer j.mu.Unlock()
	from := url.URL{Scheme: u.Scheme, Host: u.Host, Path: "/"}
	for _, given := range cookies {
		c := *given
		if c.MaxAge > 0 {
			c.Expires, c.MaxAge = time.Now().Add(time.Duration(min(c.MaxAge, int(400*24*time.Hour/time.Second)))*time.Second), 0
		}
		if !strings.HasPrefix(c.Path, "/") {
			c.Path = path.Dir("/" + strings.TrimPrefix(u.Path, "/")) // RFC 6265 §5.1.4
		}
		scope := u.Hostname()
		if c.Domain != "" {
			scope = strings.ToLower(strings.TrimPrefix(c.Domain, "."))
		}
		// Only a cookie that the jar could have taken may replace another.
		inScope := strings.HasSuffix("."+u.Hostname(), "."+scope) && keepsHostPrefix(given)
		if header := c.String(); inScope && header != "" && len(header) <= maxCookieBytes {
			j.received = withCookie(j.received, keptCookie{URL: from.String(), Header: header, Key: c.Name + ";" + scope + ";" + c.Path})
		}
	}
}

func withCookie(all []keptCookie, c keptCookie) []keptCookie {
	all = append(slices.DeleteFunc(all, func(old keptCookie) bool { return old.Key == c.Key }), c)
	return all[max(len(all)-maxCookies, 0):]
}

func (j *tabJar) restore(cookies []keptCookie) {
	j.loaded = cookies
	for _, kept := range cookies {
		u, urlErr := url.Parse(kept.URL)
		c, err := http.ParseSetCookie(kept.Header)
		if urlErr == nil && err == nil {
			j.CookieJar.SetCookies(u, []*http.Cookie{c})
		}
	}
}

var (
	secretCookieName = regexp.MustCompile(`(?i)sess|sid|token|[cx]srf|auth|secret`)
	plainWord        = regexp.MustCompile(`^[A-Z]?[a-z]{1,15}$`)
	randomLooking    = regexp.MustCompile(`^[\w.+=-]{20,}$`)
)

// secrets leaves out cookies such as a language or a town, which a page has every reason to show.
func (j *tabJar) secrets() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	secrets := slices.Clone(j.tokens)
	for _, kept := range slices.Concat(j.loaded, j.received) {
		c, err := http.ParseSetCookie(kept.Header)
		if err == nil && !plainWord.MatchString(c.Value) && (c.HttpOnly || secretCookieName.MatchString(c.Name) || randomLooking.MatchString(c.Value)) {
			decoded, _ := url.PathUnescape(c.Value)
			secrets = append(secrets, c.Value, decoded)
		}
	}
	return secrets
}

func (s site) signedOutJar(ctx context.Context, tokens []string) (*tabJar, error) {
	kept, err := load[keptCookies](ctx, s.record(signedOutRecord))
	if err != nil {
		return nil, err
	}
	jar := &tabJar{CookieJar: newJar(), tokens: tokens}
	jar.restore(kept.Cookies)
	return jar, nil
}

// saveJar adds what s.jar has received to what is stored, which other calls may have changed.
func (s site) saveJar(ctx context.Context) {
	name, join := signedOutRecord, keptJoin{}
	if v := s.jar.visit; v != nil {
		if !v.signedIn() {
			return
		}
		name, join = signedInRecord, keptJoin{SID: v.joined.sid, Stamp: v.joined.stamp, UsedAt: time.Now()}
		for _, code := range v.codes {
			join.Codes = append(join.Codes, code.Reveal())
		}
	}
	s.jar.mu.Lock()
	defer s.jar.mu.Unlock()
	keep(ctx, s, name, func(kept *keptCookies) bool {
		if kept.Join.SID != join.SID || kept.Join.Stamp != join.Stamp {
			kept.Cookies = nil
		}
		kept.Join = join
		for _, c := range s.jar.received {
			kept.Cookies = withCookie(kept.Cookies, c)
		}
		return len(kept.Cookies) > 0
	})
}

// storedVisit starts a Visit that has not joined. It ends with [Visit.suspend].
func (s site) storedVisit(ctx context.Context, tokens []string) (*Visit, error) {
	jar := &tabJar{CookieJar: newJar(), tokens: tokens}
	v, err := startVisit(ctx, s.session, &BrowseOptions{Browser: &httpBrowser{jar: jar}, MaxBytes: s.maxBytes})
	if err != nil {
		return nil, err
	}
	v.jar, jar.visit = jar, v
	return v, nil
}

// resume takes up the stored join, if that is of the Session as it is now and was
// used within maxIdle. The cookies of one sign-in never reach another.
func (v *Visit) resume(ctx context.Context, maxIdle time.Duration) (resumed bool, _ error) {
	kept, err := load[keptCookies](ctx, v.record(signedInRecord))
	if err != nil {
		return false, err
	}
	now, err := v.sessionState(ctx, false)
	if err != nil || now.stamp == "" || now != (sessionState{kept.Join.SID, kept.Join.Stamp}) {
		return false, err
	}
	v.jar.restore(kept.Cookies)
	for _, code := range kept.Join.Codes {
		v.rememberCode(session.NewSecret(code))
	}
	if time.Since(kept.Join.UsedAt) > maxIdle {
		return false, nil
	}
	v.joined = &joinedAs{now, true}
	v.transport.joined(now.sid)
	v.transport.setSignedIn(now.sid)
	return true, nil
}

func (v *Visit) suspend(ctx context.Context) {
	v.saveJar(ctx)
	_ = v.Close() // An httpBrowser's cannot fail.
}
