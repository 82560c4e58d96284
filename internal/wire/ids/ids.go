// Package ids checks identifiers against the protocol's syntax (§8.2).
package ids

import "regexp"

var syntax = regexp.MustCompile(`^[A-Za-z0-9_-]{1,256}$`)

// Valid reports whether id has 1 to 256 letters, digits, hyphens and underscores.
func Valid(id string) bool { return syntax.MatchString(id) }
