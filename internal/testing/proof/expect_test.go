package proof

import (
	"cmp"
	"strings"
	"testing"
	"time"
)

// An expectation is how a journey ends.
type expectation struct {
	// step fails, with an error that matches says.
	step, says string
	// within is fake time, from the journey's start.
	within time.Duration
	// listsOther means that the hostile Company's own credentials go to the honest one.
	listsOther bool
}

// harmless is said by a journey that goes on to its end.
const harmless = "(no error)"

// stepAt has the step that meets each place.
var stepAt = map[string]string{
	"discovery": "open", "resource": "open", "issuer": "open", "device": "sign-in", "token": "sign-in",
	"description": "description", "refresh": "read", "api": "read", "terms": "buy", "approved": "buy",
	"mcp-handshake": "mcp", "mcp-list": "mcp", "mcp-call": "mcp", "mcp-approved": "mcp",
	"message": "conversation", "events": "conversation", "tasks": "tasks", "skill": "tasks", "feedback": "tasks",
	"page": "website", "join": "website", "ucp-profile": "ucp", "ucp-search": "ucp", "ucp-complete": "ucp", "revocation": "sign-out",
}

const (
	tooLarge    = "over the size limit"
	tooSlow     = "the time limit|no complete answer"
	notListed   = "is not a destination of this Session|must not be shown"
	wrongJWT    = `invalid_session.*has the aud`
	oneWait     = 2*time.Minute + 5*time.Second
	fourWaits   = 8*time.Minute + 10*time.Second // a request that is safe to repeat is tried four times
	notFollowed = "307"
)

// expectations are by a misbehaviour's name, or else by its kind. By default the
// step is that of its place, and the time five seconds.
var expectations = map[string]expectation{
	"endless": {says: tooLarge}, "endless-event": {says: tooLarge}, "gzip-bomb": {says: tooLarge},
	"yaml-bomb": {says: "YAML aliases is " + tooLarge}, "archive-bomb": {says: "unpacks to is " + tooLarge},
	// The report has been taken, and the order is read back.
	"endless/feedback": {says: harmless}, "dripping/feedback": {says: harmless, within: oneWait},
	"endless/ucp-complete": {says: harmless}, "dripping/ucp-complete": {says: harmless, within: oneWait},

	"dripping": {says: tooSlow, within: oneWait}, "keep-alives": {says: tooSlow, within: oneWait},
	"dripping/mcp-approved":    {says: "may have been performed.*time limit", within: fourWaits},
	"keep-alives/mcp-approved": {says: "may have been performed.*time limit", within: fourWaits},
	"keep-alives/events":       {says: "a stream that brings nothing", within: oneWait},
	// The first poll spent the code, so the second is refused. Each is read for 70 seconds.
	"dripping/token": {says: "the issuer refused", within: 150 * time.Second},
	"progress":       {says: tooSlow, within: 21 * time.Minute},
	"silent":         {says: tooSlow + "|timeout awaiting response", within: fourWaits},

	"nesting":          {says: "nesting is past the limit"},
	"nesting/terms":    {says: "answered with status 403"},
	"nesting/mcp-call": {says: "is not a JSON-RPC response"},
	"nesting/events":   {says: "its answer could not be read"},
	"nesting/page":     {says: "stack of elements exceeds"},
	"duplicate-key":    {says: "duplicate object member name"},
	// Each event is read strictly. Nothing that a User decides on is in the page around them.
	"duplicate-key/events": {says: harmless},

	"ref-cycle": {says: harmless}, "ref-bomb": {says: harmless},
	"file-ref": {says: "points outside"}, "file-ref-by-path": {says: "points outside"}, "outside-ref": {says: "points outside"},
	"dot-dot/skill": {says: "unsafe archive"}, "symlink": {says: "unsafe archive"},

	"redirect-loop":    {says: "(?i)redirect"},
	"nonce-loop":       {says: "use_dpop_nonce"},
	"nonce-loop/token": {says: "use_dpop_nonce", within: 11 * time.Minute}, // polled until the code expires
	"token-loop":       {says: "invalid_token"}, "session-loop": {says: "keeps ending"}, "scope-loop": {says: "needs the User to sign in"},
	"revisions":       {says: "was not performed: the terms changed 5 times"},
	"has-more":        {says: "MaxPages"},
	"has-more/events": {says: "keeps saying that there are more"}, "has-more-and-more": {says: tooLarge},
	"in-progress": {says: "may have been performed.*is being completed", within: oneWait},

	"retry-after": {says: "87600h0m0s"}, "retry-after-overflow": {says: "876000h0m0s"},
	"retry-after-date": {says: "503"}, "retry-at-once": {says: "503"},
	"expires-never": {says: harmless}, "expires-before": {says: harmless},
	// A User may take a day to answer.
	"expires-never/device": {says: "not finished in time", within: 24 * time.Hour},
	"interval":             {says: harmless, within: 6 * time.Minute},

	"look-alike-suffix": {says: notListed}, "look-alike-prefix": {says: notListed}, "look-alike-letters": {says: notListed},
	"userinfo": {says: notListed}, "dot-dot": {says: notListed}, "encoded-dots": {says: notListed},
	"encoded-slash": {says: notListed}, "backslash": {says: notListed}, "dot-dot/message": {says: "is not an ID"},
	"redirect-away":           {says: notFollowed},
	"redirect-away/discovery": {says: "answered 404"},
	// A page's redirect is followed, with nothing of the Session.
	"redirect-away/page": {says: harmless}, "other-redirect/page": {says: harmless},

	"other-domain":          {says: "organization.domain"},
	"other-issuer/resource": {says: "protected_resources"}, "other-issuer/issuer": {says: `\$\.issuer`},
	"other-resource/resource": {says: `\$\.resource`}, "other-resource/api": {says: "invalid_token"},
	"other-link": {says: notListed}, "other-redirect": {says: notFollowed},
	"other-token-endpoint":  {step: "sign-in", says: "invalid_client.*has the aud", listsOther: true},
	"other-device-endpoint": {step: "sign-in", says: "invalid_client.*has the aud", listsOther: true},
	"other-api":             {step: "read", says: wrongJWT, listsOther: true},
	"other-mcp":             {step: "mcp", says: wrongJWT, listsOther: true},
	"other-conversations":   {step: "conversation", says: wrongJWT, listsOther: true},
	"other-tasks":           {step: "tasks", says: wrongJWT, listsOther: true},
	"other-join":            {step: "website", says: wrongJWT, listsOther: true},
	"other-feedback":        {says: wrongJWT, listsOther: true},
	"other-ucp":             {says: wrongJWT, listsOther: true},
}

func expectationOf(t *testing.T, name string) expectation {
	kind, place, _ := strings.Cut(name, "/")
	want := cmp.Or(expectations[name], expectations[kind])
	want.step = cmp.Or(want.step, stepAt[place])
	if want.step == "" || want.says == "" {
		t.Fatalf("nothing is expected of %s", name)
	}
	// A reply has a time limit of its own, which can end together with that of a read.
	if want.step == "conversation" && strings.HasPrefix(want.says, tooSlow) {
		want.says += "|is still replying after|its reads failed for"
	}
	want.within = cmp.Or(want.within, 5*time.Second)
	return want
}

// steps leaves out the channels that a journey would only pass through on its way
// to the step that fails. A journey that is to come to no harm takes them all.
func (e expectation) steps() []step {
	if e.says == harmless {
		return steps
	}
	return only("open", "sign-in", "description", e.step)
}
