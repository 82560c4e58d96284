package tools

import (
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/wire/redact"
	"github.com/poppygo/poppy-go/operations"
)

var (
	// answerHeader matches the headers that hold part of an answer in any API: where a
	// thing is, its version, and how a list goes on.
	answerHeader = regexp.MustCompile(`(?i)(^|-)location$|^(link|etag|last-modified|content-range|content-disposition|retry-after|odata-entityid)$|` +
		`(^|-)(total|totalpages|count|page|pages|pagination|cursor|offset|next|continuation|has-more)(-|$)`)
	// pagingToken matches those that only sound like a credential.
	pagingToken = regexp.MustCompile(`(?i)^(x-)?(ms-)?(next|prev|previous|page|next-?page|pagination|continuation)-?token$`)
	// transportHeader matches those that are about the connection or the protocol, even if declared.
	transportHeader = regexp.MustCompile(`(?i)^(connection|keep-alive|te|trailer|transfer-encoding|upgrade|date|vary|content-(type|length|encoding))$|` +
		`^(proxy|access-control|dpop|poppy)(-|$)|nonce|[cx]srf|session|bearer|(^|-)otp(-|$)`)
	// urlCredential matches a credential in a URL. A link's own signature is part of the answer, and stays.
	urlCredential = regexp.MustCompile(`(?i)([?&#;](?:(?:access|refresh|id|auth|session)[-_]?token|client_secret|api[-_]?key|password|jsessionid|phpsessid)=)[^&#;?>,\s]+`)
	// sessionCookie matches the name of a cookie whose value is no mere ID or preference.
	sessionCookie = regexp.MustCompile(`(?i)sess|sid$|auth|token|jwt`)
)

// answerHeaders returns the headers of resp that are part of the API's answer, or nil.
func answerHeaders(resp *operations.Response) http.Header {
	hopByHop := map[string]bool{} // RFC 9110 §7.6.1
	for name := range strings.SplitSeq(strings.Join(resp.Header.Values("Connection"), ","), ",") {
		hopByHop[http.CanonicalHeaderKey(strings.TrimSpace(name))] = true
	}
	kept := resp.Header.Clone()
	maps.DeleteFunc(kept, func(name string, _ []string) bool {
		secret := approvals.IsCredential(name) && !pagingToken.MatchString(name)
		wanted := answerHeader.MatchString(name) || slices.Contains(resp.Declared, name)
		return !wanted || secret || hopByHop[name] || transportHeader.MatchString(name)
	})
	if len(kept) == 0 {
		return nil
	}
	var cookies redact.Set
	for _, cookie := range (&http.Response{Header: resp.Header}).Cookies() {
		if sessionCookie.MatchString(cookie.Name) {
			cookies.Add(redact.ShortestToken, cookie.Value)
		}
	}
	for _, values := range kept {
		for i, value := range values {
			values[i] = urlCredential.ReplaceAllString(cookies.Text(value), "${1}"+redact.Redacted)
		}
	}
	return kept
}

// readAPIAnswer reads the headers and the body of an API's response.
func readAPIAnswer(resp *operations.Response) output {
	out := incomplete
	if !resp.Incomplete {
		out = readBody(resp)
	}
	out.Header = answerHeaders(resp)
	return out
}

// header clears an answer's headers of secrets.
func (w *writer) header(header http.Header) http.Header {
	if w.blind {
		return nil
	}
	header = header.Clone()
	for _, values := range header {
		for i, value := range values {
			values[i] = w.text(value)
		}
	}
	return header
}

// headerWords shows headers apart from the body, so that neither cuts off the other.
func (w *writer) headerWords(header http.Header) string {
	if len(header) == 0 || w.blind {
		return ""
	}
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(header)) {
		value := strings.Join(header[name], ", ")
		if name == "Link" {
			value = linkBrackets.Replace(value)
		}
		lines = append(lines, name+": "+value)
	}
	return "The answer's headers:\n" + w.words(strings.Join(lines, "\n"), nil)
}

// linkBrackets spares a model the escape that an angle bracket would get.
var linkBrackets = strings.NewReplacer("<", "", ">", " ")
