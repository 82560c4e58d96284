package poppytest

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

// NotInVersion is the rule that a request breaks if it uses what the Company's
// version does not have, or lacks what only that version needs.
const NotInVersion Rule = "not in this version"

// drafts is the state of what only 0.1 and 0.2 have. Company.mu guards it.
type drafts struct {
	operations map[string]*confirmable
}

// offerDrafts comes last, so that its routes replace those of 1.0.
func offerDrafts(c *Company) *offering {
	s := &drafts{operations: map[string]*confirmable{}}
	return &offering{state: s, routes: func(o *Options) (routes []*route) {
		e := o.edition()
		if !o.Tasks.Off && o.anyEdition(func(e edition) bool { return e.draft && !e.sessionTokens }) {
			routes = append(routes, documentRoute(excludedTasksURL(o), func(o *Options) any { return map[string]any{"tasks": excludedTasks(o)} }))
		}
		if e.draft {
			routes = append(routes, absent(http.MethodGet, tasksBase(o)+"tasks"), absent(http.MethodPost, o.origin()+websiteOperationsPath))
		}
		if e.sessionTokens {
			routes = slices.Concat(routes, c.tokenRoutes(o), s.operationRoutes(o))
		}
		if e.first {
			routes = append(routes, absent(http.MethodPost, tasksBase(o)+"feedback"))
		}
		return routes
	}}
}

// absent replaces an endpoint that the Company's version does not have.
func absent(method, url string) *route {
	return &route{method: method, url: url, place: placeUnchecked, serve: func(x *exchange) { x.refuse(x.notInVersion("there is no such endpoint")) }}
}

func (x *exchange) notInVersion(what string) *refusal {
	return x.rejectUnlessStale(NotInVersion, &refusal{status: http.StatusBadRequest, code: "invalid_request", description: "in this version " + what})
}

func excludedTasksURL(o *Options) string { return tasksBase(o) + "excluded-tasks.json" }

// rewriteAsDraft turns a 0.4 document into a draft's.
func (c *Company) rewriteAsDraft(o *Options, e edition, d document) {
	if web, ok := d["web"].(map[string]any); ok {
		delete(web, "disabled")
		delete(web, "unscoped")
	}
	extensions := map[string]any{}
	for name, entries := range d.section("extensions") {
		if name != "browser-control" {
			extensions[name] = objectsIn(entries)[0]
		}
	}
	if extensions["operations"] != nil {
		extensions["operations"] = map[string]any{"version": e.operations}
	}
	d["extensions"] = extensions

	delete(d, "tasks")
	if !o.Tasks.Off && !o.Tasks.NoFeedback && !e.first {
		d["feedback"] = map[string]any{"endpoint": tasksBase(o) + "feedback"}
	}
	if e.sessionTokens {
		c.describeTokenSessions(o, d, extensions)
		return
	}
	if o.Tasks.Off {
		return
	}
	d["excluded_tasks"] = map[string]any{"url": excludedTasksURL(o)}
	if skills := slices.Clone(packSkills(o)); len(skills) > 0 {
		for i := range skills {
			skills[i].URL = "../poppy/" + skills[i].URL // against the document's own URL
		}
		d["skill_index"] = map[string]any{"$schema": "https://schemas.agentskills.io/discovery/0.2.0/schema.json", "skills": skills}
	}
}

// describeTokenSessions writes auth and the resources as 0.1 and 0.2 have them (§3.1).
func (c *Company) describeTokenSessions(o *Options, d document, extensions map[string]any) {
	mediated, _ := extensions["mediated-sign-in"].(map[string]any)
	maps.DeleteFunc(extensions, func(name string, _ any) bool { return name != "operations" })
	if operations, ok := extensions["operations"].(map[string]any); ok {
		operations["endpoint"] = operationsURL(o)
	}
	if o.NoIssuer { // With no Sessions, there is only the website.
		maps.DeleteFunc(d, func(name string, _ any) bool { return name != "protocol_version" && name != "organization" })
		d.section("web")
		return
	}
	for _, api := range objectsIn(d["apis"]) {
		if api["type"] == "openapi" && o.APIResource {
			api["resource"] = o.APIURL
		}
	}

	auth := map[string]any{"issuer": o.Issuer.URL}
	d["auth"] = auth
	if !o.offersSignIn() {
		return
	}
	custom := map[string]any{}
	for name, s := range c.scopes(o) {
		if !strings.HasPrefix(name, "poppy:") {
			custom[name] = s.description
		}
	}
	auth["custom_scopes"] = custom
	scopes := slices.Sorted(maps.Keys(c.scopes(o)))
	for name, off := range map[string]bool{"direct": o.Issuer.NoDirect, "device": o.Issuer.NoDevice} {
		if !off {
			auth[name] = map[string]any{"scopes": scopes}
		}
	}
	if mediated != nil {
		auth["mediated"] = map[string]any{"endpoint": o.Issuer.endpoint("/mediated"), "scopes": scopes, "fields": mediated["fields"]}
	}
}

// readDraftVersion stands in for readVersions, and reports whether the request is
// in a draft. One is named by Poppy-Version only where it is not poppy.json's own.
func (x *exchange) readDraftVersion(caller *Caller) bool {
	named := x.r.Header.Get("Poppy-Version")
	switch {
	case x.opts.edition().draft && (named == "" || len(x.opts.SupportedVersions) == 0):
		caller.Version = x.opts.Version
		if named != "" {
			x.notInVersion("there is no Poppy-Version")
		}
	case editionOf(named).draft && x.opts.serves(named):
		caller.Version = named
	default:
		return false
	}
	if x.r.Header.Get("Poppy-Extensions") != "" {
		x.notInVersion("there is no Poppy-Extensions")
	}
	if x.route.place == placePage {
		x.notInVersion("Poppy-Session does not go to a page")
	}
	x.readDeclared(caller)
	return true
}

// readDeclared finds the extensions that both the agent's metadata and the Company list.
func (x *exchange) readDeclared(caller *Caller) {
	a, err := x.agent(caller.ClientID, "")
	if err != nil {
		return
	}
	e := editionOf(caller.Version)
	caller.Extensions = map[string]string{}
	for name, entry := range a.Extensions {
		offered := !e.sessionTokens && entry.Version == "1" && name != "browser-control"
		if name == "operations" {
			offered = entry.Version == e.operations && !x.opts.NoOperations
		}
		if offered {
			caller.Extensions[name] = entry.Version
		}
	}
}

// restateForDraft returns f as a draft's resource gives it.
func (x *exchange) restateForDraft(f *refusal) *refusal {
	e, restated := x.edition(), *f
	switch {
	case !e.draft:
	case f.code == "request_id_conflict":
		restated.code = "message_id_conflict"
	case f.code == "extension_required" && strings.HasPrefix(x.target(), x.opts.APIURL):
		x.w.Header().Set("WWW-Authenticate", `Bearer error="extension_required", extension="operations"`)
		restated.code, restated.extra = "", nil
	case e.sessionTokens && f.challenge && f.code == "":
		restated.status, restated.code, restated.scopes = http.StatusForbidden, "sign_in_required", nil
	}
	return &restated
}
