package poppy

import "github.com/poppygo/poppy-go/internal/wire/plaintext"

// PlainText returns a Company's words without the characters that could move a
// terminal's cursor or reorder its text. Line breaks and tabs stay. In a web page,
// the result still has to be escaped.
func PlainText(text string) string { return plaintext.Block(text) }

// PlainCompany returns a Company as a User has to see it: its name beside its
// domain, as in "Kettle Shop (shop.example)". A name that is not plain words is
// quoted, so that it cannot pass for another domain or for more of your sentence.
func PlainCompany(name, domain string) string { return plaintext.Company(name, domain) }
