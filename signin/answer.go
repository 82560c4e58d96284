package signin

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// An answer is what an OAuth endpoint sent back. Its body never reaches an error.
type answer struct {
	status int
	header http.Header
	// body may be only the start of what was sent.
	body []byte
	// members is the body's JSON object; if it has none, malformed says why.
	members   strictjson.Object
	malformed error
}

func newAnswer(status int, header http.Header, body []byte) *answer {
	a := &answer{status: status, header: header, body: plaintext.Decode(body)}
	a.malformed = strictjson.Check(a.body)
	if a.malformed != nil {
		return a
	}
	a.members = strictjson.Members(a.body)
	if a.members == nil {
		a.malformed = errors.New("it is another kind of JSON value")
	}
	return a
}

func (a *answer) is2xx() bool { return a.status/100 == 2 }

// succeeded allows for issuers that report errors with status 200.
func (a *answer) succeeded() bool { return a.is2xx() && a.text("error") == "" }

// namesWait reports whether the answer is a 429 that says when to try again.
func (a *answer) namesWait() bool {
	return a.status == http.StatusTooManyRequests && a.header.Get("Retry-After") != ""
}

// text returns a string member, or "".
func (a *answer) text(name string) string { return a.members.Text(name) }

// seconds reads a member that counts seconds, as a number or a string. It
// returns fallback if that is missing or not positive, and at most limit.
func (a *answer) seconds(name string, fallback, limit time.Duration) time.Duration {
	n, err := strconv.ParseFloat(strings.Trim(string(a.members[name]), `" `), 64)
	if err != nil && !errors.Is(err, strconv.ErrRange) || math.IsNaN(n) || n <= 0 {
		return fallback
	}
	return time.Duration(math.Ceil(min(n, limit.Seconds()))) * time.Second
}

// scopes reads the scope member, as a string or as an array of them. An entry may hold
// several scopes.
func (a *answer) scopes() (scopes []string, present bool) {
	raw := a.members["scope"]
	if raw == nil || string(raw) == "null" {
		return nil, false
	}
	if json.Unmarshal(raw, &scopes) == nil {
		return scopes, true
	}
	return []string{a.text("scope")}, true
}

// refreshToken finds the refresh token even in a body that is cut short or
// broken elsewhere, as the one that it replaces is already spent. Two different
// ones are as good as none.
func (a *answer) refreshToken() string {
	dec := json.NewDecoder(bytes.NewReader(a.body))
	if open, err := dec.Token(); !a.is2xx() || err != nil || open != json.Delim('{') {
		return ""
	}
	var found string
	for dec.More() {
		var value json.RawMessage
		name, err := dec.Token()
		if err != nil || dec.Decode(&value) != nil {
			break
		}
		var token string
		if name == "refresh_token" && json.Unmarshal(value, &token) == nil {
			if found != "" && token != found {
				return ""
			}
			found = token
		}
	}
	return found
}

// response restates the answer for x/oauth2, which fails on a member of an odd
// type, matches names in any case and reads text/plain as a form. lifetime and
// maxLifetime are the default and the limit of expires_in.
func (a *answer) response(lifetime, maxLifetime time.Duration) (*http.Response, error) {
	members := map[string]any{
		"expires_in": int64(a.seconds("expires_in", lifetime, maxLifetime) / time.Second),
		"interval":   int64(a.seconds("interval", defaultInterval, maxInterval) / time.Second),
	}
	for _, name := range []string{
		"error", "access_token", "token_type", "refresh_token",
		"device_code", "user_code", "verification_uri", "verification_url", "verification_uri_complete",
	} {
		if value := a.text(name); value != "" {
			members[name] = value
		}
	}
	body, err := json.Marshal(members)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: a.status,
		Header:     http.Header{"Content-Type": {"application/json"}},
		Body:       io.NopCloser(bytes.NewReader(body)),
	}, nil
}
