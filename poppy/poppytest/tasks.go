package poppytest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"
)

// BadFeedback is broken by a report that is malformed or too long, or is of a
// task that the Company lists as excluded (§9.3).
const BadFeedback Rule = "bad feedback"

// TasksOptions describe a Company's tasks endpoint (§9).
type TasksOptions struct {
	// Off leaves the endpoint out of poppy.json.
	Off bool
	// Excluded are the excluded tasks. If nil, they are "Close an account", and
	// "Trade in an old kettle" with an alternative on the website.
	Excluded []ExcludedTask
	// Skills are the published skills. If nil, they are "choose-a-kettle", a
	// SKILL.md, and "cancel-an-order", a .tar.gz with references/statuses.md.
	Skills []Skill
	// NoFeedback takes no reports.
	NoFeedback bool
	// OnFeedback returns the alternative that answers a report, or nil for a
	// plain 202. By default only a task that mentions a gift card gets one.
	OnFeedback func(Feedback) *Alternative
	// MaxAge is how long a Session may reuse the answer. The default is five
	// minutes, and a negative value means no-store.
	MaxAge time.Duration
	// EditAnswer changes the answer for one caller before it is served.
	EditAnswer func(caller Caller, answer map[string]any)
}

// An ExcludedTask is one that the Company does not offer (§9.1).
type ExcludedTask struct {
	Task        string       `json:"task"`
	Alternative *Alternative `json:"alternative,omitempty"`
}

// An Alternative is another way to do a task (§9.2).
type Alternative struct {
	Instructions string      `json:"instructions,omitempty"`
	References   []Reference `json:"references,omitempty"`
}

// A Reference is where to do it. Type is "openapi", "mcp" or "web".
type Reference struct {
	Type        string `json:"type"`
	URL         string `json:"url"`
	OperationID string `json:"operation_id,omitempty"`
	Tool        string `json:"tool,omitempty"`
}

// Feedback is a report that the Company accepted (§9.3).
type Feedback struct {
	Task, Description string
	Caller            Caller
}

// Feedback returns the latest reports, oldest first, each as often as it came.
func (c *Company) Feedback() []Feedback {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(*stateOf[*latest[Feedback]](c))
}

// TasksURL returns the URL of the tasks endpoint. Reports go to "feedback" beside it.
func (c *Company) TasksURL() string { return tasksBase(c.options()) + "tasks" }

func tasksBase(o *Options) string { return "https://" + o.Domain + "/poppy/" }

func offerTasks(*Company) *offering {
	return &offering{
		state: &latest[Feedback]{},
		describe: func(o *Options, d document) {
			if !o.Tasks.Off {
				d.section("tasks")["endpoint"] = tasksBase(o) + "tasks"
			}
		},
		routes: func(o *Options) []*route {
			if o.Tasks.Off {
				return nil
			}
			skills := packSkills(o)
			routes := []*route{{
				method: http.MethodGet, url: tasksBase(o) + "tasks", place: placeTokenless,
				serve: func(x *exchange) { x.serveTasks(skills) },
			}}
			if !o.Tasks.NoFeedback {
				routes = append(routes, &route{method: http.MethodPost, url: tasksBase(o) + "feedback", place: placeService, serve: (*exchange).serveFeedback})
			}
			for _, skill := range skills {
				routes = append(routes, &route{method: http.MethodGet, url: tasksBase(o) + skill.URL, place: placeDocument, serve: skill.serve})
			}
			return routes
		},
	}
}

func excludedTasks(o *Options) []ExcludedTask {
	if o.Tasks.Excluded != nil {
		return o.Tasks.Excluded
	}
	return []ExcludedTask{
		{Task: "Close an account"},
		{Task: "Trade in an old kettle", Alternative: &Alternative{
			Instructions: "Trade-ins need photographs, which the User uploads in the trade-in form.",
			References:   []Reference{{Type: "web", URL: "https://" + o.Domain + "/trade-in"}},
		}},
	}
}

func (x *exchange) serveTasks(skills []packedSkill) {
	o := x.opts
	parts := map[string]any{"excluded_tasks": excludedTasks(o)}
	if len(skills) > 0 {
		parts["skill_index"] = map[string]any{"$schema": "https://schemas.agentskills.io/discovery/0.2.0/schema.json", "skills": skills}
	}
	if !o.Tasks.NoFeedback {
		parts["feedback"] = map[string]any{"endpoint": tasksBase(o) + "feedback"}
	}
	var answer map[string]any
	if err := recode(parts, &answer); err != nil {
		panic(err)
	}
	if o.Tasks.EditAnswer != nil {
		o.Tasks.EditAnswer(*x.caller, answer)
	}
	caching := "no-store"
	if o.Tasks.MaxAge >= 0 {
		caching = fmt.Sprintf("private, max-age=%d", cmp.Or(o.Tasks.MaxAge, 5*time.Minute)/time.Second)
	}
	x.w.Header().Set("Cache-Control", caching)
	writeJSON(x.w, http.StatusOK, answer)
}

func (x *exchange) serveFeedback() {
	report, problem := x.readFeedback()
	if problem != "" {
		x.refuse(x.reject(BadFeedback, badRequest("invalid_request", "%s (§9.3)", problem)))
		return
	}
	// With EditAnswer or new options, the agent may have been told something else.
	listed := x.opts.Tasks.EditAnswer == nil && !x.co.changed.Load()
	if listed && slices.ContainsFunc(excludedTasks(x.opts), func(e ExcludedTask) bool { return strings.EqualFold(e.Task, report.Task) }) {
		x.violate(BadFeedback, "the task %q is listed as excluded (§9.3)", report.Task)
	}
	x.co.mu.Lock()
	stateOf[*latest[Feedback]](x.co).add(report, x.opts.MaxLog)
	x.co.mu.Unlock()

	var alternative *Alternative
	switch {
	case x.opts.Tasks.OnFeedback != nil:
		alternative = x.opts.Tasks.OnFeedback(report)
	case strings.Contains(strings.ToLower(report.Task), "gift card"):
		alternative = &Alternative{
			Instructions: "The User can turn a gift card into store credit, which the next order uses.",
			References:   []Reference{{Type: "web", URL: "https://" + x.opts.Domain + "/gift-cards"}},
		}
	}
	if alternative == nil || x.edition().sessionTokens {
		x.w.WriteHeader(http.StatusAccepted)
		return
	}
	writeJSON(x.w, http.StatusOK, alternative)
}

func (x *exchange) readFeedback() (report Feedback, problem string) {
	var body map[string]any
	mediaType, _, _ := mime.ParseMediaType(x.r.Header.Get("Content-Type"))
	if mediaType != "application/json" || json.Unmarshal(x.body, &body) != nil {
		return report, "the report is not a JSON object"
	}
	report.Task, _ = body["task"].(string)
	report.Description, _ = body["description"].(string)
	report.Caller = *x.caller
	kind, hasKind := body["kind"]
	switch {
	case report.Task == "" || report.Description == "":
		problem = "a report needs a task and a description"
	case utf8.RuneCountInString(report.Task) > 200:
		problem = "the task has more than 200 characters"
	case utf8.RuneCountInString(report.Description) > 2000:
		problem = "the description has more than 2,000 characters"
	case x.co.holdsToken(x.body):
		problem = "the report holds a token"
	case x.edition().sessionTokens != hasKind || hasKind && kind != "missing":
		problem = `a report has the kind "missing" in version 0.2, and none in any other`
	}
	return report, problem
}
