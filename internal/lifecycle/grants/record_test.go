package grants

import (
	"encoding/json"
	"testing"
	"time"
)

func TestGrantFor_StoredRecords(t *testing.T) {
	const mcp = "https://shop.example/mcp"
	ahead := time.Now().Add(24 * time.Hour).Format(time.RFC3339)
	for name, tt := range map[string]struct{ grants, resource, want string }{
		"an undated refusal has expired":      {`{"id":"a","unserved":["` + mcp + `"]}`, mcp, "a"},
		"so has one of the default token":     {`{"id":"a","unserved":[""]}`, "", "a"},
		"so has one that a fast clock dated":  {`{"id":"a","refused_at":{"":"` + ahead + `"}}`, "", "a"},
		"a service keeps its own grant":       {`{"id":"a","resources":["` + mcp + `"]},{"id":"b","unserved":["` + mcp + `"]}`, mcp, "a"},
		"a default token shows whose that is": {`{"id":"a","resources":["` + mcp + `"]},{"id":"b","resources":["https://shop.example"],"tokens":{"":{}}}`, "", "b"},
	} {
		var r record
		if err := json.Unmarshal([]byte(`{"grants":[`+tt.grants+`]}`), &r); err != nil {
			t.Fatal(err)
		}
		if g := r.grantFor(tt.resource); g == nil || g.ID != tt.want {
			t.Errorf("%s: got %+v, want the grant %s", name, g, tt.want)
		}
	}
}
