package store

import (
	"iter"
	"slices"
	"strings"
)

// maxRun is the length at which a run of sortedEntries is split in two.
const maxRun = 256

// sortedEntries keeps entries in key order, as a list of short runs, so that an
// insertion moves a few hundred pointers however many there are. No run is empty.
type sortedEntries struct{ runs [][]*entry }

// find returns the place where key is, or belongs. There must be a run.
func (s *sortedEntries) find(key string) (run, index int) {
	run, _ = slices.BinarySearchFunc(s.runs[:len(s.runs)-1], key, func(r []*entry, key string) int {
		return strings.Compare(r[len(r)-1].Key, key)
	})
	index, _ = slices.BinarySearchFunc(s.runs[run], key, func(e *entry, key string) int {
		return strings.Compare(e.Key, key)
	})
	return run, index
}

func (s *sortedEntries) insert(e *entry) {
	if len(s.runs) == 0 {
		s.runs = [][]*entry{{e}}
		return
	}
	run, index := s.find(e.Key)
	r := slices.Insert(s.runs[run], index, e)
	if len(r) == maxRun {
		s.runs = slices.Insert(s.runs, run+1, slices.Clone(r[maxRun/2:]))
		r = slices.Delete(r, maxRun/2, maxRun)
	}
	s.runs[run] = r
}

// remove takes out the entry under key, which must be present.
func (s *sortedEntries) remove(key string) {
	run, index := s.find(key)
	s.runs[run] = slices.Delete(s.runs[run], index, index+1)
	if len(s.runs[run]) == 0 {
		s.runs = slices.Delete(s.runs, run, run+1)
	}
}

// from yields the entries whose keys are key or later.
func (s *sortedEntries) from(key string) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		if len(s.runs) == 0 {
			return
		}
		for run, index := s.find(key); run < len(s.runs); run, index = run+1, 0 {
			for _, e := range s.runs[run][index:] {
				if !yield(e) {
					return
				}
			}
		}
	}
}

// expiryHeap is a heap.Interface with the earliest expiry first.
type expiryHeap []*entry

func (h *expiryHeap) Len() int           { return len(*h) }
func (h *expiryHeap) Less(i, j int) bool { return (*h)[i].Expires.Before((*h)[j].Expires) }

func (h *expiryHeap) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].heapIndex, s[j].heapIndex = i, j
}

func (h *expiryHeap) Push(x any) {
	e := x.(*entry)
	e.heapIndex = len(*h)
	*h = append(*h, e)
}

func (h *expiryHeap) Pop() any {
	last := len(*h) - 1
	e := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return e
}
