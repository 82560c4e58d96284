package tools

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/poppygo/poppy-go/internal/wire/footprint"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

const (
	maxTopics = 25
	// closureBytes is what an entry's functions hold, which [footprint.Of] does not see.
	closureBytes = 128
)

// apiTools are the entries of a Company's operations. They hold nothing of a Session, so
// all Users share them, and a new Set costs the same however many there are.
type apiTools struct {
	entries []*Entry
	skipped []Skipped
	byName  map[string]*Entry
	// topics are the commonest tags.
	topics []string
	// aliases has, for each other name that finds some entries, their positions.
	aliases func() map[string][]int
	index   func() *index
}

// noAPITools are those of a Company with no API, or whose API cannot be read.
var noAPITools = newAPITools(listing{}, func(int64) {})

// newAPITools calls charge for the memory that it takes, now and later.
func newAPITools(l listing, charge func(bytes int64)) *apiTools {
	a := &apiTools{entries: l.entries, skipped: l.skipped, byName: assignNames(l.entries, nil), topics: topicsOf(l.entries)}
	charge(footprint.Of(a) + int64(len(a.entries))*closureBytes)
	for _, e := range a.entries {
		e.charge = charge
	}
	a.aliases = sync.OnceValue(func() map[string][]int {
		aliases := map[string][]int{}
		for i, e := range a.entries {
			for _, name := range e.aliases() {
				aliases[name] = append(aliases[name], i)
			}
		}
		charge(footprint.Of(aliases))
		return aliases
	})
	a.index = sync.OnceValue(func() *index {
		x := newIndex(a.entries, &index{})
		x.bySpelling = spellingsOf(a.entries)
		const pointerBytes = 8
		charge(footprint.Of(x.postings, x.names, x.bySpelling) + int64(len(x.entries))*pointerBytes)
		return x
	})
	return a
}

// has reports whether an operation has name, or would have but for a rival.
func (a *apiTools) has(name string) bool {
	return a.byName[name] != nil || slices.ContainsFunc(a.aliases()[name], func(i int) bool { return plainName(a.entries[i]) == name })
}

func topicsOf(entries []*Entry) []string {
	counts := map[string]int{}
	for _, e := range entries {
		for _, tag := range e.tags {
			counts[plaintext.Shorten(tag, 30)]++
		}
	}
	topics := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], strings.Compare(a, b)) })
	return slices.Clone(topics[:min(len(topics), maxTopics)])
}

// weigh counts what a shared entry has come to hold. Nothing else may be using value yet.
func (e *Entry) weigh(value any) {
	if e.charge != nil {
		e.charge(footprint.Of(value))
	}
}
