package discovery

// A Dialect reads the documents of one protocol version.
type Dialect interface {
	// Version is the version that the dialect speaks, as major.minor.
	Version() string
}
