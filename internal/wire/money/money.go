// Package money writes amounts, and reads them from the terms of an approval.
package money

import (
	"strconv"
	"strings"
)

// Exponent returns how many decimal places a currency has in ISO 4217.
func Exponent(currency string) int {
	switch strings.ToUpper(currency) {
	case "BIF", "CLP", "DJF", "GNF", "ISK", "JPY", "KMF", "KRW", "PYG", "RWF", "UGX", "UYI", "VND", "VUV", "XAF", "XOF", "XPF":
		return 0
	case "BHD", "IQD", "JOD", "KWD", "LYD", "OMR", "TND":
		return 3
	case "CLF", "UYW":
		return 4
	}
	return 2
}

// Decimal writes n with a point before its last places digits.
func Decimal(n int64, places int) string {
	digits, negative := strings.CutPrefix(strconv.FormatInt(n, 10), "-")
	if places > 0 {
		digits = strings.Repeat("0", max(0, places+1-len(digits))) + digits
		digits = digits[:len(digits)-places] + "." + digits[len(digits)-places:]
	}
	if negative {
		return "-" + digits
	}
	return digits
}

// currencies are the codes of ISO 4217 that people pay in.
const currencies = "AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD CDF CHF CLF CLP CNY COP CRC " +
	"CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR " +
	"KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP " +
	"PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SVC SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD UYI UYU " +
	"UYW UZS VED VES VND VUV WST XAF XCD XCG XOF XPF YER ZAR ZMW ZWG"

func isCurrency(code string) bool {
	return len(code) == 3 && !strings.Contains(code, " ") && strings.Contains(currencies, code)
}

// minorUnits reads a decimal in the major unit. It refuses a whole number other than zero,
// unless the currency has no minor unit: APIs write 18.50 as 1850 as often as 1850.00.
func minorUnits(decimal, currency string) (int64, bool) {
	whole, fraction, pointed := strings.Cut(decimal, ".")
	places := Exponent(currency)
	if whole == "" || pointed && fraction == "" || len(fraction) > places {
		return 0, false
	}
	n, ok := wholeNumber(whole + fraction + strings.Repeat("0", places-len(fraction)))
	return n, ok && (pointed || places == 0 || n == 0)
}

// ParseTyped returns the minor units of an amount that a person has typed, for whom 18 is 18.00.
func ParseTyped(decimal, currency string) (int64, bool) {
	if !strings.Contains(decimal, ".") && Exponent(currency) > 0 {
		decimal += ".0"
	}
	n, ok := minorUnits(decimal, currency)
	return n, ok && isCurrency(currency)
}

func wholeNumber(digits string) (int64, bool) {
	n, err := strconv.ParseUint(digits, 10, 63)
	return int64(n), err == nil
}
