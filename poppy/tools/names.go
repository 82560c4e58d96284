package tools

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/poppygo/poppy-go/poppy"
)

const (
	ownPrefix  = "poppy_"
	twinPrefix = "mcp_"
	maxName    = 64
	// maxStem leaves room for a suffix.
	maxStem = maxName - len("_12345678")
)

// assignNames gives each entry a name of its own. An MCP tool gives way to an
// operation, whose name then does not depend on a server being up or a sign-in.
// Otherwise none keeps a contested name by being first, or a name would change
// its meaning when the order changes.
//
// operations, if not nil, have their names already.
func assignNames(entries []*Entry, operations *apiTools) map[string]*Entry {
	taken := func(name string) bool { return operations != nil && operations.byName[name] != nil }
	claims, exact := map[string]int{}, map[string]int{}
	for _, e := range entries {
		e.Name = plainName(e)
		if e.Channel == poppy.ChannelMCP && !e.own && operations.has(e.Name) {
			e.Name = twinName(e)
		}
		claims[e.Name]++
		if e.Name == e.ID {
			exact[e.Name]++
		}
	}
	byName := make(map[string]*Entry, len(entries))
	tries := map[string]int{}
	for _, e := range entries {
		// A name that needed no change outranks one that we respelled.
		if taken(e.Name) || claims[e.Name] > 1 && (e.Name != e.ID || exact[e.Name] > 1) {
			for first := suffixedName(e, 0); claims[e.Name] > 0 || taken(e.Name); tries[first]++ {
				e.Name = suffixedName(e, tries[first])
			}
			claims[e.Name]++
		}
		byName[e.Name] = e
	}
	return byName
}

func plainName(e *Entry) string {
	if e.own {
		return ownPrefix + e.ID
	}
	name := cmp.Or(respell(e.ID, "_-"), "tool")
	if passesForOurs(name) {
		name = "company_" + name
	}
	return shortened(identifier(name), e.ID)
}

// identifier makes a name start with a letter or an underscore, as Gemini demands.
func identifier(name string) string {
	if name[0] == '-' || unicode.IsDigit(rune(name[0])) {
		return "_" + name
	}
	return name
}

// twinName is for an MCP tool that is named like an operation.
func twinName(e *Entry) string { return shortened(twinPrefix+plainName(e), e.ID) }

func shortened(name, seed string) string {
	if len(name) > maxName {
		return withSuffix(name, seed)
	}
	return name
}

// passesForOurs is also true of a name that a suffix would make one of ours.
func passesForOurs(name string) bool {
	name = strings.ReplaceAll(strings.ToLower(strings.TrimLeft(name, "_-")), "-", "_")
	return strings.HasPrefix(name+"_", ownPrefix)
}

func suffixedName(e *Entry, try int) string {
	return withSuffix(plainName(e), fmt.Sprint(e.Channel, " ", e.origin, " ", e.ID, " ", try))
}

func withSuffix(name, seed string) string {
	sum := sha256.Sum256([]byte(seed))
	return fmt.Sprintf("%s_%x", name[:min(len(name), maxStem)], sum[:4])
}

// respell keeps ASCII letters, digits and marks, drops accents, and puts one
// underscore for each run of anything else between them.
func respell(name, marks string) string {
	var out strings.Builder
	var gap bool
	for _, r := range norm.NFKD.String(name) {
		switch {
		case r <= unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune(marks, r)):
			if gap && out.Len() > 0 {
				out.WriteByte('_')
			}
			out.WriteRune(r)
			gap = false
		case !unicode.Is(unicode.Mn, r):
			gap = true
		}
	}
	return out.String()
}
