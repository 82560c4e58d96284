package plaintext

import (
	"strings"
	"unicode"
)

// maxLength bounds the work for one pair of names, in bytes of each.
const maxLength = 256

// Nearest returns the items whose names are the fewest slips from typed, in their
// order. A slip is a character added, lost, changed or swapped with the next, and
// case and punctuation don't count. One slip is allowed in four characters, and
// two at most.
func Nearest[T any](typed string, items []T, name func(T) string) []T {
	want := fold(typed)
	if len(want) == 0 {
		return nil
	}
	var nearest []T
	fewest := min(len(want)/4, 2)
	for _, item := range items {
		have := fold(name(item))
		if len(have) == 0 || max(len(have)-len(want), len(want)-len(have)) > fewest {
			continue
		}
		switch n := slips(want, have); {
		case n < fewest:
			fewest, nearest = n, []T{item}
		case n == fewest:
			nearest = append(nearest, item)
		}
	}
	return nearest
}

func fold(name string) []rune {
	if len(name) > maxLength {
		return nil
	}
	return []rune(strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name))
}

// slips is the optimal string alignment distance.
func slips(a, b []rune) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, last, row = last, row, older
		row[0] = i + 1
		for j := range b {
			row[j+1] = min(last[j], last[j+1], row[j]) + 1
			if a[i] == b[j] {
				row[j+1] = last[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
