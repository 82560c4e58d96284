// Package clock waits between attempts, and tells when another clock differs from this one.
package clock
