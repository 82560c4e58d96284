// Package conformance has only tests. They check the table in docs/conformance.md,
// and hold those of its rules that no other package's tests do.
package conformance
