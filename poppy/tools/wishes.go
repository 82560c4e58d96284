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
	{words("help complain complaint contact talk problem"), words("support chat")},
	{words("phone located location"), words("address contact")},
	{words("pay payment"), words("hand")},
	{words("money"), words("refund")},
	{words("empty clear"), words("remove")},
}

var (
	deleting = words("delete remove erase destroy")
	// undoing is seldom meant unless it is said.
	undoing = slices.Concat(deleting, words("cancel abandon abort refund revoke unsubscribe money"))
	// wanting words, beside one that no tool has, are a wish for that thing.
	wanting = words("buy purchase order shop need get find search look sell have price cost much cheap cheapest stock")
)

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

// asksToRead reports whether a query is a question, or a wish to see something.
func asksToRead(query string) bool {
	first, _, _ := strings.Cut(strings.ToLower(query), " ")
	first, _, _ = strings.Cut(first, "'")
	return slices.Contains(strings.Fields("what where when which who is are was has have did does show see view my track check"), first)
}

// placedOrder finds "order" where it is a noun.
var placedOrder = regexp.MustCompile(`(?i)\b(orders|(my|an|the|this|that|last|latest) (\w+ )?order|order (status|history|number|details|#?\d+$))`)

// wantsSomething reports whether a query, which has these words, is a wish to have a thing.
func wantsSomething(query string, asked []string) bool {
	wants := strings.Contains(query, "want ") || slices.ContainsFunc(asked, func(word string) bool { return slices.Contains(wanting, word) })
	return wants && !placedOrder.MatchString(query)
}

// findsProducts reports whether a tool is named for searching what a Company sells.
func findsProducts(name []string) bool {
	has := func(group string) bool {
		return slices.ContainsFunc(words(group), func(word string) bool { return slices.Contains(name, word) })
	}
	return has("search find") && has("product item catalog catalogue")
}
