package apidoc

import (
	"maps"
	"net/http"
	"slices"
	"strings"
)

const (
	maxAnswerHeaders = 1000
	maxHeaderName    = 100
)

// AnswerHeaders returns, sorted and in canonical form, the names of the headers that the
// responses of endpoints declare.
func (d *Document) AnswerHeaders(endpoints []Endpoint) []string {
	names := map[string]bool{}
	read := map[*Node]bool{} // References let many operations share one long list.
	for _, e := range endpoints {
		responses := e.Operation.Get("responses")
		if read[responses] {
			continue
		}
		read[responses] = true
		for _, response := range responses.Members() {
			response, _ = d.Follow(response) // A broken reference declares nothing.
			declared := response.Get("headers")
			if read[declared] {
				continue
			}
			read[declared] = true
			for name := range declared.Members() {
				if len(names) < maxAnswerHeaders && len(name) <= maxHeaderName {
					names[http.CanonicalHeaderKey(strings.Clone(name))] = true
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(names))
}
