package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"reflect"
	"runtime"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/shell"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/state"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/spf13/cobra"
)

const (
	fetchTimeout = 10 * time.Second
	// maxSkew is half of the minute for which a Session JWT is good (§5.2).
	maxSkew = 30 * time.Second
)

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor",
		Short: "Check the published files, the clock and the store",
		Long: `doctor fetches the agent's files as a Company would, and checks that they follow
the rules, match the key, and have the right content type and caching. It compares
the clock with that host's, and opens the store.`,
		Example: "  poppy doctor",
		Args:    takes(),
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.doctor(cmd.Context()) },
	}
}

// A checkResult is the outcome of one of doctor's checks.
type checkResult struct {
	Name    string `json:"name"`
	Status  string `json:"status"` // ok, warning or error
	Message string `json:"message"`
}

type doctorRun struct {
	checks []checkResult
	// skew is how far our clock is ahead of the host's, if it told its time.
	skew *time.Duration
}

func (e *doctorRun) add(name, status, format string, args ...any) {
	e.checks = append(e.checks, checkResult{name, status, fmt.Sprintf(format, args...)})
}

func (a *app) doctor(ctx context.Context) error {
	folder, id, err := a.identity()
	if err != nil {
		return err
	}
	e := &doctorRun{}
	stop := a.console.Spin("Checking " + id.ClientID)
	e.checkKey(folder)
	err = a.withAgent(ctx, a.config(id), func(agent *poppy.Agent) error {
		e.checkPublished(ctx, agent, id.ClientID)
		return ctx.Err()
	})
	e.checkClock()
	if err := a.withUser(ctx, func(user *poppy.User) error { return user.Export(ctx, io.Discard) }); err != nil {
		e.add("store", "error", "%v", err)
	} else {
		e.add("store", "ok", "%s opens with the key in %s", folder.DatabasePath(), folder.SealingPlace(id))
	}
	e.checkSealingKey(folder)
	stop()
	if err != nil {
		return err
	}

	var rows []console.Row
	failed := 0
	for _, c := range e.checks {
		status := console.Green(c.Status)
		switch c.Status {
		case "warning":
			status = console.Yellow(c.Status)
		case "error":
			status, failed = console.Red(c.Status), failed+1
		}
		rows = append(rows, console.Row{status, c.Name, c.Message})
	}
	a.console.Table(rows)
	if failed > 0 {
		return fail(codeUnhealthy, "%s failed. `%s` writes the files to publish again, and `%s` corrects a mistyped client ID",
			count(failed, "check"), a.suggest("init", "--client-id", id.ClientID, "--out", "DIR"), a.suggest("init", "--replace")).with(object{"checks": e.checks})
	}
	a.console.Emit(object{"client_id": id.ClientID, "checks": e.checks})
	return nil
}

func (e *doctorRun) checkKey(folder state.Folder) {
	dir, err := os.Stat(string(folder.Dir))
	if err == nil && runtime.GOOS != "windows" && dir.Mode().Perm()&0o077 != 0 {
		e.add("key", "warning", "other users can enter the state folder: run %s", shell.Line("chmod", "700", absolute(string(folder.Dir))))
		return
	}
	e.add("key", "ok", "%s", folder.KeyPath())
}

// checkSealingKey warns unless the person chose a folder that holds everything.
func (e *doctorRun) checkSealingKey(folder state.Folder) {
	switch {
	case !folder.HoldsSealingKey():
	case folder.Portable:
		e.add("sealing", "ok", "%s", sealingKeyRisk(folder))
	default:
		e.add("sealing", "warning", "%s", sealingKeyRisk(folder))
	}
}

func (e *doctorRun) checkPublished(ctx context.Context, agent *poppy.Agent, clientID string) {
	client, documents, reached := agent.DiscoveryClient(), agent.Documents(), false
	for _, location := range slices.Sorted(maps.Keys(documents)) {
		published, header, err := e.fetch(ctx, client.HTTPClient, location)
		reached = reached || err == nil && location == clientID
		e.compare(location, documents[location], published, err, location == clientID)
		if err == nil {
			e.checkHeaders(location, documents[location], header)
		}
	}
	if !reached {
		return
	}
	report, err := client.CheckAgent(ctx, clientID)
	for _, f := range report.Findings {
		status := "warning"
		if f.Severity == discovery.SeverityError {
			status = "error"
		}
		e.add("rules", status, "%s", f)
	}
	switch {
	case err != nil:
		e.add("rules", "error", "%v", err)
	case len(report.Findings) == 0:
		e.add("rules", "ok", "the client metadata and the keys follow the specification")
	}
}

// compare judges one published document. Only the client metadata and the keys
// are needed at every Company.
func (e *doctorRun) compare(location string, ours, published []byte, err error, isMetadata bool) {
	keys := keysIn(ours)
	switch {
	case err != nil && (isMetadata || len(keys) > 0):
		e.add("published", "error", "%s cannot be fetched: %v", location, err)
	case err != nil:
		e.add("published", "warning", "%s, which some Companies need, cannot be fetched: %v", location, err)
	case len(keys) > 0 && !slices.Contains(keysIn(published), keys[0]):
		e.add("published", "error", "%s does not list this agent's key, %s", location, keys[0].Kid)
	case len(keys) > 0:
		e.add("published", "ok", "%s lists this agent's key", location)
	case isMetadata && metadataIn(published).JWKSURI != metadataIn(ours).JWKSURI:
		e.add("published", "error", "%s does not name %s as its jwks_uri", location, metadataIn(ours).JWKSURI)
	case !sameJSON(ours, published):
		e.add("published", "warning", "%s differs from what init writes", location)
	default:
		e.add("published", "ok", "%s", location)
	}
}

func (e *doctorRun) fetch(ctx context.Context, client *http.Client, location string) ([]byte, http.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, location, nil)
	if err != nil {
		return nil, nil, err
	}
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := client.Do(req)
	if err != nil {
		return nil, nil, errors.Unwrap(err) // The caller names the URL.
	}
	defer resp.Body.Close()
	// A cached answer can carry the time at which it was first given.
	if date, err := http.ParseTime(resp.Header.Get("Date")); err == nil {
		age, _ := time.ParseDuration(resp.Header.Get("Age") + "s")
		skew := time.Since(date)
		e.skew = new(skew - min(max(skew, 0), age))
	}
	if resp.StatusCode != http.StatusOK {
		return nil, nil, fmt.Errorf("it answered %d %s, not 200", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	document, err := textfile.ReadAll(resp.Body, maxDocument)
	return document, resp.Header, err
}

func (e *doctorRun) checkClock() {
	switch {
	case e.skew == nil:
		e.add("clock", "warning", "not checked: the client ID's host did not tell its time")
	case *e.skew > maxSkew:
		e.add("clock", "error", "it is %s ahead of the host's: set it, or Companies will refuse the agent", e.skew.Round(time.Second))
	case *e.skew < -maxSkew:
		e.add("clock", "error", "it is %s behind the host's: set it, or Companies will refuse the agent", -e.skew.Round(time.Second))
	default:
		e.add("clock", "ok", "it agrees with the host's")
	}
}

// clientMetadata is what ties an agent's documents together.
type clientMetadata struct {
	ClientID string `json:"client_id"`
	JWKSURI  string `json:"jwks_uri"`
}

// metadataIn returns the zero value for anything but client metadata.
func metadataIn(data []byte) (m clientMetadata) {
	_ = json.Unmarshal(textfile.Decode(data), &m)
	return m
}

func sameJSON(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(textfile.Decode(b), &y) == nil && reflect.DeepEqual(x, y)
}
