package plaintext

import "regexp"

var idSyntax = regexp.MustCompile(`^[A-Za-z0-9_-]{1,256}$`)

// IsID reports whether id has 1 to 256 letters, digits, hyphens and underscores.
func IsID(id string) bool { return idSyntax.MatchString(id) }
