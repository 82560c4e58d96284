package poppytest

import (
	"regexp"
	"slices"
	"strings"
)

var versionSyntax = regexp.MustCompile(`^(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)$`)

// An edition holds all that differs between protocol versions. The zero value
// is 1.0. Nothing outside this file compares version strings.
type edition struct {
	// rewrite turns a 1.0 document into this version's.
	rewrite func(document)
	// authenticate, if set, replaces the verification of a request to a service.
	authenticate func(*exchange) *refusal

	dpopKeyMayChange bool // at a refresh
	promptOptional   bool // prompt=consent is not defined
}

func editionOf(version string) edition {
	switch version {
	case "0.4":
		return edition{rewrite: dropProtocolDescriptions, dpopKeyMayChange: true, promptOptional: true}
	default:
		return edition{}
	}
}

func dropProtocolDescriptions(d document) {
	agent, _ := d["agent"].(map[string]any)
	protocols, _ := agent["protocols"].([]any)
	for _, entry := range protocols {
		if entry, ok := entry.(map[string]any); ok {
			delete(entry, "description")
		}
	}
}

// anyEdition reports whether has is true of a version that is served. Requests
// to the issuer do not say which version they follow.
func (o *Options) anyEdition(has func(edition) bool) bool {
	return slices.ContainsFunc(o.versions(), func(v string) bool { return has(editionOf(v)) })
}

// serves reports whether a version that is served is compatible with the agent's (§3.4).
func (o *Options) serves(version string) bool {
	major, _, _ := strings.Cut(version, ".")
	return versionSyntax.MatchString(version) && slices.ContainsFunc(o.versions(), func(served string) bool {
		return served == version || major != "0" && strings.HasPrefix(served, major+".")
	})
}

// SetVersion changes the versions that the Company serves. Sessions of a
// version that is no longer served get version_unsupported.
func (c *Company) SetVersion(version string, supported ...string) {
	c.Reconfigure(func(o *Options) { o.Version, o.SupportedVersions = version, supported })
}
