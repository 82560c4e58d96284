package tools

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/poppy"
)

// An index ranks entries by BM25, with a word counting for more in a name than in prose.
// It leaves out an MCP tool that is the twin of an operation.
//
// It can extend a base, whose entries come first in the numbering.
type index struct {
	base     *index
	entries  []*Entry
	twins    map[*Entry]*Entry
	postings map[string][]posting
	// names holds the words of each entry's name.
	names [][]string
	// bySpelling is set in a base, for [findTwins].
	bySpelling map[string][]int
}

func (x *index) size() int { return len(x.base.entries) + len(x.entries) }

func (x *index) all() []*Entry { return slices.Concat(x.base.entries, x.entries) }

// at returns an entry by its number, and the words of its name.
func (x *index) at(i int) (*Entry, []string) {
	if i < len(x.base.entries) {
		return x.base.entries[i], x.base.names[i]
	}
	i -= len(x.base.entries)
	return x.entries[i], x.names[i]
}

func (x *index) postingsOf(word string) []posting {
	if len(x.postings[word]) == 0 {
		return x.base.postings[word]
	}
	return slices.Concat(x.base.postings[word], x.postings[word])
}

type posting struct {
	entry  int
	weight float64
	named  bool
}

const (
	maxIndexedText = 1000
	maxQueryWords  = 32
	// weakestShown is the share of the best score below which a match is left out.
	weakestShown = 0.1
)

func newIndex(entries []*Entry, base *index) *index {
	twins := findTwins(entries, base)
	entries = slices.DeleteFunc(slices.Clone(entries), func(e *Entry) bool { return twins[e] != nil })
	x := &index{base: base, entries: entries, twins: twins, postings: map[string][]posting{}, names: make([][]string, len(entries))}
	for i, e := range entries {
		summary, rest, _ := strings.Cut(plaintext.Shorten(e.Description, maxIndexedText), "\n")
		name, weights := nameWords(e), map[string]float64{}
		for _, field := range []struct {
			words  []string
			weight float64
		}{{name, 3}, {words(summary), 3}, {words(e.keywords + " " + strings.Join(e.tags, " ")), 1}, {words(rest), 0.7}} {
			for _, word := range field.words {
				// A word says more of a short field than of a long one.
				weights[word] += field.weight / (0.5 + float64(len(field.words))/10)
			}
		}
		for word, weight := range weights {
			x.postings[word] = append(x.postings[word], posting{len(base.entries) + i, weight, slices.Contains(name, word)})
		}
		x.names[i] = name
	}
	return x
}

// A match is how well an entry fits a query.
type match struct {
	score float64
	// words counts those of the query that it has, and named those in its name.
	words, named int
}

// search returns at most limit entries that have some word of query, best first.
func (x *index) search(query string, limit int) []*Entry {
	query = strings.TrimSpace(query)
	for twin := range x.twins {
		if twin.Name == query {
			return []*Entry{twin}
		}
	}
	asked := words(inToolsWords(query))
	asked = asked[:min(len(asked), maxQueryWords)]
	wish := strings.ToLower(inToolsWords(query))
	wantsUndoing, wantsReading := slices.ContainsFunc(asked, isUndoing), asksToRead.MatchString(wish)
	wantsList := wantsReading && asksForAll.MatchString(wish)
	matches, unknown := x.match(asked)
	wantsThing := unknown > 0 && !wantsUndoing && wantsSomething(wish, asked)
	onlyThing := slices.ContainsFunc(asked, isBuying) || !slices.ContainsFunc(asked, x.namesErrand)

	var found []int
	var best float64
	for i := range matches {
		m := &matches[i]
		e, name := x.at(i)
		// Better if it has all that was asked for, and if its name has little else.
		m.score *= float64(m.words) * (1 + 0.3*float64(m.named)/float64(max(len(name), m.named, 1)))
		if e.deprecated || !wantsUndoing && slices.ContainsFunc(name, isUndoing) {
			m.score /= 4
		}
		if wantsReading && !e.Hints.ReadOnly {
			m.score /= 3
		}
		if wantsList && m.named > 0 && slices.Contains(name, "list") {
			m.score *= 1.5
		}
		// The website serves any errand, and is for those that no other tool fits.
		if e.own && e.Channel == poppy.ChannelWeb && m.named == 0 {
			m.score /= 4
		}
		best = max(best, m.score)
	}
	for i := range matches {
		m := &matches[i]
		e, name := x.at(i)
		switch {
		case strings.EqualFold(query, e.Name) || strings.EqualFold(query, e.ID):
			m.score = math.MaxFloat32
		case !wantsThing || !findsProducts(name):
		case onlyThing:
			m.score += best + 1
		default:
			m.score = max(m.score, best*0.9)
		}
		if m.score > best*weakestShown {
			found = append(found, i)
		}
	}
	slices.SortStableFunc(found, func(a, b int) int { return cmp.Compare(matches[b].score, matches[a].score) })
	entries := make([]*Entry, min(len(found), limit))
	for i := range entries {
		entries[i], _ = x.at(found[i])
	}
	return entries
}

// match scores every entry, and counts the words that none has.
func (x *index) match(asked []string) (matches []match, unknown int) {
	matches = make([]match, x.size())
	for _, word := range asked {
		best := map[int]float64{}
		for _, other := range related(word) {
			postings := x.postingsOf(other)
			rarity := math.Log(1 + float64(x.size())/float64(max(len(postings), len(x.base.postings[word])+len(x.postings[word]), 1)))
			for _, p := range postings {
				score := rarity * p.weight / (p.weight + 2)
				if other != word {
					score *= 0.7
				}
				if p.named && best[p.entry] == 0 {
					matches[p.entry].named++
				}
				best[p.entry] = max(best[p.entry], score)
			}
		}
		for i, score := range best {
			matches[i].score += score
			matches[i].words++
		}
		if len(best) == 0 && !slices.Contains(wanting, word) {
			unknown++
		}
	}
	return matches, unknown
}

func nameWords(e *Entry) []string { return words(plaintext.Shorten(e.ID, maxIndexedText)) }

var fillers = strings.Fields("a an and are at by can do for from how i in is it me my of on or that the this to want with " +
	"what where when which who was has did does you your please s use like would some about")

// words splits text at punctuation and at changes of case, and stems the parts.
// Each character of a script that has no spaces is a word.
func words(text string) []string {
	var found []string
	var word []rune
	end := func() {
		if lower := strings.ToLower(string(word)); lower != "" && !slices.Contains(fillers, lower) {
			found = append(found, stem(lower))
		}
		word = word[:0]
	}
	runes := []rune(text)
	for i, r := range runes {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) {
			end()
			continue
		}
		// "getHTTPStatus" breaks before its H and before its S.
		hump := len(word) > 0 && unicode.IsUpper(r) &&
			(!unicode.IsUpper(runes[i-1]) || i+2 < len(runes) && unicode.IsLower(runes[i+1]) && unicode.IsLower(runes[i+2]))
		alone := r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana)
		if hump || alone {
			end()
		}
		word = append(word, r)
		if alone {
			end()
		}
	}
	end()
	return found
}

// stem makes the common English forms of a word equal. The result need not be a word.
func stem(word string) string {
	if rest, ok := strings.CutSuffix(word, "ies"); ok && len(rest) > 2 {
		return rest + "y"
	}
	for _, ending := range []string{"s", "ing", "ed", "e"} {
		if rest, ok := strings.CutSuffix(word, ending); ok && len(rest) > 2 {
			word = rest
		}
	}
	if n := len(word); n > 3 && word[n-1] == word[n-2] && word[n-1] <= unicode.MaxASCII && unicode.IsLetter(rune(word[n-1])) {
		return word[:n-1]
	}
	return word
}
