package drafts_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/drafts"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/signin"
)

// A site answers each URL with a document, or redirects to a value that is a URL.
type site map[string]string

func (s site) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	switch content, ok := s[req.URL.String()]; {
	case !ok:
		w.WriteHeader(http.StatusNotFound)
	case strings.HasPrefix(content, "http"):
		http.Redirect(w, req, content, http.StatusFound)
	default:
		_, _ = w.WriteString(content)
	}
	return w.Result(), nil
}

func (s site) client() *discovery.Client {
	return &discovery.Client{HTTPClient: &http.Client{Transport: s}, Dialects: drafts.Dialects()}
}

func wellKnown(host string) string { return "https://" + host + "/.well-known/poppy.json" }

func metadataURL(issuer string) string {
	u, _ := url.Parse(issuer)
	return "https://" + u.Host + "/.well-known/oauth-authorization-server" + u.Path
}

func issuerFor(issuer, domain string) string {
	return fmt.Sprintf(`{"issuer":%q,"token_endpoint":"%[1]s/token","revocation_endpoint":"%[1]s/revoke","poppy_domains":[%q]}`, issuer, domain)
}

func TestEachUsableDraftFromTheFieldIsDiscovered(t *testing.T) {
	const folder = "../../../shared/field/poppy-json"
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		t.Skip("no copies of real documents")
	}
	read := func(name string, into any) string {
		data, err := os.ReadFile(filepath.Join(folder, name))
		if err = cmp.Or(err, json.Unmarshal(data, into)); err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	var entries []struct {
		File, Kind, Version, Verdict string
		Served                       string `json:"served_host"`
		Requested                    string `json:"requested_host"`
		Companions                   struct {
			Issuer string `json:"issuer_metadata"`
		}
	}
	read("index.json", &entries)
	found := 0
	for _, e := range entries {
		if e.Kind != "poppy.json" || e.Verdict != "usable" || !slices.Contains(everyDraft, e.Version) {
			continue
		}
		var document struct {
			Organization struct{ Domain string }
			Auth         struct{ Issuer string }
		}
		asked := cmp.Or(e.Requested, e.Served)
		s := site{wellKnown(asked): wellKnown(e.Served)}
		s[wellKnown(e.Served)] = read(e.File, &document)
		if issuer := document.Auth.Issuer; e.Companions.Issuer != "" {
			s[metadataURL(issuer)] = read(e.Companions.Issuer, new(any))
		} else if issuer != "" { // The real one is not to be had, so a sound one stands in.
			s[metadataURL(issuer)] = issuerFor(issuer, document.Organization.Domain)
		}
		c, err := s.client().Discover(t.Context(), asked)
		found++
		if err != nil || c.Version != e.Version || c.Domain != asked || c.Identifier != cmp.Or(document.Auth.Issuer, "https://"+asked) || c.WebsiteOnly() != (document.Auth.Issuer == "") {
			t.Errorf("%s gave %+v, %v", e.File, c, err)
		}
	}
	if found == 0 {
		t.Error("the index lists no draft")
	}
}

func TestTheValidatorJudgesEachVersionByItsOwnRules(t *testing.T) {
	const issuer = "https://id.shop.example"
	const chat = `"agent":{"protocols":[{"type":"poppy","endpoint":"https://shop.example/chat"}]}`
	const auth = `"auth":{"issuer":"` + issuer + `"},`
	for name, c := range map[string]struct {
		domain, members, servedFrom, vouchesFor string
		// want has the paths of the errors in 0.1, 0.2 and 0.3.
		want [3]string
	}{
		"only a website":       {members: `"web":{}`},
		"www in the domain":    {domain: "www.shop.example", members: `"web":{}`, want: [3]string{"", "$.organization.domain", "$.organization.domain"}},
		"another's domain":     {domain: "bank.example", members: `"web":{}`, want: [3]string{"$.organization.domain", "$.organization.domain", "$.organization.domain"}},
		"served by a provider": {members: `"web":{}`, servedFrom: wellKnown("cdn.example"), want: [3]string{"", "$.organization.domain", "$.organization.domain"}},
		"an uploaded file":     {members: `"web":{}`, servedFrom: "https://shop.example/uploads/1.json", want: [3]string{"", "$", "$"}},
		"a redirect to HTTP":   {members: `"web":{}`, servedFrom: "http://shop.example/poppy.json", want: [3]string{"$", "$", "$"}},
		"an agent, no issuer":  {members: chat, want: [3]string{"$.auth", "$.auth", ""}},
		"an issuer":            {members: auth + chat, want: [3]string{"", "", "$.auth.issuer $.protected_resources $.grant_types_supported"}},
		"another's issuer": {members: auth + chat, vouchesFor: "bank.example",
			want: [3]string{"$.poppy_domains", "$.poppy_domains", "$.auth.issuer $.protected_resources $.grant_types_supported"}},
		"a list of versions":   {members: `"web":{},"extensions":{"operations":[{"version":"3"}]}`, want: [3]string{"$.extensions.operations", "$.extensions.operations", "$.extensions.operations"}},
		"Operations 1, no URL": {members: `"web":{},"extensions":{"operations":{"version":"1"}}`, want: [3]string{"$.extensions.operations.endpoint", "$.extensions.operations.endpoint", "$.extensions.operations.version"}},
		"feedback over HTTP":   {members: auth + `"web":{},"feedback":{"endpoint":"http://shop.example/f"},"x":1`, want: [3]string{"", "$.feedback.endpoint", "$.feedback.endpoint $.auth.issuer $.protected_resources $.grant_types_supported"}},
		"a sign-in, no endpoint": {members: `"web":{},"auth":{"issuer":"` + issuer + `","device":{"scopes":["poppy:read","tea"]}}`,
			want: [3]string{"$.auth.custom_scopes $.device_authorization_endpoint", "$.auth.custom_scopes $.device_authorization_endpoint", "$.auth.device $.protected_resources"}},
	} {
		for i, version := range everyDraft {
			s := site{wellKnown("shop.example"): c.servedFrom, metadataURL(issuer): issuerFor(issuer, cmp.Or(c.vouchesFor, "Shop.Example"))}
			s[cmp.Or(c.servedFrom, wellKnown("shop.example"))] = fmt.Sprintf(`{"protocol_version":%q,"organization":{"name":"Shop","domain":%q},%s}`, version, cmp.Or(c.domain, "shop.example"), c.members)
			report, err := s.client().Check(t.Context(), "shop.example")
			var paths []string
			fatal := false
			for _, f := range report.Findings {
				fatal = fatal || f.Fatal
				if f.Severity == discovery.SeverityError {
					paths = append(paths, f.Path)
				}
			}
			if err != nil || strings.Join(paths, " ") != c.want[i] {
				t.Errorf("%s in %s: %v, %v", name, version, report.Findings, err)
			}
			if _, err := s.client().Discover(t.Context(), "shop.example"); fatal != (err != nil) {
				t.Errorf("%s in %s: discovery gave %v after %v", name, version, err, report.Findings)
			}
		}
	}
}

func FuzzOnlyADraftThatItsIssuerVouchesForIsUsed(f *testing.F) {
	const issuer = "https://id.shop.example"
	for _, version := range everyDraft {
		start := `{"protocol_version":"` + version + `","organization":{"name":"S","domain":"shop.example"},"web":{},`
		f.Add(start+`"auth":{"issuer":"`+issuer+`","custom_scopes":{"a":"A"},"mediated":{"endpoint":"`+issuer+`/m","scopes":["a"],"fields":[{"name":"pin"}]}},
			"apis":[{"type":"mcp","url":"https://shop.example/m","description":"d","resource":"r"}],"feedback":{"endpoint":"https://shop.example/f"},
			"extensions":{"operations":{"version":"1","endpoint":"https://shop.example/o"}}}`, issuerFor(issuer, "Shop.example"))
		f.Add(start+`"auth":{"issuer":"`+issuer+`"}}`, issuerFor(issuer, "bank.example"))
		f.Add(start+`"excluded_tasks":{"url":"https://shop.example/x"},"skill_index":{},"extensions":{"operations":{"version":"2"}}}`, "[]")
	}
	f.Fuzz(func(t *testing.T, document, metadata string) {
		client := site{wellKnown("shop.example"): document, metadataURL(issuer): metadata}.client()
		c, err := client.Discover(t.Context(), "shop.example")
		if err != nil || !slices.Contains(everyDraft, c.Version) {
			return
		}
		if c.Domain != "shop.example" || c.TasksEndpoint != "" && !strings.HasPrefix(strings.ToLower(c.TasksEndpoint), "https://") {
			t.Errorf("it is %+v", c)
		}
		var vouched map[string]any
		clean, _ := strictjson.Clean([]byte(metadata))
		_ = json.Unmarshal(clean, &vouched)
		listed := strings.ToLower(fmt.Sprint(vouched["poppy_domains"], vouched["protected_resources"]))
		if c.Issuer != nil && (vouched["issuer"] != c.Issuer.URL || !strings.Contains(listed, "shop.example")) {
			t.Errorf("it has the issuer %+v", c.Issuer)
		}
	})
}

func TestTheTestCompanyAndTheAgentPassTheValidator(t *testing.T) {
	inVersions(t, everyDraft, poppytest.Options{}, func(w *fixture) {
		client := w.agent.DiscoveryClient()
		if report, err := client.Check(w.ctx, w.Company.Domain()); err != nil || len(report.Findings) > 0 {
			w.Errorf("the Company has %v, %v", report.Findings, err)
		}
		for id, version := range map[string]string{agenttest.ClientID: "2", draftClientID: "1"} {
			var metadata struct {
				RedirectURIs []string `json:"redirect_uris"`
				Extensions   map[string]struct{ Version string }
			}
			w.Must(json.Unmarshal(w.agent.Documents()[id], &metadata))
			loopback := slices.Contains(metadata.RedirectURIs, "http://127.0.0.1/callback")
			if report, err := client.CheckAgent(w.ctx, id); err != nil || report.Failed() || metadata.Extensions["operations"].Version != version || loopback != (id == agenttest.ClientID) {
				w.Errorf("%s is %+v, with %v, %v", id, metadata, report.Findings, err)
			}
		}
	})
}

func TestWithoutThePluginADraftNamesTheLineThatTurnsItOn(t *testing.T) {
	inVersions(t, everyDraft, poppytest.Options{}, func(w *fixture) {
		_, err := w.instance(func(c *poppy.Config) { c.Plugins = nil }).User("alice").Open(w.ctx, w.Company.Domain(), nil)
		if !errors.Is(err, discovery.ErrUnsupportedVersion) || !strings.Contains(err.Error(), "Poppy "+w.version) || !strings.Contains(err.Error(), "drafts.Plugin(nil)") {
			w.Error(err)
		}
	})
}

func TestABrowseOnlyFileOffersOnlyItsWebsite(t *testing.T) {
	inVersions(t, tokenDrafts, poppytest.Options{NoIssuer: true}, func(w *fixture) {
		_, err := web.New(w.s, nil).Fetch(w.ctx, "/")
		w.Must(err)
		if !w.s.Company().WebsiteOnly() || w.Company.Stats().Sessions > 0 {
			w.Errorf("it offers %+v", w.s.Company())
		}
		if err := w.s.SignIn(w.ctx, agenttest.Flow(poppytest.Alice), orderScopes); !errors.Is(err, signin.ErrUnavailable) {
			w.Error(err)
		}
	})
}

func TestAnUnfinishedTextIsNamedAndLeavesTheWebsite(t *testing.T) {
	opts := poppytest.Options{EditDocument: func(d map[string]any) {
		d["auth"] = map[string]any{"issuer": "https://id.shop.example", "direct": map[string]any{"scopes": []string{"poppy:read"}}}
	}}
	inVersions(t, []string{"0.3"}, opts, func(w *fixture) {
		if _, _, err := w.post(w.s, "/cart/items", "{}"); !errors.Is(err, drafts.ErrUnfinished) || !strings.Contains(err.Error(), "auth.direct") {
			w.Error(err)
		}
		_, err := web.New(w.s, nil).Fetch(w.ctx, "/")
		w.Must(err)
	})
}

func TestEachSignInGrantsOnlyItsOwnScopes(t *testing.T) {
	opts := poppytest.Options{EditDocument: func(d map[string]any) {
		d["auth"].(map[string]any)["direct"] = map[string]any{"scopes": []string{"orders:read"}}
	}}
	inVersions(t, tokenDrafts, opts, func(w *fixture) {
		flows, err := signin.Rank(w.s.Company(), orderScopes, signin.Direct{}, signin.Device{})
		if err != nil {
			w.Fatal(err)
		}
		if _, ok := flows[0].(signin.Device); !ok {
			w.Errorf("it chose %T", flows[0])
		}
	})
}

func TestABadSecondClientIDIsRefused(t *testing.T) {
	for _, plugins := range [][]poppy.Plugin{
		{drafts.Plugin(&drafts.PluginOptions{ClientID: agenttest.ClientID})},
		{drafts.Plugin(&drafts.PluginOptions{ClientID: "https://elsewhere.example/agent.json"})},
		{drafts.Plugin(nil), drafts.Plugin(nil)},
	} {
		config := poppy.Config{ClientID: agenttest.ClientID, Plugins: plugins}
		config.Keys = append(config.Keys, agenttest.Key())
		if _, err := poppy.New(config); err == nil || !strings.Contains(err.Error(), "drafts") {
			t.Errorf("%+v gave %v", plugins, err)
		}
	}
}
