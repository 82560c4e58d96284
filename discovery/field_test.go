package discovery_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/discovery"
)

const fieldData = "../../shared/field/poppy-json"

type fieldEntry struct {
	File, Kind, Version, Verdict string
	Served                       string `json:"served_host"`
	Requested                    string `json:"requested_host"`
	Companions                   struct {
		Resource string `json:"protected_resource"`
		Issuer   string `json:"issuer_metadata"`
	}
}

func readField(t *testing.T, name string, into any) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(fieldData, name))
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestRealDocumentsGetTheirVerdicts(t *testing.T) {
	if _, err := os.Stat(fieldData); errors.Is(err, fs.ErrNotExist) {
		t.Skip("no copies of real documents")
	}
	var entries []fieldEntry
	readField(t, "index.json", &entries)
	if len(entries) == 0 {
		t.Fatal("the index is empty")
	}
	for _, e := range entries {
		t.Run(e.File, func(t *testing.T) {
			switch discovery.Kind(e.Kind) {
			case discovery.KindPoppy:
				judgeCompany(t, e)
			case discovery.KindIssuerMetadata:
				judgeIssuer(t, e)
			case discovery.KindClientMetadata:
				judgeAgent(t, e)
			default:
				t.Fatalf("unknown kind %s", e.Kind)
			}
		})
	}
}

func metadataURL(t *testing.T, issuer string) string {
	u, err := url.Parse(issuer)
	if err != nil {
		t.Fatal(err)
	}
	return "https://" + u.Host + "/.well-known/oauth-authorization-server" + strings.TrimSuffix(u.Path, "/")
}

func judgeCompany(t *testing.T, e fieldEntry) {
	origin := "https://" + e.Served
	document := readField(t, e.File, new(any))
	w, identifier := newWeb().serve(origin+"/.well-known/poppy.json", document), origin
	if e.Requested != "" {
		w.redirect("https://"+e.Requested+"/.well-known/poppy.json", origin+"/.well-known/poppy.json")
	}
	if e.Companions.Resource != "" {
		var resource struct {
			Servers []string `json:"authorization_servers"`
		}
		w.serve(origin+"/.well-known/oauth-protected-resource", readField(t, e.Companions.Resource, &resource))
		identifier = resource.Servers[0]
		// Where the real issuer's metadata is not to be had, a sound one stands in.
		metadata := patch(issuerJSON, fmt.Sprintf(`{"issuer":%q,"protected_resources":[%q]}`, identifier, origin))
		if e.Companions.Issuer != "" {
			metadata = readField(t, e.Companions.Issuer, new(any))
		}
		w.serve(metadataURL(t, identifier), metadata)
	}
	client := w.overTLS(t)
	c, err := client.Discover(t.Context(), cmp.Or(e.Requested, e.Served))
	report, fileErr := client.CheckFile(t.Context(), []byte(document))
	switch {
	case e.Verdict != "usable":
		wantOutcome(t, err, discovery.ErrNotFound)
		if !report.Failed() {
			t.Error("the validator found no error")
		}
	case discovery.CompareVersions(e.Version, "0.4") < 0:
		wantOutcome(t, err, discovery.ErrUnsupportedVersion)
		wantOutcome(t, fileErr, discovery.ErrUnsupportedVersion)
		wantText(t, err, e.Version, "drafts.Plugin(nil)")
	case err != nil || fileErr != nil || report.Failed():
		t.Fatal(err, fileErr, report.Findings)
	case c.Version != e.Version || c.Domain != e.Served || c.Identifier != identifier:
		t.Errorf("got version %s at %s, identified as %s", c.Version, c.Domain, c.Identifier)
	default:
		report, _ = client.Check(t.Context(), e.Served)
		for _, f := range report.Findings {
			t.Log(f)
			if f.Fatal {
				t.Error("discovery overlooked that")
			}
		}
	}
}

func judgeIssuer(t *testing.T, e fieldEntry) {
	var issuer struct{ Issuer string }
	metadata, origin := readField(t, e.File, &issuer), "https://"+e.Served
	client := newWeb().serve(metadataURL(t, issuer.Issuer), metadata).
		serve(origin+"/.well-known/oauth-protected-resource", readField(t, e.Companions.Resource, new(any))).
		serve(origin+"/.well-known/poppy.json", fmt.Sprintf(`{"protocol_version":"0.4","organization":{"name":"S","domain":%q},"auth":{"issuer":%q},"web":{}}`, e.Served, issuer.Issuer)).
		overTLS(t)
	_, err := client.Discover(t.Context(), e.Served)
	if e.Verdict == "usable" {
		wantOutcome(t, err, nil)
		return
	}
	wantOutcome(t, err, discovery.ErrInvalid)
	report, _ := client.Check(t.Context(), e.Served)
	if found := summary(report); !slices.Contains(found, "fatal $.protected_resources") || !slices.Contains(found, "fatal $.revocation_endpoint") {
		t.Errorf("found %v", report.Findings)
	}
}

func judgeAgent(t *testing.T, e fieldEntry) {
	var agent struct {
		ID   string `json:"client_id"`
		Keys string `json:"jwks_uri"`
	}
	metadata := readField(t, e.File, &agent)
	report, err := newWeb().serve(agent.ID, metadata).serve(agent.Keys, keySet(publicKey(t, ""))).overTLS(t).CheckAgent(t.Context(), agent.ID)
	if err != nil || report.Failed() != (e.Verdict != "usable") {
		t.Errorf("found %v, %v", report.Findings, err)
	}
}
