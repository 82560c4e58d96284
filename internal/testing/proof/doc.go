// Package proof holds the tests that span every channel: the hostile Company, and
// properties under random faults. It has no code of its own.
package proof
