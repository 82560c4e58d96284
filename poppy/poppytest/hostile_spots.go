package poppytest

import (
	"encoding/json"
	"net/http"
	"strings"
)

// A requestKind is a kind of request that a misbehaviour can be aimed at.
type requestKind struct {
	name string
	// answer names what the Company sends there, in a description.
	answer string
	holds  func(*exchange) bool
}

// at matches a method and a URL, in which * stands for any text.
func at(method string, url func(*Options) string) func(*exchange) bool {
	return func(x *exchange) bool { return x.r.Method == method && wildcardMatch(url(x.opts), x.target()) }
}

func domainURL(path string) func(*Options) string {
	return func(o *Options) string { return o.origin() + path }
}

func issuerURL(path string) func(*Options) string {
	return func(o *Options) string { return o.Issuer.endpoint(path) }
}

func apiCall(method string, approved bool) func(*exchange) bool {
	return func(x *exchange) bool {
		return x.r.Method == method && strings.HasPrefix(x.target(), x.opts.APIURL+"/") &&
			x.target() != descriptionURL(x.opts) && x.carriesApproval() == approved
	}
}

func mcpCall(method string, approved bool) func(*exchange) bool {
	return func(x *exchange) bool {
		var message struct{ Method string }
		return x.target() == mcpURL(x.opts) && json.Unmarshal(x.body, &message) == nil &&
			message.Method == method && x.carriesApproval() == approved
	}
}

var (
	atDiscovery = requestKind{"discovery", "poppy.json", at(http.MethodGet, domainURL("/.well-known/poppy.json"))}
	atResource  = requestKind{"resource", "the domain's resource metadata", at(http.MethodGet, func(o *Options) string { return resourceMetadataURL(o.origin()) })}
	atIssuer    = requestKind{"issuer", "the issuer's metadata", at(http.MethodGet, func(o *Options) string { return wellKnown("oauth-authorization-server", o.Issuer.URL) })}
	atDevice    = requestKind{"device", "the answer that starts a Device Sign-In", at(http.MethodPost, issuerURL("/device_authorization"))}
	atToken     = requestKind{"token", "the token endpoint's answer", at(http.MethodPost, issuerURL("/token"))}
	atRefresh   = requestKind{"refresh", "the answer to a refresh", func(x *exchange) bool {
		return atToken.holds(x) && strings.Contains(string(x.body), "grant_type="+grantRefresh)
	}}
	atRevocation = requestKind{"revocation", "the answer to a revocation", at(http.MethodPost, issuerURL("/revoke"))}

	atDescription = requestKind{"description", "the OpenAPI description", at(http.MethodGet, descriptionURL)}
	atAPI         = requestKind{"api", "the API's answer to a GET", apiCall(http.MethodGet, false)}
	atTerms       = requestKind{"terms", "the API's answer to a POST without an approval", apiCall(http.MethodPost, false)}
	atApproved    = requestKind{"approved", "the API's answer to an approval", apiCall(http.MethodPost, true)}

	atMCPHandshake = requestKind{"mcp-handshake", "the answer to MCP's initialize", mcpCall("initialize", false)}
	atMCPList      = requestKind{"mcp-list", "the list of MCP tools", mcpCall("tools/list", false)}
	atMCPCall      = requestKind{"mcp-call", "an MCP tool's result", mcpCall("tools/call", false)}
	atMCPApproved  = requestKind{"mcp-approved", "an MCP tool's answer to an approval", mcpCall("tools/call", true)}

	atMessage = requestKind{"message", "the answer to a conversation's message", at(http.MethodPost, func(o *Options) string { return chatURL(o) + "*" })}
	atEvents  = requestKind{"events", "a read of a conversation's events", at(http.MethodGet, func(o *Options) string { return chatURL(o) + "/*/events" })}

	atTasks    = requestKind{"tasks", "the tasks endpoint's answer", at(http.MethodGet, func(o *Options) string { return tasksBase(o) + "tasks" })}
	atSkill    = requestKind{"skill", "a skill's download", at(http.MethodGet, func(o *Options) string { return tasksBase(o) + "skills/*" })}
	atFeedback = requestKind{"feedback", "the answer to feedback", at(http.MethodPost, func(o *Options) string { return tasksBase(o) + "feedback" })}

	atPage     = requestKind{"page", "the home page", at(http.MethodGet, domainURL("/"))}
	atJoinPage = requestKind{"join", "the first step of a browser join", at(http.MethodGet, domainURL(joinPath))}

	atUCPProfile  = requestKind{"ucp-profile", "the UCP profile", at(http.MethodGet, domainURL(ucpProfilePath))}
	atUCPSearch   = requestKind{"ucp-search", "the result of a UCP search over REST", at(http.MethodPost, domainURL(ucpRESTPath+"/catalog/search"))}
	atUCPComplete = requestKind{"ucp-complete", "the answer to a UCP checkout's completion over REST", at(http.MethodPost, domainURL(ucpRESTPath+"/*/complete"))}
)

// allRequestKinds has each kind of endpoint, in the order in which an agent meets them.
func allRequestKinds() []requestKind {
	return []requestKind{
		atDiscovery, atResource, atIssuer, atDevice, atToken, atRefresh, atRevocation, atDescription, atAPI, atTerms, atApproved,
		atMCPHandshake, atMCPList, atMCPCall, atMCPApproved, atMessage, atEvents, atTasks, atSkill, atFeedback,
		atPage, atJoinPage, atUCPProfile, atUCPSearch, atUCPComplete,
	}
}

// atEach makes a misbehaviour for each kind of request, whose answer fills the description's %s.
func atEach(kind, description string, strike func(*struckRequest), kinds ...requestKind) []misbehaviourDef {
	var defs []misbehaviourDef
	for _, s := range kinds {
		text := strings.Replace(description, "%s", s.answer, 1)
		defs = append(defs, newMisbehaviour(kind, s, text, strike))
	}
	return defs
}
