package approvals

import (
	"cmp"
	"strconv"

	"github.com/poppygo/poppy-go/operations"
)

// A Carrier is what takes an approval to a Company. Each has its own promise of
// acting at most once, which says nothing of the other.
type Carrier string

const (
	// SameRequest is the request that drew the terms, sent again.
	SameRequest Carrier = "request"
	// OwnCall is a call that only confirms, as in drafts 0.1 and 0.2.
	OwnCall Carrier = "call"
)

// CarrierOr returns the one Carrier by which e's approval may go. An entry that
// names none takes now, unless it is in doubt and may have gone by OwnCall, whose
// revisions are numbers.
func (e *Entry) CarrierOr(now Carrier) Carrier {
	_, notNumber := strconv.ParseUint(e.Revision, 10, 63)
	if e.Carrier == "" && e.Outcome == operations.Unknown && notNumber == nil {
		return OwnCall
	}
	return cmp.Or(e.Carrier, now)
}
