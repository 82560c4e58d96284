package drafts

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// tasks answers for the tasks endpoint from poppy.json and the public list of
// excluded tasks, which gets nothing of the Session (0.3 §9).
func (t translator) tasks(x *pipeline.Exchange) (*http.Response, error) {
	coverage, resp := object{}, answer(http.StatusOK, nil)
	if t.excludedTasks != "" {
		public := x.To
		public.Kind = destination.Public
		client := &http.Client{Transport: guard.RoundTripFunc(func(req *http.Request) (*http.Response, error) { return x.Send(req, nil, public) })}
		list, err := guard.Get(x.Request.Context(), client, t.excludedTasks, guard.GetOptions{
			What: "the list of excluded tasks", Accept: "application/json", MaxBytes: t.limits.ResponseBytes, Timeout: t.limits.DocumentTimeout,
		})
		if err != nil {
			return nil, err
		}
		resp.Header = list.Header
		if list.Status != http.StatusOK {
			return restate(resp, list.Status, nil), nil
		}
		if parse(list.Body) == nil || ambiguous(list.Body) {
			return nil, fmt.Errorf("the list of excluded tasks at %s is not a sound JSON object", t.company.Domain)
		}
		coverage["excluded_tasks"] = parse(list.Body)["tasks"]
	}
	if t.feedbackEndpoint != "" {
		coverage.set("feedback", map[string]string{"endpoint": t.feedbackEndpoint})
	}
	if t.skillIndex != nil {
		coverage.set("skill_index", resolveSkills(parse(t.skillIndex), t.company.DocumentURL))
	}
	return restate(resp, http.StatusOK, encode(coverage)), nil
}

// resolveSkills makes the URLs in an index absolute. Package tasks judges the rest.
func resolveSkills(index object, documentURL string) object {
	var skills []json.RawMessage
	base, err := url.Parse(documentURL)
	if err != nil || json.Unmarshal(index["skills"], &skills) != nil {
		return index
	}
	for i, raw := range skills {
		skill := parse(raw)
		if resolved, err := base.Parse(skill.text("url")); err == nil && skill.text("url") != "" {
			skill.set("url", resolved.String())
			skills[i] = encode(skill)
		}
	}
	index.set("skills", skills)
	return index
}

// report sends feedback. In 0.2 it has a kind, and like every request a Session Token (§8).
func (t translator) report(x *pipeline.Exchange) (*http.Response, error) {
	body, to := x.Body, x.To
	if report := parse(body); t.feedbackKind && report != nil {
		report.set("kind", "missing")
		body = encode(report)
	}
	to.NoToken = !t.sessionTokens
	return x.Send(x.Request, body, to)
}
