package approvals

import (
	"net/url"
	"regexp"
	"strings"
)

// These match [words]. A confirmation shows no price, so only its words can say that it may pay.
var (
	chargeWords = regexp.MustCompile(` (book|bookings?|reserve|reservations?|subscribe|subscriptions?|rent|rentals?|hire|bids?|bets?|upgrades?|renew\w*|` +
		`tickets?|tips?|trades?|invest\w*|deposits?|exchanges?|rides?|enrol\w*|memberships?|gift ?cards?|reorder|check ?outs?) `)
	// undoWords matches a tool's name, or the last segment of a path.
	undoWords = regexp.MustCompile(`^ (cancel\w*|unsubscribe|delete|remove|returns?|refunds?) | (cancel|cancellation|refund|return) $`)
	meansName = regexp.MustCompile(`(?i)"(card_?(number|token|id)|cvv|cvc|iban|payment\w*)"`)
)

// MayPay reports whether an entry whose terms give no sure amount may cost money.
// namesMoney says that they have some figure. Like [MayAlwaysAllow], it goes by words.
func (e *Entry) MayPay(namesMoney bool) bool {
	method, target, _ := strings.Cut(e.Action, " ")
	name := e.Action
	if u, err := url.Parse(target); err == nil && u.Host != "" {
		name = u.Path
	}
	named := words(name)
	last := words(name[strings.LastIndex(strings.TrimRight(name, "/"), "/")+1:])
	undoes := undoWords.MatchString(last) && !strings.Contains(last, " and ")
	switch {
	case e.isCheckout():
		return true
	case method == "DELETE" || undoes:
		return false
	case e.OperationID != "":
		return namesMoney // Terms have to state any amount (Operations §3).
	case e.Channel == "conversation" || e.Channel == "ucp":
		return false
	case e.CompanyAsks && (e.Channel == "api" || e.Channel == "mcp"):
		return false // Its terms will follow, and be counted.
	case e.Channel == "web":
		named += words(e.Summary) // It has the label of the form's button.
	}
	return namesMoney || riskyPath.MatchString(name) || meansName.Match(e.Terms) ||
		paymentWords.MatchString(named) || chargeWords.MatchString(named) || codeWords.MatchString(named)
}
