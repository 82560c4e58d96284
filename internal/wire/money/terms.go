package money

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// A Kind says what terms say about money.
type Kind string

// The kinds, which package poppy documents.
const (
	None    Kind = "none"
	Charge  Kind = "charge"
	Refund  Kind = "refund"
	Unclear Kind = "unclear"
)

// A Reading is what terms come to. Minor and Currency are set for a Charge and a Refund.
type Reading struct {
	Kind     Kind
	Minor    int64
	Currency string
}

// The names of mentions, without their neutral words.
const (
	totalNames  = "total,totals total,total price,price total,total cost,cost total,total charge,total fare"
	chargeNames = ",price,cost,charge,fee,fare,price difference,cancellation fee,change fee,donation"
	refundNames = "refund,total refund,refund total"
	partNames   = "subtotal,price,unit price,tax,total tax,tax total,vat,shipping,shipping cost,shipping fee,delivery,delivery fee,service fee,fee,fees,discount"
)

// ReadTerms reads a Company's terms, whose keys are its own (Operations §3). It is sure of
// one total with its usual parts, or of one amount alone, under a name that it knows.
func ReadTerms(terms []byte) Reading {
	var root any
	decoder := json.NewDecoder(bytes.NewReader(terms))
	decoder.UseNumber()
	if strictjson.Check(terms) != nil || decoder.Decode(&root) != nil {
		return Reading{Kind: Unclear}
	}
	var s scan
	s.value(root, place{})
	if len(s.mentions) == 0 && !s.vague && !s.currencyNamed {
		return Reading{Kind: None}
	}
	if m, kind := s.whole(); kind != Unclear && m.currency != "" && !s.vague && !s.recurring {
		return Reading{kind, m.minor, m.currency}
	}
	return Reading{Kind: Unclear}
}

// whole returns the mention that stands for all the money in the terms.
func (s *scan) whole() (mention, Kind) {
	if len(s.mentions) == 1 && !s.mentions[0].inList {
		switch m := s.mentions[0]; {
		case among(m.name, refundNames):
			return m, Refund
		case among(m.name, chargeNames) && !s.several: // Otherwise it may be the price of each.
			return m, Charge
		}
	}
	i := slices.IndexFunc(s.mentions, func(m mention) bool { return !m.inList && among(m.name, totalNames) })
	if i < 0 {
		return mention{}, Unclear
	}
	total := s.mentions[i]
	discounted := slices.ContainsFunc(s.mentions, func(m mention) bool { return m.name == "discount" })
	for _, m := range slices.Delete(slices.Clone(s.mentions), i, i+1) {
		list, _, _ := strings.Cut(m.name, " ")
		part := among(m.name, partNames) || m.inList && among(list, "items,line,lines")
		if !part || m.currency != total.currency || m.minor > total.minor && !discounted {
			return mention{}, Unclear
		}
	}
	return total, Charge
}

// ReadCheckout reads the terms of a UCP completion, whose amounts are in minor units.
func ReadCheckout(terms []byte) Reading {
	var read struct {
		Checkout struct {
			Currency string `json:"currency"`
			Totals   []struct {
				Type   string `json:"type"`
				Amount *int64 `json:"amount"`
			} `json:"totals"`
		} `json:"checkout"`
	}
	err := strictjson.Unmarshal(terms, &read)
	var totals []*int64
	for _, t := range read.Checkout.Totals {
		if t.Type == "total" {
			totals = append(totals, t.Amount)
		}
	}
	currency := strings.ToUpper(read.Checkout.Currency)
	if err != nil || len(totals) != 1 || totals[0] == nil || *totals[0] < 0 || !isCurrency(currency) {
		return Reading{Kind: Unclear}
	}
	return Reading{Charge, *totals[0], currency}
}
