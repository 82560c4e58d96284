package session

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strings"

	"github.com/dunglas/httpsfv"

	"github.com/poppygo/poppy-go/discovery"
)

// FormatExtensions returns the Poppy-Extensions header that declares extensions
// (§3.4), or "" for none. They are sorted and repeats are dropped, so equal sets
// give equal strings. A Session can use only one version of each.
func FormatExtensions(extensions []discovery.Extension) (string, error) {
	sorted := slices.Clone(extensions)
	// Not slices.SortFunc, whose copy for this type adds tens of kilobytes to every program.
	sort.Slice(sorted, func(i, j int) bool {
		return cmp.Or(cmp.Compare(sorted[i].Name, sorted[j].Name), cmp.Compare(sorted[i].Version, sorted[j].Version)) < 0
	})
	sorted = slices.Compact(sorted)
	items := make([]string, len(sorted))
	for i, extension := range sorted {
		if extension.Name == "" || extension.Version == "" {
			return "", fmt.Errorf("the extension %q, version %q, needs both a name and a version", extension.Name, extension.Version)
		}
		if i > 0 && sorted[i-1].Name == extension.Name {
			return "", fmt.Errorf("the extension %q is declared at both version %q and %q: choose one", extension.Name, sorted[i-1].Version, extension.Version)
		}
		item := httpsfv.NewItem(extension.Name)
		item.Params.Add("v", extension.Version)
		var err error
		if items[i], err = httpsfv.Marshal(item); err != nil {
			return "", fmt.Errorf("the extension %q, version %q, cannot be declared: only printable ASCII fits in the header", extension.Name, extension.Version)
		}
	}
	return strings.Join(items, ", "), nil
}
