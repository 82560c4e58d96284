// Package crashtest tests instances that share a store and fail: real processes that are
// killed at any moment do nothing twice and lose nothing, whatever their clocks say.
package crashtest
