package destination

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

var anyPath = regexp.MustCompile(`^/`)

// FindExtension classifies a request that is meant for an extension's endpoint, or
// for a path below it. The Company has to name that URL in its entry (§5.2).
func (s *Site) FindExtension(e discovery.Extension, endpoint string, u *url.URL) (Destination, error) {
	if err := s.checkForm(u); err != nil {
		return Destination{}, err
	}
	entry, _ := s.Company.Extension(e)
	to := Destination{Kind: Endpoint, Service: endpoint, Purpose: guard.Purpose{Name: "extension", Section: "§3.3"}}
	listed, err := List(endpoint, to, anyPath)
	host := guard.Authority(u)
	var reason string
	switch {
	case !holdsString(entry.Fields, endpoint):
		reason = "that endpoint is not in its entry"
	case err != nil:
		reason = "its endpoint is not a plain HTTPS URL"
	case !listed.matches(host, u):
		reason = "it is neither its endpoint nor below that"
	case s.isDocument(host, u):
		reason = "it is a public document or an OAuth endpoint"
	default:
		return to, nil
	}
	return Destination{}, fmt.Errorf("%s is %w, by the extension %s at %s: %s", show(u), ErrNotListed, e.Name, s.Company.Domain, reason)
}

// holdsString reports whether text is one of the strings in a JSON value, at any depth.
func holdsString(value json.RawMessage, text string) bool {
	decoder := json.NewDecoder(bytes.NewReader(value))
	decoder.UseNumber()
	for {
		token, err := decoder.Token()
		if err != nil || token == text {
			return err == nil
		}
	}
}
