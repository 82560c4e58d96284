package tools

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// An index ranks entries by BM25, with a word counting for more in a name than in prose.
type index struct {
	entries  []*Entry
	postings map[string][]posting
	// names holds how many words each entry's name has.
	names []int
	// deletes marks the entries that are named for deleting, which is seldom meant unless it is said.
	deletes []bool
}

type posting struct {
	entry  int
	weight float64
	named  bool
}

const (
	maxIndexedText = 1000
	maxQueryWords  = 32
)

func newIndex(entries []*Entry) *index {
	x := &index{entries: entries, postings: map[string][]posting{}, names: make([]int, len(entries)), deletes: make([]bool, len(entries))}
	for i, e := range entries {
		summary, rest, _ := strings.Cut(plaintext.Shorten(e.Description, maxIndexedText), "\n")
		name, weights := words(plaintext.Shorten(e.ID, maxIndexedText)), map[string]float64{}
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
			x.postings[word] = append(x.postings[word], posting{i, weight, slices.Contains(name, word)})
		}
		x.names[i], x.deletes[i] = len(name), slices.ContainsFunc(name, isDeleting)
	}
	return x
}

// search returns at most limit entries that have some word of query, best first.
func (x *index) search(query string, limit int) []*Entry {
	type match struct {
		score        float64
		words, named int
	}
	matches := make([]match, len(x.entries))
	asked := words(query)
	asked = asked[:min(len(asked), maxQueryWords)]
	for _, word := range asked {
		best := map[int]float64{}
		for _, other := range withSynonyms(word) {
			postings := x.postings[other]
			rarity := math.Log(1 + float64(len(x.entries))/float64(max(len(postings), len(x.postings[word]), 1)))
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
	}

	var found []int
	for i := range matches {
		m, e := &matches[i], x.entries[i]
		query = strings.TrimSpace(query)
		if strings.EqualFold(query, e.Name) || strings.EqualFold(query, e.ID) {
			m.score, m.words = math.MaxFloat32, max(len(asked), 1)
		}
		if m.words == 0 {
			continue
		}
		// Better if it has all that was asked for, and if its name has little else.
		m.score *= float64(m.words) * (1 + 0.3*float64(m.named)/float64(max(x.names[i], m.named, 1)))
		if e.deprecated || x.deletes[i] && !slices.ContainsFunc(asked, isDeleting) {
			m.score /= 2
		}
		found = append(found, i)
	}
	slices.SortStableFunc(found, func(a, b int) int { return cmp.Compare(matches[b].score, matches[a].score) })
	entries := make([]*Entry, min(len(found), limit))
	for i := range entries {
		entries[i] = x.entries[found[i]]
	}
	return entries
}

// synonyms are words that APIs and people use for one another, as stems.
var synonyms = [][]string{
	words("get read fetch show view retrieve see"),
	words("list all browse show"),
	words("search find query lookup"),
	words("create add new make open post"),
	words("update edit change modify set patch rename"),
	deleting,
	words("buy purchase checkout"),
	words("cart basket"),
	words("repo repository"),
	words("org organization"),
}

var deleting = words("delete remove erase destroy")

func isDeleting(word string) bool { return slices.Contains(deleting, word) }

// withSynonyms returns word and its synonyms.
func withSynonyms(word string) []string {
	all := []string{word}
	for _, group := range synonyms {
		if slices.Contains(group, word) {
			all = append(all, group...)
		}
	}
	return all
}

var fillers = strings.Fields("a an and are at by can do for from how i in is it me my of on or that the this to want with")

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
