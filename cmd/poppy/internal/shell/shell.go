// Package shell writes command lines for a person to paste.
package shell

import (
	"regexp"
	"runtime"
	"slices"
	"strings"
)

// maxScopes keeps a Company from filling a command with words of its own.
const maxScopes = 8

var (
	bareWord  = regexp.MustCompile(`^[A-Za-z0-9_.:/+-]+$`)
	plainWord = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:/-]{0,99}$`)
)

// Line joins the person's own words, such as paths, with the quotes that this
// system's usual shell needs. A Company's word has to be [Plain] first.
func Line(words ...string) string { return line(runtime.GOOS, words) }

func line(system string, words []string) string {
	words = slices.Clone(words)
	for i, word := range words {
		switch {
		case bareWord.MatchString(word):
		case system == "windows":
			words[i] = `"` + strings.ReplaceAll(word, `"`, `""`) + `"`
		default:
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// Plain reports whether a Company's word can stand in a command (§10.1). No other
// can, since no quotes hold in all of sh, fish, cmd and PowerShell.
func Plain(word string) bool { return plainWord.MatchString(word) }

// ScopeFlags returns the flags that ask for scopes. If they cannot be written, or
// there are none, it returns one with the placeholder SCOPE, and false.
func ScopeFlags(scopes []string) (flags []string, whole bool) {
	if len(scopes) == 0 || len(scopes) > maxScopes || slices.ContainsFunc(scopes, func(s string) bool { return !Plain(s) }) {
		return []string{"--scope", "SCOPE"}, false
	}
	for _, scope := range scopes {
		flags = append(flags, "--scope", scope)
	}
	return flags, true
}
