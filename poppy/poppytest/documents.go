package poppytest

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
)

// A document is a poppy.json under construction.
type document map[string]any

// section returns the object of that name, adding it if need be.
func (d document) section(name string) map[string]any {
	s, ok := d[name].(map[string]any)
	if !ok {
		s = map[string]any{}
		d[name] = s
	}
	return s
}

func appendTo(object map[string]any, name string, entry map[string]any) {
	list, _ := object[name].([]any)
	object[name] = append(list, entry)
}

// objectsIn returns the objects in a JSON array.
func objectsIn(list any) (objects []map[string]any) {
	items, _ := list.([]any)
	for _, item := range items {
		if object, ok := item.(map[string]any); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

func (d document) addAPI(kind, url, description string) {
	appendTo(d, "apis", map[string]any{"type": kind, "url": url, "description": description})
}

// addExtension lists an extension, or finds it listed, and returns its entry for further fields.
func (d document) addExtension(name, version string) map[string]any {
	for _, entry := range objectsIn(d.section("extensions")[name]) {
		if entry["version"] == version {
			return entry
		}
	}
	entry := map[string]any{"version": version}
	appendTo(d.section("extensions"), name, entry)
	return entry
}

// extensions returns those that d lists, as "name;version".
func (d document) extensions() map[string]bool {
	var parsed struct {
		Extensions map[string][]struct{ Version string }
	}
	_ = recode(d, &parsed) // an edited document may be malformed on purpose
	listed := map[string]bool{}
	for name, entries := range parsed.Extensions {
		for _, entry := range entries {
			listed[name+";"+entry.Version] = true
		}
	}
	return listed
}

func (c *Company) document(o *Options, version string) document {
	d := document{
		"protocol_version": version,
		"organization":     map[string]any{"name": o.Name, "domain": o.Domain},
	}
	if version == o.Version {
		for _, other := range o.SupportedVersions {
			d.section("supported_versions")[other] = versionDocumentURL(o, other)
		}
	}
	for _, offered := range c.offerings {
		if offered.describe != nil {
			offered.describe(o, d)
		}
	}
	if d["agent"] == nil && d["apis"] == nil {
		d.section("web") // a document has at least one of the three
	}
	c.rewrite(o, editionOf(version), d)
	if o.EditDocument != nil {
		o.EditDocument(d)
	}
	return d
}

func versionDocumentURL(o *Options, version string) string {
	return fmt.Sprintf("%s/poppy/%s.json", o.origin(), version)
}

func documentRoute(url string, build func(*Options) any) *route {
	return &route{method: http.MethodGet, url: url, place: placeDocument, serve: func(x *exchange) {
		x.w.Header().Set("Cache-Control", "public, max-age=300")
		writeJSON(x.w, http.StatusOK, build(x.opts))
	}}
}

func resourceMetadataURL(resource string) string {
	return wellKnown("oauth-protected-resource", resource)
}

// offerDocuments serves poppy.json, resource metadata and a home page.
func offerDocuments(c *Company) *offering {
	return &offering{routes: func(o *Options) []*route {
		routes := []*route{
			documentRoute(o.origin()+"/.well-known/poppy.json", func(o *Options) any { return c.document(o, o.Version) }),
			{method: http.MethodGet, url: o.origin() + "/{$}", place: placePage, serve: func(x *exchange) {
				x.page(http.StatusOK, "message", "Kettles, teapots and tea.")
			}},
		}
		for _, version := range o.SupportedVersions {
			routes = append(routes, documentRoute(versionDocumentURL(o, version), func(o *Options) any { return c.document(o, version) }))
		}
		if o.NoIssuer {
			return routes
		}
		for _, resource := range append(c.resources(o), o.origin()) {
			routes = append(routes, documentRoute(resourceMetadataURL(resource), func(o *Options) any {
				return map[string]any{
					"resource":              resource,
					"authorization_servers": []string{o.Issuer.URL},
					"scopes_supported":      slices.Sorted(maps.Keys(c.scopes(o))),
				}
			}))
		}
		return routes
	}}
}
