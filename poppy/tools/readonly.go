package tools

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
)

const notAReadAdvice = "Not done: this is more than a read, and " + callReadName + " only reads. Make the same call with " + callName + "."

// readFinder lets a host's user allow every read at once. Only a [Companies] lists it.
var readFinder = &finder{
	name: callReadName, hints: reads, run: callToRead, properties: callProperties, required: []string{"name"},
	description: "Call a tool that " + searchName + " found to be read_only. It changes nothing, and refuses any other.",
}

// beyondReading are our tools that change nothing themselves, but put a page or terms
// before the User, or let a Company Agent go on.
var beyondReading = []string{handOffID, "page_for_user", "read_conversation"}

// onlyReads reports whether [readFinder] takes every call of e.
func (e *Entry) onlyReads() bool {
	return e.Hints.ReadOnly && (!e.own || !slices.Contains(beyondReading, e.ID))
}

// isOurWrite tells by a name alone, before any Company is contacted.
func isOurWrite(name string) bool {
	return slices.ContainsFunc(builtInTools(), func(t *ownTool) bool {
		return ownPrefix+t.id == name && !t.sometimesReads && !t.entry(nil).onlyReads()
	})
}

func callToRead(ctx context.Context, s *Set, given finderArguments) (output, error) {
	entry, args, req, err := s.prepareRead(ctx, given)
	if err != nil {
		return output{}, outcome.NotPerformed(err)
	}
	out, err := s.perform(pipeline.ReadsOnly(ctx), entry, args, req)
	if out.Handoff != nil {
		return output{}, outcome.NotPerformed(pipeline.ErrNotARead)
	}
	return out, err
}

// prepareRead raises no sign-in to find a tool, which could turn out to be a write.
func (s *Set) prepareRead(ctx context.Context, given finderArguments) (entry *Entry, args json.RawMessage, req *request, err error) {
	catalog, err := s.catalogToCall(ctx, given.Name)
	if err != nil {
		return nil, nil, nil, err
	}
	entry, err = catalog.Find(given.Name)
	if err != nil {
		return nil, nil, nil, err
	}
	if !entry.onlyReads() && !entry.sometimesReads {
		return nil, nil, nil, pipeline.ErrNotARead
	}
	args, err = checkArguments(given.Arguments, s.opts.MaxArgumentBytes)
	if err != nil {
		return nil, nil, nil, err
	}
	args, req, err = entry.request(ctx, catalog, args)
	if err == nil && !entry.onlyReads() && !req.readOnly {
		err = pipeline.ErrNotARead
	}
	return entry, args, req, err
}
