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
	noDescriptions   bool // on the entries of agent.protocols
	dpopKeyMayChange bool // at a refresh
	promptOptional   bool // prompt=consent is not defined

	// draft is a version before 0.4: it has no version headers, agents declare their
	// extensions in their metadata, and conversations have the older envelope.
	draft bool
	// operations is the version of that extension, if it is not 3.
	operations string
	// sessionTokens is 0.1 and 0.2, where an access token names the Session.
	sessionTokens bool
	// first is 0.1, whose assertions name the endpoint, and which takes no feedback.
	first bool
}

func editionOf(version string) edition {
	candidate := edition{noDescriptions: true, dpopKeyMayChange: true, promptOptional: true}
	switch version {
	case "0.4":
	case "0.3":
		candidate.draft, candidate.operations = true, "2"
	case "0.2", "0.1":
		candidate.draft, candidate.operations, candidate.sessionTokens, candidate.first = true, "1", true, version == "0.1"
	default:
		return edition{}
	}
	return candidate
}

// edition returns that of poppy.json itself.
func (o *Options) edition() edition { return editionOf(o.Version) }

// edition returns that of the request's Session, or of poppy.json before that is known.
func (x *exchange) edition() edition {
	if x.caller != nil {
		return editionOf(x.caller.Version)
	}
	return x.opts.edition()
}

// rewrite turns a 1.0 document into that of a version.
func (c *Company) rewrite(o *Options, e edition, d document) {
	agent, _ := d["agent"].(map[string]any)
	for _, entry := range objectsIn(agent["protocols"]) {
		if e.noDescriptions {
			delete(entry, "description")
		}
	}
	if e.draft {
		c.rewriteAsDraft(o, e, d)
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
// version that is no longer served get version_unsupported, where the new one has that error.
func (c *Company) SetVersion(version string, supported ...string) {
	c.Reconfigure(func(o *Options) { o.Version, o.SupportedVersions = version, supported })
}
