package approvals

import (
	"encoding/json"
	"mime"
	"net/url"
	"regexp"
	"strings"

	"github.com/poppygo/poppy-go/operations"
)

// No one can know in advance what code will do or what a payment will cost, so
// neither is ever allowed for good. Nothing marks them, so these patterns go by words.
// They err towards a match, which only means that the User is asked each time.
var (
	// codeWords and paymentWords match the [words] of a name or a path.
	codeWords = regexp.MustCompile(` (exec\w*|eval\w*|run|invoke|scripts?|shell|bash|sh|powershell|terminal|commands?|cmd|code|sandbox|interpreter|repl|` +
		`\w*sql\w*|graphql|gql|cypher|python|javascript|js|lua|functions?|macro|rpc|jsonrpc|batch|proxy) `)
	paymentWords = regexp.MustCompile(` (pay|pays|paid|payments?|payouts?|paypal|charges?|purchases?|buy|capture|transfers?|withdraw\w*|donat\w+|top ?up|send money) |` +
		` (place|create|make|new|post|submit|confirm|complete|finish|finali[sz]e) (\w+ )?orders? | orders? (\w+ )*(place|create|submit|confirm|complete\w*) |^ (re)?order |` +
		` (submit|confirm|complete|finish|finali[sz]e|process) (\w+ )?(check ?out|cart) | (check ?outs?|carts?) (\w+ )*(submit|confirm|complete\w*|finish|finali[sz]e) |` +
		`^ check ?out | check ?out $`)
	// riskyPath matches a path at which an order is placed, or any tool is called.
	riskyPath = regexp.MustCompile(`(?i)/((re)?orders?(\.json)?|mcp)/*$`)

	// riskyName matches the [words] of an argument that holds code, another call, or the means to pay.
	riskyName = regexp.MustCompile(`^ (code|source|query|mutation|statements?|expression|program|function|snippet|jsonrpc|method|endpoint|tool|tool name|card|payment) $|` +
		` (scripts?|commands?|cmd|\w*sql|graphql|javascript|js|python|source code|http method|method override|cvv|cvc|iban) |` +
		` card (number|token|id) | payment (method|token|instrument|source|data|intent)s? `)
	// codeProse matches a description, or a media type, that speaks of code.
	codeProse = regexp.MustCompile(`(?i)\b(javascript|typescript|python|sql|graphql|bash|shell command|source code|(run|execut|evaluat)\w* (\w+ ){0,3}(code|scripts?|commands?|programs?))\b`)

	wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])|([A-Z])([A-Z][a-z])`)
	nonWord   = regexp.MustCompile(`[^a-z0-9]+`)
)

// words turns "placeOrder" and "/place-order" into " place order ".
func words(name string) string {
	return nonWord.ReplaceAllString(" "+strings.ToLower(wordStart.ReplaceAllString(name, "$1$3 $2$4"))+" ", " ")
}

// MayAlwaysAllow reports whether nothing suggests that a tool runs code or completes a
// payment. documents are JSON, such as its schema and a call's arguments.
func MayAlwaysAllow(name, description string, documents ...[]byte) bool {
	if named := words(name); codeWords.MatchString(named) || paymentWords.MatchString(named) || codeProse.MatchString(description) {
		return false
	}
	for _, document := range documents {
		var value any
		if json.Unmarshal(document, &value) != nil || hasRiskyMember(value) {
			return false
		}
	}
	return true
}

func hasRiskyMember(value any) bool {
	switch v := value.(type) {
	case []any:
		for _, item := range v {
			if hasRiskyMember(item) {
				return true
			}
		}
	case map[string]any:
		for name, member := range v {
			text, _ := member.(string)
			describes := name == "description" || name == "contentMediaType" || name == "format"
			if riskyName.MatchString(words(name)) || describes && codeProse.MatchString(text) || hasRiskyMember(member) {
				return true
			}
		}
	}
	return false
}

// RequestKind returns what the User may always allow of r: its method, and its URL
// without the query. It is empty if r may run code or complete a payment.
func RequestKind(r *operations.Request) string {
	u, err := url.Parse(r.URL)
	if err != nil || riskyPath.MatchString(u.Path) {
		return ""
	}
	fields, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return ""
	}
	for name := range r.Header {
		fields[name] = nil
	}
	var documents [][]byte
	switch mediaType, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); {
	case len(r.Body) > LargeRequest && (json.Valid(r.Body) || mediaType == "application/x-www-form-urlencoded"):
		return ""
	case json.Valid(r.Body):
		documents = append(documents, r.Body)
	case mediaType == "application/x-www-form-urlencoded":
		form, _ := url.ParseQuery(string(r.Body)) // It has every field that can be read.
		for name := range form {
			fields[name] = nil
		}
	case strings.HasPrefix(mediaType, "multipart/"):
		for _, part := range showParts(r.Body, parameters["boundary"]) {
			fields[part.Name] = nil
		}
	}
	names, _ := json.Marshal(fields) // It holds only strings.
	if !MayAlwaysAllow(u.Path, r.Header.Get("Content-Type"), append(documents, names)...) {
		return ""
	}
	return r.String()
}
