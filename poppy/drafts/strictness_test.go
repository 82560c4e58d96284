package drafts_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// The other tests pass only if nothing of 1.0 leaks into a draft. This holds that
// the Company would notice.
func TestTheTestCompanyRefusesAnAgentThatSpeaksOnePointZeroToADraft(t *testing.T) {
	opts := poppytest.Options{EditDocument: func(d map[string]any) {
		for name := range d {
			if name != "organization" && name != "agent" {
				delete(d, name)
			}
		}
		d["protocol_version"] = "0.4"
	}}
	for _, version := range everyDraft {
		opts.Version, opts.InMemory = version, true
		co := poppytest.Start(t, &opts)
		s := agenttest.Open(t, agenttest.New(t, co, func(c *poppy.Config) { c.Plugins = nil }).User("alice"), co, nil)
		endpoint := s.Company().Protocols[0]
		status, _, _ := agenttest.Do(t.Context(), s, http.MethodPost, endpoint.Endpoint, `{"id":"req_1","message":{"author":{"type":"agent"},"text":"Hello"}}`)
		var details []string
		for _, v := range co.TakeViolations() {
			details = append(details, v.Detail)
		}
		want := map[bool]string{true: "no id of its own", false: "no Poppy-Session"}[version == "0.3"]
		if all := strings.Join(details, "; "); status/100 == 2 || !strings.Contains(all, "no Poppy-Version") || !strings.Contains(all, want) {
			t.Errorf("%s answered %d, and recorded: %s", version, status, all)
		}
	}
}
