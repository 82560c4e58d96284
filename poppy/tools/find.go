package tools

import (
	"context"
	"slices"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/poppy"
)

// Find returns the entry with that Name, or else the only one with that ID, where
// an MCP tool gives way to an operation. Otherwise the error matches [ErrNoTool],
// and says what is near. If the name may be on a channel that could not be listed,
// it matches [discovery.ErrUndetermined] and that channel's error too.
func (c *Catalog) Find(name string) (*Entry, error) {
	matches := c.matches(name)
	if len(matches) == 1 {
		return matches[0], nil
	}
	e := &noToolError{company: c.company, name: name}
	if len(matches) > 1 {
		e.several = matches
		return nil, e
	}
	e.skipped = c.skippedAs(name)
	if e.skipped != nil {
		return nil, e
	}
	e.near = c.near(name)
	e.unlisted = slices.DeleteFunc(slices.Clone(c.Skipped), func(s Skipped) bool { return s.Err == nil })
	return nil, e
}

func (c *Catalog) skippedAs(name string) *Skipped {
	for _, list := range [][]Skipped{c.api.skipped, c.Skipped} {
		if i := slices.IndexFunc(list, func(s Skipped) bool { return s.Name == name }); i >= 0 {
			return &list[i]
		}
	}
	return nil
}

// near returns the entries that name is a slip for, or else those that share its words.
func (c *Catalog) near(name string) []*Entry {
	if meant := plaintext.Nearest(name, c.all(), func(e *Entry) string { return e.Name }); len(meant) > 0 {
		return meant
	}
	// A search also goes by meaning, which is no sign of a slip.
	asked := words(name)
	return slices.DeleteFunc(c.index().search(name, 3), func(e *Entry) bool {
		return !slices.ContainsFunc(nameWords(e), func(word string) bool { return slices.Contains(asked, word) })
	})
}

// matches returns the entry with that Name. Failing that, it returns those that
// have name as their ID, or had it as their Name in a catalog with other rivals:
// operations if there are any, and the Company's own before ours.
func (c *Catalog) matches(name string) (found []*Entry) {
	for _, e := range []*Entry{c.api.byName[name], c.byName[name]} {
		if e != nil {
			return []*Entry{e}
		}
	}
	for _, i := range c.api.aliases()[name] {
		found = append(found, c.api.entries[i])
	}
	for _, e := range c.others {
		if len(found) > 0 && (e.own || e.Channel != found[0].Channel) {
			break
		}
		if slices.Contains(e.aliases(), name) {
			found = append(found, e)
		}
	}
	return found
}

// aliases returns the names that find e if no entry has them as its Name.
func (e *Entry) aliases() []string {
	plain := plainName(e)
	names := []string{e.ID, plain, suffixedName(e, 0)}
	if plain[0] == '_' {
		names = append(names, plain[1:])
	}
	if e.Channel == poppy.ChannelMCP {
		names = append(names, twinName(e))
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" || name == e.Name })
}

// knows reports whether name is that of any tool, offered or not.
func (c *Catalog) knows(name string) bool {
	return len(c.matches(name)) > 0 || c.skippedAs(name) != nil
}

// catalogFor asks MCP servers only for a name that may be theirs, so that one that
// is slow holds up no other tool. A stored list may lack a new tool, so it cannot say no.
func (s *Set) catalogFor(ctx context.Context, name string) (*Catalog, error) {
	catalog, err := s.nearbyCatalog(ctx, name)
	if err != nil || len(catalog.matches(name)) == 1 {
		return catalog, err
	}
	catalog, err = s.wholeCatalog(ctx)
	if err != nil || !catalog.stored || len(catalog.matches(name)) == 1 {
		return catalog, err
	}
	return s.liveCatalog(ctx)
}

// catalogToCall is [Set.catalogFor] that takes no stored list's word that a tool only reads.
func (s *Set) catalogToCall(ctx context.Context, name string) (*Catalog, error) {
	catalog, err := s.catalogFor(ctx, name)
	if err == nil && slices.ContainsFunc(catalog.matches(name), func(e *Entry) bool { return e.unverified }) {
		return s.liveCatalog(ctx)
	}
	return catalog, err
}

// find returns the named tool, to call it. If no listed tool has the name, it tries those that need a sign-in.
func (s *Set) find(ctx context.Context, name string) (*Catalog, *Entry, error) {
	catalog, err := s.catalogToCall(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	entry, err := catalog.Find(name)
	if err == nil || !catalog.needsSignIn() || catalog.knows(name) {
		return catalog, entry, err
	}
	if catalog, err = s.signedInCatalog(ctx); err != nil {
		return nil, nil, err
	}
	entry, err = catalog.Find(name)
	return catalog, entry, err
}

// Find returns the tool that [Set.Call] would call by that name. Unlike [Set.Catalog] it lists
// only the channels that it has to, and may ask for a sign-in that keeps some tools back.
func (s *Set) Find(ctx context.Context, name string) (*Entry, error) {
	_, entry, err := s.find(ctx, name)
	return entry, err
}
