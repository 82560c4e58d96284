// Package headers reads the HTTP headers that the protocol gives a meaning, and
// knows which of them only a Session may set.
package headers
