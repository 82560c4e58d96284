//go:build !race

package testenv

// Race reports whether the race detector is on, which changes allocation counts.
const Race = false
