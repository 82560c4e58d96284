package destination

import (
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
)

// A AllowList holds domains. An entry for the names below a domain starts with a dot.
type AllowList []string

// ParseAllowList reads domains, where "*.shop.example" stands for the names below shop.example.
func ParseAllowList(domains []string) (AllowList, error) {
	var list AllowList
	for _, typed := range domains {
		rest, below := strings.CutPrefix(strings.TrimSpace(typed), "*.")
		domain, err := discovery.ParseDomain(rest)
		if err != nil {
			return nil, err
		}
		if below {
			domain = "." + domain
		}
		list = append(list, domain)
	}
	return list, nil
}

// Has reports whether l lists a domain that [discovery.ParseDomain] returned.
func (l AllowList) Has(domain string) bool {
	return slices.ContainsFunc(l, func(entry string) bool {
		return entry == domain || entry[0] == '.' && strings.HasSuffix(domain, entry)
	})
}
