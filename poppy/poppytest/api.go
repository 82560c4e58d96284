package poppytest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
)

// A Route is an operation of the Company's API. It is listed in the OpenAPI
// description, and every request to it is verified.
type Route struct {
	// Method defaults to GET.
	Method string
	// Path is below the API's URL, and can have parameters: "/gifts/{id}".
	Path string
	// Name is the operationId, and the action's name in [Company.Performed].
	// Without one, the latter is the method and the path.
	Name    string
	Summary string
	// Scopes, if any, are demanded of the caller. The issuer offers them.
	Scopes []string
	// OpenAPI holds further members of the Operation Object, such as
	// "requestBody". Its "parameters" are added to those of the path.
	OpenAPI map[string]any

	// Terms, if set, makes the route an operation. Handler then runs only once
	// the terms are approved, at most once, and its answer is kept for retries.
	// An answer of 400 to 499 counts as not performed. To refuse at once, Terms
	// returns an [*Error].
	Terms func(*http.Request) (Terms, error)
	// Handler answers. [CallerOf] tells it who is calling.
	Handler http.HandlerFunc
}

// HandleAPI adds routes to the API, or replaces those with the same method and
// path. Add them before the agent reads the description, which it may cache.
func (c *Company) HandleAPI(routes ...Route) {
	for _, rt := range routes {
		if !strings.HasPrefix(rt.Path, "/") || rt.Handler == nil {
			panic(fmt.Sprintf("poppytest: the route %q needs a Path that starts with a slash, and a Handler", rt.Path))
		}
		rt.Method = strings.ToUpper(cmp.Or(rt.Method, http.MethodGet))
		c.mu.Lock()
		c.apiRoutes = append(slices.DeleteFunc(slices.Clone(c.apiRoutes), func(old Route) bool {
			return old.Method == rt.Method && pathParameter.ReplaceAllString(old.Path, "{}") == pathParameter.ReplaceAllString(rt.Path, "{}")
		}), rt)
		c.mu.Unlock()
	}
	c.publish()
}

func (c *Company) listedAPIRoutes() []Route {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.apiRoutes
}

// DescriptionURL returns the URL of the API's OpenAPI description.
func (c *Company) DescriptionURL() string { return descriptionURL(c.options()) }

func descriptionURL(o *Options) string { return o.APIURL + "/openapi.json" }

func offerAPI(c *Company) *offering {
	resources := func(o *Options) []string {
		if o.NoAPI || o.NoIssuer || !o.APIResource {
			return nil
		}
		return []string{o.APIURL}
	}
	return &offering{
		resources: resources,
		describe: func(o *Options, d document) {
			if !o.NoAPI {
				d.addAPI("openapi", descriptionURL(o), "Search products, fill a cart, buy, and read or cancel orders.")
			}
		},
		routes: func(o *Options) []*route {
			if o.NoAPI {
				return nil
			}
			routes := []*route{documentRoute(descriptionURL(o), func(o *Options) any { return c.description(o) })}
			for _, rt := range c.listedAPIRoutes() {
				url := o.APIURL + rt.Path
				if strings.HasSuffix(url, "/") {
					url += "{$}"
				}
				routes = append(routes, &route{method: rt.Method, url: url, place: placeService, resource: cmp.Or(resources(o)...), serve: rt.serve})
			}
			return routes
		},
	}
}

func (rt Route) serve(x *exchange) {
	x.w.Header().Set("Cache-Control", "no-store")
	if len(rt.Scopes) > 0 && !RequireScopes(x.w, x.r, rt.Scopes...) {
		return
	}
	if rt.Terms == nil {
		rt.Handler(x.w, x.r)
		return
	}
	x.serveAction(rt.action(x), func(result any) { replay(x.w, result.(*httptest.ResponseRecorder)) })
}

func replay(w http.ResponseWriter, recorded *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), recorded.Header().Clone())
	w.WriteHeader(recorded.Code)
	_, _ = w.Write(recorded.Body.Bytes())
}

// A handlerRefusal is a 4xx from a Route's handler, to be passed on as it is.
type handlerRefusal struct{ *httptest.ResponseRecorder }

func (handlerRefusal) Error() string { return "the handler refused" }

func (rt Route) action(x *exchange) *action {
	request := func() *http.Request {
		r := x.r.Clone(x.r.Context())
		r.Body = io.NopCloser(bytes.NewReader(x.body))
		return r
	}
	var content any = x.body
	if json.Valid(x.body) {
		content = json.RawMessage(x.body)
	}
	return &action{
		name: cmp.Or(rt.Name, rt.Method+" "+rt.Path), channel: "api", scopes: rt.Scopes,
		request: []any{x.r.URL.Path, x.r.URL.Query(), content},
		terms: func(surcharge int) (Terms, error) {
			terms, err := rt.Terms(request())
			return terms.copied().withFee(surcharge), err
		},
		perform: func(int) (any, error) {
			recorded := httptest.NewRecorder()
			rt.Handler(recorded, request())
			if recorded.Code/100 == 4 {
				return nil, handlerRefusal{recorded}
			}
			return recorded, nil
		},
	}
}

// copied returns the terms as plain JSON values. It panics if they are
// not JSON, which has to show before a lock is taken or the action is performed.
func (t Terms) copied() Terms {
	var values map[string]any
	if err := recode(t.Values, &values); err != nil {
		panic(fmt.Errorf("poppytest: Terms.Values is not JSON: %w", err))
	}
	t.Values = values
	return t
}

// withFee adds to a caller's own terms what ChangeTerms has added to the price.
func (t Terms) withFee(cents int) Terms {
	if cents == 0 {
		return t
	}
	values := map[string]any{"fee": euros(cents)}
	maps.Copy(values, t.Values)
	t.Values = values
	if t.Summary != "" {
		t.Summary += fmt.Sprintf(" A fee of %s applies.", euros(cents))
	}
	return t
}

// serveAction is the HTTP form of Operations §4 and §6. done writes the result.
func (x *exchange) serveAction(act *action, done func(result any)) {
	approval, f := x.approvalFromHeader()
	if f != nil {
		x.refuse(f)
		return
	}
	x.writeResult(x.decide(act, approval), done)
}

func (x *exchange) writeResult(v actionResult, done func(result any)) {
	switch {
	case v.done != nil:
		done(v.done.result)
	case v.proposal != nil && v.proposal.confirmable != nil:
		writeJSON(x.w, http.StatusAccepted, map[string]any{"operation": v.proposal})
	case v.proposal != nil:
		writeJSON(x.w, http.StatusForbidden, map[string]any{"error": "approval_required", "operation": v.proposal})
	case v.decline != nil:
		writeJSON(x.w, http.StatusForbidden, struct {
			Error string `json:"error"`
			*decline
		}{"approval_declined", v.decline})
	case v.refusal == nil:
		x.refuseForNow(http.StatusServiceUnavailable, "in_progress", v.retryAfter)
	case v.refusal.verbatim != nil:
		replay(x.w, v.refusal.verbatim)
	default:
		x.refuse(v.refusal)
	}
}

var pathParameter = regexp.MustCompile(`\{([^}]+)\}`)

func (c *Company) description(o *Options) map[string]any {
	paths := document{}
	for _, rt := range c.listedAPIRoutes() {
		paths.section(rt.Path)[strings.ToLower(rt.Method)] = rt.describe(o)
	}
	components := map[string]any{"parameters": map[string]any{"PoppyVersion": map[string]any{
		"name": "Poppy-Version", "in": "header", "required": true, "schema": map[string]any{"type": "string"},
	}}}
	if !o.NoIssuer {
		scopes := map[string]string{}
		for name, s := range c.scopes(o) {
			scopes[name] = s.description
		}
		components["securitySchemes"] = map[string]any{"account": map[string]any{"type": "oauth2", "flows": map[string]any{
			"authorizationCode": map[string]any{"authorizationUrl": o.Issuer.endpoint("/authorize"), "tokenUrl": o.Issuer.endpoint("/token"), "scopes": scopes},
		}}}
	}
	return map[string]any{
		"openapi": "3.0.3", "info": map[string]any{"title": o.Name, "version": "1"},
		"servers": []any{map[string]any{"url": o.APIURL}}, "paths": paths, "components": components,
	}
}

// describe returns the route's Operation Object.
func (rt Route) describe(o *Options) map[string]any {
	op := map[string]any{"responses": map[string]any{"default": map[string]any{"description": "The answer."}}}
	if rt.Name != "" {
		op["operationId"] = rt.Name
	}
	if rt.Summary != "" {
		op["summary"] = rt.Summary
	}
	if len(rt.Scopes) > 0 && !o.NoIssuer {
		op["security"] = []any{map[string]any{"account": rt.Scopes}}
	}
	maps.Copy(op, rt.OpenAPI)

	var parameters []map[string]any
	if err := recode(op["parameters"], &parameters); err != nil {
		panic(fmt.Errorf("the parameters of %s are not a list of objects: %w", rt.Path, err))
	}
	for _, found := range pathParameter.FindAllStringSubmatch(rt.Path, -1) {
		if !slices.ContainsFunc(parameters, func(p map[string]any) bool { return p["name"] == found[1] && p["in"] == "path" }) {
			parameters = append(parameters, map[string]any{"name": found[1], "in": "path", "required": true, "schema": map[string]any{"type": "string"}})
		}
	}
	op["parameters"] = append(parameters, map[string]any{"$ref": "#/components/parameters/PoppyVersion"})
	return op
}
