// Package shell writes command lines for a person to paste.
package shell

import (
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Program is the command's name.
const Program = "poppy"

// maxScopes keeps a Company from filling a command with words of its own.
const maxScopes = 8

var (
	bareWord  = regexp.MustCompile(`^[A-Za-z0-9_.:/+-][A-Za-z0-9_.:/+=-]*$`)
	plainWord = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.:/-]{0,99}$`)
)

// A Suggester writes the poppy commands that a person is told to run. Nothing else
// may, since a command without Flags would act for another user or on other state.
type Suggester struct {
	// Flags are the global flags that every command needs.
	Flags []string
}

// Line returns the command with args.
func (s Suggester) Line(args ...string) string {
	return Line(slices.Concat([]string{Program}, args, s.Flags)...)
}

// SignIn returns the command that signs in at domain. See [ScopeFlags]. Resources that
// cannot be written are left out: the command then finds them with the call that waits.
func (s Suggester) SignIn(domain string, scopes, resources []string, more ...string) string {
	var flags []string
	if len(scopes) > 0 { // With none, the command offers the list.
		flags, _ = ScopeFlags(scopes)
	}
	if len(resources) == 1 && Plain(resources[0]) {
		flags = append(flags, "--resource", resources[0])
	}
	return s.Line(slices.Concat([]string{"signin", domain}, flags, more)...)
}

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
		case strings.ContainsFunc(word, needsEscape):
			words[i] = escaped(word)
		default:
			words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// needsEscape is true of what would not survive being shown and copied.
func needsEscape(r rune) bool { return !unicode.IsPrint(r) || r == utf8.RuneError }

// escaped writes word in dollar-single-quotes (POSIX.1-2024, Shell §2.2.4).
func escaped(word string) string {
	var out strings.Builder
	for _, b := range []byte(word) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			fmt.Fprintf(&out, `\%03o`, b)
		} else {
			out.WriteByte(b)
		}
	}
	return "$'" + out.String() + "'"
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
