// Package formats holds a store written in each released format, and the test
// that today's code opens all of it.
package formats
