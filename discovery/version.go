package discovery

import (
	"cmp"
	"strconv"
	"strings"
)

type version struct{ major, minor uint64 }

// parseVersion reads major.minor, each a number with no leading zero.
func parseVersion(s string) (version, bool) {
	major, minor, _ := strings.Cut(s, ".")
	x, xOK := parseNumber(major)
	y, yOK := parseNumber(minor)
	return version{x, y}, xOK && yOK
}

func parseNumber(s string) (uint64, bool) {
	n, err := strconv.ParseUint(s, 10, 32)
	return n, err == nil && (len(s) == 1 || s[0] != '0')
}

func isVersion(s string) bool {
	_, ok := parseVersion(s)
	return ok
}

// CompareVersions orders two protocol versions, as [cmp.Compare] does numbers:
// "0.4" comes before "1.0", and "1.9" before "1.10". What is not major.minor
// comes before every version.
func CompareVersions(a, b string) int {
	x, xOK := parseVersion(a)
	y, yOK := parseVersion(b)
	switch {
	case xOK && yOK:
		return cmp.Or(cmp.Compare(x.major, y.major), cmp.Compare(x.minor, y.minor))
	case xOK:
		return 1
	case yOK:
		return -1
	}
	return strings.Compare(a, b)
}

func newestFirst(a, b string) int { return CompareVersions(b, a) }

// compatible is the rule of §3.4: the same major version and, before 1.0, the same minor.
func compatible(a, b string) bool {
	x, xOK := parseVersion(a)
	y, yOK := parseVersion(b)
	return xOK && yOK && x.major == y.major && (x.major > 0 || x.minor == y.minor)
}
