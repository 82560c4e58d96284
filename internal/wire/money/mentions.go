package money

import (
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// Terms that are nested deeper than maxDepth, or under a longer name than maxName, are unclear.
const (
	maxDepth = 16
	maxName  = 256
)

// A mention is a place in the terms that names money.
type mention struct {
	// name has the words of every key on the way to it, but the neutral ones.
	name   string
	inList bool
	// minor and currency are set if it can be read for sure.
	minor    int64
	currency string
}

// A scan gathers what terms say about money.
type scan struct {
	mentions []mention
	// recurring marks a sign of more than one payment, and several of more than one item.
	recurring, several bool
	// vague marks money in prose, or terms that could not be searched.
	vague bool
	// currencyNamed marks a currency, which may belong to an amount of an unknown name.
	currencyNamed bool
}

// A place is where a value stands in the terms.
type place struct {
	mention
	// key has the words of the value's own key, and nearby is the closest currency.
	key    []string
	nearby string
	// monetary marks a value whose key, or one above it, is a word for money.
	monetary bool
	depth    int
}

func anyOf(words []string, list string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return among(word, list) })
}

func among(word, list string) bool { return strings.Contains(","+list+",", ","+word+",") }

const (
	neutralWords = "amount,value,cents,minor,units,grand,due,order,checkout,booking,payment,pricing,quote"
	moneyWords   = "amount,amounts,total,totals,subtotal,price,prices,cost,costs,charge,charges,fee,fees,fare,refund,deposit,tax,vat,tip,discount," +
		"surcharge,premium,balance,cents,payment,pay,donation,rent,penalty,credit,debit,sum,amt,bid,stake"
	recurringWords = "recurring,recurrence,interval,frequency,per,daily,weekly,monthly,quarterly,yearly,annual,annually,nightly,hourly," +
		"installments,instalments,renews,renewal,cycle,period,subscription"
	countWords = "quantity,qty,count,nights,days,months,guests,seats,tickets,passengers,participants,travelers,travellers,adults,people"
)

func (s *scan) value(v any, at place) {
	if at.depth > maxDepth || len(at.name) > maxName {
		s.vague = true
		return
	}
	at.depth++
	switch v := v.(type) {
	case map[string]any:
		s.object(v, at)
	case []any:
		at.inList = true
		for _, item := range v {
			s.value(item, at)
		}
	case json.Number:
		s.scalar(v.String(), at)
	case string:
		s.scalar(strings.TrimSpace(v), at)
	}
}

func (s *scan) object(members map[string]any, at place) {
	var codes []string
	for key, v := range members {
		if words := plaintext.Words(key); among(strings.Join(words, " "), "currency,currency code") {
			code, _ := v.(string)
			codes = append(codes, strings.ToUpper(code))
			delete(members, key)
		}
	}
	if len(codes) > 0 {
		s.currencyNamed = true
		s.vague = s.vague || len(slices.Compact(codes)) > 1
		at.nearby = codes[0]
	}
	for key, v := range members {
		inner := at
		inner.key = plaintext.Words(key)
		inner.monetary = at.monetary || anyOf(inner.key, moneyWords) || hasMoneyWord(key) || key == "value" && len(codes) > 0
		telling := slices.DeleteFunc(slices.Clone(inner.key), func(word string) bool { return among(word, neutralWords) })
		inner.name = strings.TrimSpace(at.name + " " + strings.Join(telling, " "))
		s.recurring = s.recurring || anyOf(inner.key, recurringWords) && v != nil && v != false
		s.value(v, inner)
	}
}

func (s *scan) scalar(text string, at place) {
	s.several = s.several || anyOf(at.key, countWords) && text != "1"
	s.recurring = s.recurring || among(strings.ToLower(text), recurringWords)
	m := at.mention
	number, code, _ := strings.Cut(text, " ")
	if isCurrency(number) {
		number, code = code, number
	}
	switch {
	case isCurrency(code) && isNumber(number):
		// Beside its code, a whole number is in the major unit.
		if !strings.Contains(number, ".") && Exponent(code) > 0 {
			number += ".0"
		}
		m.read(number, code, minorUnits)
	case !at.monetary || anyOf(at.key[max(len(at.key)-1, 0):], "id,ids,method,date,at,code,reference,items,"+countWords):
		s.vague = s.vague || namesMoney(text)
		// Beside a currency, a decimal of any name may be one more amount.
		s.vague = s.vague || at.nearby != "" && isNumber(text) && strings.Contains(text, ".")
		return
	case !strings.ContainsFunc(text, unicode.IsDigit):
		s.vague = s.vague || namesMoney(text)
		return
	case anyOf(at.key, "minor") || anyOf(at.key, "cents") && Exponent(at.nearby) == 2:
		m.read(text, at.nearby, func(digits, _ string) (int64, bool) { return wholeNumber(digits) })
	case !anyOf(at.key, "cents"):
		m.read(text, at.nearby, minorUnits)
	}
	s.mentions = append(s.mentions, m)
}

func (m *mention) read(number, currency string, parse func(number, currency string) (int64, bool)) {
	if minor, ok := parse(number, currency); ok && isCurrency(currency) {
		m.minor, m.currency = minor, currency
	}
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789.,-") == "" }

// hasMoneyWord finds the commonest words for money inside others, as in "totalprice" or "?amount=5".
func hasMoneyWord(text string) bool {
	text = strings.ToLower(text)
	return strings.Contains(text, "amount") || strings.Contains(text, "price") || strings.Contains(text, "total")
}

// namesMoney reports whether text is a word for money, as the name of a form's field may be,
// or has a digit beside such a word or a currency's sign, code or name.
func namesMoney(text string) bool {
	if !strings.ContainsFunc(text, unicode.IsDigit) {
		return among(strings.ToLower(text), moneyWords)
	}
	if hasMoneyWord(text) || strings.ContainsFunc(text, func(r rune) bool { return unicode.Is(unicode.Sc, r) }) {
		return true
	}
	// Only whole words count, since a random ID can hold any three letters.
	for word := range strings.FieldsSeq(text) {
		word, _, _ = strings.Cut(word, "/")
		word = strings.TrimFunc(word, func(r rune) bool { return !unicode.IsLetter(r) })
		if isCurrency(word) || among(strings.ToLower(word), "usd,eur,gbp,dollar,dollars,euro,euros,pounds,yen,cents") {
			return true
		}
	}
	return false
}
