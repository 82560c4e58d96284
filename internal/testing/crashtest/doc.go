// Package crashtest holds one test: several real processes share a store, are
// killed at any moment, and do nothing twice.
package crashtest
