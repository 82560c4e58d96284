//go:build !unix

package guard

import "math"

// descriptorLimit returns no limit: only Unix has one that is low enough to matter.
func descriptorLimit() uint64 { return math.MaxUint64 }
