// Package speed holds the benchmarks of whole requests and of many Sessions, and
// the tests that keep their allocations and memory from growing.
package speed
