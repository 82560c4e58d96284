package approvals

import (
	"cmp"
	"encoding/json"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/operations"
)

// RequestIdentity is equal for two requests with one method, URL and body, whose
// headers may differ (Operations §6). Its digests are stored, so it cannot change.
func RequestIdentity(r *operations.Request) string {
	return r.Method + " " + r.URL + "\n" + Canonical(r.Body)
}

// CallIdentity is equal for two MCP calls for one action, whose _meta may differ
// (Operations §6). Its digests are stored too.
func CallIdentity(server, tool string, arguments []byte) string {
	return "mcp " + server + "\n" + tool + "\n" + Canonical(arguments)
}

// normalIdentity is [RequestIdentity] less what a client can vary from one try to
// the next: the order of fields, a multipart boundary, a JSON-RPC id.
func normalIdentity(r *operations.Request) string {
	target, _, _ := strings.Cut(r.URL, "#")
	target, query, _ := strings.Cut(target, "?")
	if query != "" {
		target += "?" + sortedFields(query)
	}
	var call struct {
		Version string          `json:"jsonrpc"`
		Method  string          `json:"method"`
		Params  json.RawMessage `json:"params"`
	}
	var body string
	mediaType, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case json.Unmarshal(r.Body, &call) == nil && call.Version != "" && call.Method != "":
		var tool struct {
			Name      string          `json:"name"`
			Arguments json.RawMessage `json:"arguments"`
		}
		if call.Method == "tools/call" && json.Unmarshal(call.Params, &tool) == nil {
			return CallIdentity(target, tool.Name, []byte(cmp.Or(string(tool.Arguments), "{}")))
		}
		body = call.Method + " " + Canonical(call.Params)
	case mediaType == "application/x-www-form-urlencoded":
		body = sortedFields(Canonical(r.Body))
	case strings.HasPrefix(mediaType, "multipart/"):
		parts := showParts(r.Body, parameters["boundary"])
		slices.SortStableFunc(parts, func(a, b shownPart) int { return cmp.Compare(a.Name, b.Name) })
		if parts != nil {
			body = string(plaintext.SpelledOut(parts))
		}
	}
	if body == "" {
		body = Canonical(r.Body)
	}
	return r.Method + " " + target + "\n" + body
}

// sortedFields keeps the order of one name's values, which can matter.
func sortedFields(query string) string {
	fields, err := url.ParseQuery(query)
	if err != nil {
		return query
	}
	return fields.Encode()
}

var (
	credentialHeader = regexp.MustCompile(`(?i)auth([^o]|$|ori[sz])|cookie|token|secret|passw|credential|signature|jwt|session[-_]?(id|key)?$|` +
		`(^|^x|api|app|application|access|account|admin|client|consumer|functions|license|master|private|service|subscription|user)[-_]?key`)
	// incidentalHeader matches those that can differ between two tries at one action.
	incidentalHeader = regexp.MustCompile(`(?i)^(accept|content-|mcp-|sec-|user-agent|referer|origin|(x-)?date)|` +
		`idempoten|request-?id|correlation|trace|span|nonce|timestamp|[cx]srf|retry|attempt`)
)

// IsCredential reports whether a header's name suggests a secret, such as an API key.
func IsCredential(name string) bool { return credentialHeader.MatchString(name) }

// noteRequest sets the keys of an action that is an HTTP request.
func (k *keys) noteRequest(who string, r *operations.Request) {
	if len(r.Body) <= LargeRequest {
		k.Request, k.Normal = digest(who, RequestIdentity(r)), digest(who, normalIdentity(r))
	} else {
		// Reading it as JSON would take many times its size.
		k.Request = digestBytes(who, r.Method+" "+r.URL+"\n", r.Body)
		k.Normal = k.Request
		if strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/") {
			k.Normal = digest(who, normalIdentity(r))
		}
	}
	k.Headers = headerDigest(who, r.Header, func(string) bool { return false })
	k.Variant = headerDigest(who, r.Header, func(name string) bool { return IsCredential(name) || incidentalHeader.MatchString(name) })
}

func headerDigest(who string, header http.Header, skip func(name string) bool) string {
	parts := []string{who}
	for _, name := range slices.Sorted(maps.Keys(header)) {
		if !skip(name) {
			parts = append(parts, name, digest(header[name]...))
		}
	}
	return digest(parts...)
}
