package tasks

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// indexSchema is compared, never fetched (§9.4).
const indexSchema = "https://schemas.agentskills.io/discovery/0.2.0/schema.json"

// maxSkipped bounds the notes, each of which is longer than what can cause it.
const maxSkipped = 50

var digestForm = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// parseCoverage reads each member and each entry on its own, so that a bad one
// costs only itself.
func parseCoverage(body []byte, endpoint *url.URL) (*Coverage, error) {
	var wire struct {
		Excluded json.RawMessage `json:"excluded_tasks"`
		Index    json.RawMessage `json:"skill_index"`
		Feedback json.RawMessage `json:"feedback"`
	}
	if err := strictjson.Unmarshal(body, &wire); err != nil {
		return nil, fmt.Errorf("the answer is not a JSON object: %w", err)
	}
	c := &Coverage{}
	c.readExcluded(wire.Excluded)
	c.readIndex(wire.Index, endpoint)
	c.readFeedback(wire.Feedback)
	return c, nil
}

func (c *Coverage) skip(what string, why error) {
	switch {
	case len(c.Skipped) < maxSkipped:
		c.Skipped = append(c.Skipped, what+": "+why.Error())
	case len(c.Skipped) == maxSkipped:
		c.Skipped = append(c.Skipped, "and more")
	}
}

// member decodes an optional member, and reports whether it is there and sound.
func (c *Coverage) member(name string, raw json.RawMessage, v any) bool {
	if len(raw) == 0 || string(raw) == "null" {
		return false
	}
	err := strictjson.Unmarshal(raw, v)
	if err != nil {
		c.skip(name, err)
	}
	return err == nil
}

func (c *Coverage) readExcluded(raw json.RawMessage) {
	var entries []json.RawMessage
	if !c.member("excluded_tasks", raw, &entries) {
		return
	}
	for i, raw := range entries {
		var entry struct {
			Task        string          `json:"task"`
			Alternative json.RawMessage `json:"alternative"`
		}
		err := strictjson.Unmarshal(raw, &entry)
		if err == nil && strings.TrimSpace(entry.Task) == "" {
			err = errors.New("it names no task")
		}
		if err != nil {
			c.skip(fmt.Sprint("excluded task ", i+1), err)
			continue
		}
		excluded := ExcludedTask{Task: entry.Task}
		if !c.member("the alternative to "+plaintext.Quote(entry.Task), entry.Alternative, &excluded.Alternative) {
			excluded.Alternative = nil
		}
		c.Excluded = append(c.Excluded, excluded)
	}
}

func (c *Coverage) readIndex(raw json.RawMessage, endpoint *url.URL) {
	var version struct {
		Schema string `json:"$schema"`
	}
	if !c.member("skill_index", raw, &version) {
		return
	}
	if version.Schema != indexSchema {
		c.skip("skill_index", fmt.Errorf("its $schema is %s, and only %s is known", plaintext.Quote(version.Schema), indexSchema))
		return
	}
	var index struct {
		Skills []json.RawMessage `json:"skills"`
	}
	if !c.member("skill_index", raw, &index) {
		return
	}
	listed := map[string]bool{}
	for i, raw := range index.Skills {
		info, err := parseSkillInfo(raw, endpoint)
		if err == nil && listed[info.Name] {
			err = errors.New("an earlier skill has that name")
		}
		if err != nil {
			c.skip(fmt.Sprintf("skill %d, %s", i+1, plaintext.Quote(info.Name)), err)
			continue
		}
		listed[info.Name] = true
		c.Skills = append(c.Skills, info)
	}
}

func parseSkillInfo(raw json.RawMessage, endpoint *url.URL) (info SkillInfo, err error) {
	if err := strictjson.Unmarshal(raw, &info); err != nil {
		return info, err
	}
	info.Digest = strings.ToLower(info.Digest)
	reference, err := url.Parse(info.URL)
	switch {
	case info.Type != TypeSkillMD && info.Type != TypeArchive:
		return info, fmt.Errorf("its type, %s, is unknown", plaintext.Quote(string(info.Type)))
	case strings.TrimSpace(info.Name) == "":
		return info, errors.New("it has no name")
	case !digestForm.MatchString(info.Digest):
		return info, errors.New(`its digest is not "sha256:" and 64 hex digits`)
	case info.URL == "" || err != nil:
		return info, errors.New("its url is missing or malformed")
	}
	info.URL = endpoint.ResolveReference(reference).String()
	_, err = guard.ParseHTTPS(info.URL)
	return info, err
}

func (c *Coverage) readFeedback(raw json.RawMessage) {
	var feedback struct {
		Endpoint string `json:"endpoint"`
	}
	if !c.member("feedback", raw, &feedback) {
		return
	}
	if _, err := guard.ParseHTTPS(feedback.Endpoint); err != nil {
		c.skip("feedback", err)
		return
	}
	c.feedback, c.TakesFeedback = feedback.Endpoint, true
}
