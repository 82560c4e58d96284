package tools

import (
	"regexp"
	"slices"
	"strings"
)

// synonyms are words that APIs and people use for one another, as stems.
var synonyms = [][]string{
	words("get read fetch show view retrieve see check"),
	words("list all browse"),
	words("search find query lookup look"),
	words("create add new make open post put start"),
	words("update edit change modify set patch rename"),
	deleting,
	words("cancel abandon abort"),
	words("buy purchase"),
	words("cart basket bag"),
	words("product item catalog catalogue"),
	words("book booking appointment reserve reservation schedule"),
	words("repo repository"),
	words("org organization"),
}

// leads take the words of a wish to those of the tools that serve it, and not back.
var leads = []struct{ wish, tools []string }{
	{words("buy purchase shop"), words("checkout product catalog")},
	{words("price cost cheap cheapest expensive sell stock available"), words("product catalog")},
	{words("track tracking parcel package delivery delivered shipped shipment arrive bought"), words("order")},
	{words("history past previous recent latest"), words("list")},
	{words("coupon voucher discount promo quantity"), words("update")},
	{words("ship shipping"), words("delivery")},
	{words("policy warranty guarantee faq hours"), words("ask question")},
	{talking, words("support chat")},
	{words("phone located location"), words("address contact")},
	{words("pay payment"), words("hand")},
	{words("money"), words("refund")},
	{words("empty clear"), words("remove")},
	{words("reschedule postpone move"), words("update")},
	{words("unsubscribe"), words("cancel subscription")},
	{words("receipt bill"), words("invoice")},
	{words("available"), words("availability slot")},
}

var (
	deleting = words("delete remove erase destroy")
	talking  = words("help complain complaint contact talk speak problem")
	// undoing is seldom meant unless it is said.
	undoing = slices.Concat(deleting, words("cancel abandon abort refund revoke unsubscribe money"))
	// wanting words, beside one that no tool has, are a wish for that thing. Those of buying leave no doubt.
	buying  = words("buy purchase order shop sell price cost much cheap cheapest stock")
	wanting = slices.Concat(buying, words("need get find search look have"))
	// anyErrand words are in tools' names, and say nothing of which errand it is.
	anyErrand = slices.Concat(wanting, words("new all some see show product item gift"))
)

func isBuying(word string) bool { return slices.Contains(buying, word) }

func isUndoing(word string) bool { return slices.Contains(undoing, word) }

// related returns word, its synonyms, and the words that it leads to.
func related(word string) []string {
	all := []string{word}
	for _, group := range synonyms {
		if slices.Contains(group, word) {
			all = append(all, group...)
		}
	}
	for _, lead := range leads {
		if slices.Contains(lead.wish, word) {
			all = append(all, lead.tools...)
		}
	}
	return all
}

var (
	// asksToRead matches a question, or a wish to see something.
	asksToRead = regexp.MustCompile(`^(what|where|when|which|who|is|are|was|has|have|did|does|show|see|view|my|track|check|find my)\b`)
	checkOut   = regexp.MustCompile(`(?i)\bcheck out\b`)
	stopping   = regexp.MustCompile(`(?i)\b(stop|end|quit) (my|the)\b`)
	// asksForAll matches a wish for all of the User's things of one kind.
	asksForAll = regexp.MustCompile(`\bmy (\w+ )?\w+[^su\W]s$`)
)

// placedOrder finds "order" where it is a noun.
var placedOrder = regexp.MustCompile(`(?i)\b(orders|(my|an|the|this|that|last|latest) (\w+ )?order|order (status|history|number|details|#?\d+$))`)

// wantsSomething reports whether a query, which has these words, is a wish to have a thing.
func wantsSomething(query string, asked []string) bool {
	wants := strings.Contains(query, "want ") || slices.ContainsFunc(asked, func(word string) bool { return slices.Contains(wanting, word) })
	return wants && !placedOrder.MatchString(query)
}

// namesErrand reports whether a word of a query points to a tool by its name, or to talking
// with someone. "I need my invoice for March" is then no wish for a product called March.
func (x *index) namesErrand(word string) bool {
	inName := func(other string) bool {
		return slices.ContainsFunc(x.postingsOf(other), func(p posting) bool { return p.named })
	}
	return !slices.Contains(anyErrand, word) && (slices.Contains(talking, word) || slices.ContainsFunc(related(word), inName))
}

// inToolsWords rewords the phrases of a query that mean something else word by word.
func inToolsWords(query string) string {
	return stopping.ReplaceAllString(checkOut.ReplaceAllString(query, "checkout"), "cancel $2")
}

// findsProducts reports whether a tool is named for searching what a Company sells.
func findsProducts(name []string) bool {
	has := func(group string) bool {
		return slices.ContainsFunc(words(group), func(word string) bool { return slices.Contains(name, word) })
	}
	return has("search find") && has("product item catalog catalogue")
}
