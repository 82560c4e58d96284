package poppytest

import "maps"

// An offering is one thing that the Company offers, such as its API. Every
// field is optional. The functions are called again when the options change,
// without Company.mu.
type offering struct {
	routes   func(*Options) []*route
	describe func(*Options, document) // adds to poppy.json, in the form of 1.0
	scopes   func(*Options) map[string]scope
	// resources are services that take only a token of their own (§4.5). Each
	// gets resource metadata, and the issuer accepts it as a target.
	resources func(*Options) []string
	api       []Route // operations of the OpenAPI API
	state     any     // for stateOf
}

// allOfferings is the one list of what a Company can offer. A function returns
// nil to stay out.
func allOfferings() []func(*Company) *offering {
	return []func(*Company) *offering{
		offerDocuments,
		offerIssuer,
		offerAPI,
		offerShop,
		offerOperations,
		offerMCP,
		offerWix,
		offerConversations,
		offerTasks,
		offerWebsite,
		offerUCP,
		offerDrafts,
	}
}

// stateOf returns the state of the offering that keeps a T, or the zero T.
func stateOf[T any](c *Company) (state T) {
	for _, offered := range c.offerings {
		if found, ok := offered.state.(T); ok {
			return found
		}
	}
	return state
}

// A scope is a scope's description and hints (§4.7). Without changes it has no hints.
type scope struct {
	description  string
	changes      string
	personalData bool
}

// scopes returns every scope of account access. The caller does not hold c.mu.
func (c *Company) scopes(o *Options) map[string]scope {
	all := map[string]scope{}
	for _, route := range c.listedAPIRoutes() {
		for _, name := range route.Scopes {
			all[name] = scope{description: name}
		}
	}
	for _, offered := range c.offerings {
		if offered.scopes != nil {
			maps.Copy(all, offered.scopes(o))
		}
	}
	for name, description := range o.Scopes {
		all[name] = scope{description: description}
	}
	return all
}

func (c *Company) resources(o *Options) []string {
	var all []string
	for _, offered := range c.offerings {
		if offered.resources != nil {
			all = append(all, offered.resources(o)...)
		}
	}
	return all
}
