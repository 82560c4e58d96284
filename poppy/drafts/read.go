package drafts

import (
	"context"
	"encoding/json"
	"iter"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/reading"
	"github.com/poppygo/poppy-go/operations"
)

// An offer is what a draft's documents say that a [discovery.Company] has no
// place for. It is that Company's Dialect.
type offer struct {
	*draft
	// linked means that the document was found through supported_versions.
	linked bool
	// unfinished is the sign of a text that says "0.3" but is not the frozen one.
	unfinished string

	// resources are what tokens are requested for, by the URL of each entry that names one.
	resources map[string]string
	// home is organization.domain, where a joined browser has to land.
	home string

	mediatedEndpoint, operationsEndpoint string
	usesOperations                       bool

	excludedTasks, feedbackEndpoint string
	skillIndex                      json.RawMessage
}

func offerOf(company *discovery.Company) *offer { return company.Dialect.(*offer) }

func fatal(section string) reading.Rule {
	return reading.Rule{Section: section, Level: reading.Fatal}
}

func required(section string) reading.Rule {
	return reading.Rule{Section: section, Level: reading.Fatal, Required: true}
}

func must(section string) reading.Rule {
	return reading.Rule{Section: section, Level: reading.Must}
}

// textOf returns a string that is judged elsewhere, or "" for any other value.
func textOf(v reading.Value) (text string) {
	_ = json.Unmarshal(v.Raw(), &text)
	return text
}

// Read implements [discovery.Dialect].
func (d *draft) Read(ctx context.Context, r *reading.Of[discovery.Company]) {
	o := &offer{draft: d, resources: map[string]string{}, linked: r.Served != nil && r.Company.DocumentURL != r.Served.String()}
	r.Company.Dialect = o
	r.Company.Traits = discovery.Traits{MayRefusePS384: true, NullKeepsContext: true, WorkingIncludesBackground: true, BrowserNeedsNoScope: true}
	r.ReadOrganization()
	o.home = r.Company.Domain
	if d.speaksForRequested && !o.linked && r.Served != nil {
		checkRequestedDomain(r)
	} else {
		// 0.2 allows any final path, where an uploaded file could speak for its host.
		r.CheckLocation()
		r.CheckDomain()
	}
	r.ReadChannels(false)
	o.readExtensions(r)
	o.readTasks(r)
	if d.sessionTokens {
		o.readResources(r)
		o.readSignIns(ctx, r)
	} else {
		o.findIssuer(ctx, r)
	}
}

// itself yields the one entry that an extension has in a draft.
func itself(entry reading.Value, rule reading.Rule) iter.Seq[reading.Value] {
	if !entry.Object(rule) {
		return slices.Values([]reading.Value{})
	}
	return slices.Values([]reading.Value{entry})
}

// readExtensions lists the draft's Operations as the version that it is translated to.
func (o *offer) readExtensions(r *reading.Of[discovery.Company]) {
	r.ReadExtensions(itself)
	c, current := r.Company, operations.Extension()
	i := slices.IndexFunc(c.Extensions, func(e discovery.ExtensionEntry) bool { return e.Name == current.Name })
	if i < 0 {
		return
	}
	entry := r.Root.Get("extensions").Get(current.Name)
	if listed := c.Extensions[i].Version; listed != o.operations {
		// The agent's metadata declares another version, so this one is never in use.
		entry.Get("version").Report(reading.Rule{Section: "3.3", Level: reading.Should},
			"Operations "+plaintext.Quote(listed)+" does not go with Poppy "+o.number+", so agents will not use it", "list version "+o.operations)
		c.Extensions = slices.Delete(c.Extensions, i, i+1)
		return
	}
	// Without its fields: an endpoint there would pass for one of website operations.
	c.Extensions[i] = discovery.ExtensionEntry{Extension: current, ListedVersion: o.operations, Fields: json.RawMessage("{}")}
	o.usesOperations = true
	if o.operations == confirmedOperations {
		o.operationsEndpoint = entry.Get("endpoint").URL(required("Operations §2"))
		o.noteResource(entry, "endpoint")
	}
}

// readTasks makes one tasks endpoint of what poppy.json lists in three members.
func (o *offer) readTasks(r *reading.Of[discovery.Company]) {
	if feedback := r.Root.Get("feedback"); o.feedback && feedback.Object(fatal("3.1")) {
		o.feedbackEndpoint = feedback.Get("endpoint").URL(required("3.1"))
	}
	if !o.sessionTokens {
		if excluded := r.Root.Get("excluded_tasks"); excluded.Object(fatal("3.1")) {
			o.excludedTasks = excluded.Get("url").URL(required("3.1"))
		}
		if index := r.Root.Get("skill_index"); index.Object(must("3.1")) {
			o.skillIndex = index.Raw()
		}
	}
	switch c := r.Company; {
	case o.excludedTasks != "":
		c.TasksEndpoint = o.excludedTasks
	case o.feedbackEndpoint != "" || o.skillIndex != nil:
		c.TasksEndpoint = c.DocumentURL + "#tasks"
	}
}
