package local_test

import (
	"bytes"
	"crypto"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/local"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
)

func quietConfig() poppy.Config {
	return poppy.Config{ClientID: agenttest.ClientID, Logger: slog.New(slog.DiscardHandler)}
}

func open(t *testing.T, dir string, config poppy.Config) *local.Agent {
	t.Helper()
	agent, err := local.Open(t.Context(), dir, config)
	if err != nil {
		t.Fatal(err)
	}
	return agent
}

func mustClose(t *testing.T, agent *local.Agent) {
	t.Helper()
	if err := agent.Close(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestOpen_KeepsSignInAndKey(t *testing.T) {
	co := poppytest.Start(t, nil)
	dir := filepath.Join(t.TempDir(), "new", "state")
	config := quietConfig()
	config.Network = agenttest.Config(co).Network

	first := open(t, dir, config)
	co.AddAgent(agenttest.ClientID, first.Handler())
	agenttest.SignIn(t, agenttest.Open(t, first.User("alice"), co, nil))
	mustClose(t, first)

	second := open(t, dir, config)
	defer mustClose(t, second)
	if !reflect.DeepEqual(first.Documents(), second.Documents()) {
		t.Error("the second run publishes other documents")
	}
	s := agenttest.Open(t, second.User("alice"), co, nil)
	if status, body, err := agenttest.Do(t.Context(), s, http.MethodGet, co.APIURL("/orders"), ""); status != http.StatusOK {
		t.Errorf("after a restart: %d %s, %v", status, body, err)
	}
}

func TestOpen_PrivateFiles(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no modes")
	}
	dir := t.TempDir()
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	defer mustClose(t, open(t, dir, quietConfig()))
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, name := range append(files, dir) {
		if info, err := os.Stat(name); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s: %v, %v", name, info.Mode(), err)
		}
	}
	if ignored, err := os.ReadFile(filepath.Join(dir, ".gitignore")); string(ignored) != "*\n" {
		t.Errorf("git is to ignore %q: %v", ignored, err)
	}
}

func TestOpen_ProcessesAtOnce(t *testing.T) {
	const variable = "POPPY_TEST_FOLDER"
	if dir := os.Getenv(variable); dir != "" {
		agent := open(t, dir, quietConfig())
		defer mustClose(t, agent)
		// Reading a User opens the record that the first process sealed.
		if err := agent.User("alice").Export(t.Context(), &bytes.Buffer{}); err != nil {
			t.Fatal(err)
		}
		fmt.Printf("%s\n", agent.Documents())
		return
	}
	dir := filepath.Join(t.TempDir(), "state")
	published := make([]string, 6)
	var wg sync.WaitGroup
	for i := range published {
		wg.Go(func() {
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
			cmd.Env = append(os.Environ(), variable+"="+dir)
			out, err := cmd.CombinedOutput()
			if err != nil {
				t.Errorf("%v: %s", err, out)
			}
			published[i], _, _ = strings.Cut(string(out), "PASS\n")
		})
	}
	wg.Wait()
	for _, documents := range published {
		if documents != published[0] || !strings.Contains(documents, "P-256") {
			t.Errorf("one process publishes %s, and another %s", documents, published[0])
		}
	}
}

func TestOpen_LostKey(t *testing.T) {
	for _, file := range []string{"agent-key.pem", "sealing.key"} {
		dir := t.TempDir()
		mustClose(t, open(t, dir, quietConfig()))
		path := filepath.Join(dir, file)
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
		if _, err := local.Open(t.Context(), dir, quietConfig()); err == nil || !strings.Contains(err.Error(), "restore "+path) {
			t.Errorf("without %s: %v", file, err)
		}
		if _, err := os.Stat(path); err == nil {
			t.Errorf("a new %s was made beside the database", file)
		}
	}
}

func TestOpen_DamagedKey(t *testing.T) {
	for _, file := range []string{"agent-key.pem", "sealing.key"} {
		path := filepath.Join(t.TempDir(), file)
		if err := os.WriteFile(path, []byte("half a key"), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := local.Open(t.Context(), filepath.Dir(path), quietConfig())
		if kept, _ := os.ReadFile(path); err == nil || !strings.Contains(err.Error(), path) || string(kept) != "half a key" {
			t.Errorf("%s became %q: %v", file, kept, err)
		}
	}
}

func TestOpen_KeysInConfig(t *testing.T) {
	var log bytes.Buffer
	dir := t.TempDir()
	config := quietConfig()
	config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	config.Keys = []crypto.Signer{agenttest.Key()}
	config.SealingKeys = []poppy.SealingKey{poppy.NewSealingKey()}
	for range 2 {
		mustClose(t, open(t, dir, config))
	}
	if files, _ := filepath.Glob(filepath.Join(dir, "*key*")); len(files) > 0 || log.Len() > 0 {
		t.Errorf("it made %v, and logged %q", files, &log)
	}
}

func TestOpen_SaysWhereTheSealingKeyIs(t *testing.T) {
	var log bytes.Buffer
	dir := t.TempDir()
	config := quietConfig()
	config.Logger = slog.New(slog.NewTextHandler(&log, nil))
	for range 2 {
		mustClose(t, open(t, dir, config))
	}
	key, _ := os.ReadFile(filepath.Join(dir, "sealing.key"))
	if strings.Count(log.String(), "sealing.key") != 1 || bytes.Contains(log.Bytes(), bytes.TrimSpace(key)) {
		t.Errorf("it logged %q", &log)
	}
}

func TestOpen_BadInput(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for want, c := range map[string]struct {
		dir  string
		edit func(*poppy.Config)
	}{
		"name a folder":         {"", func(*poppy.Config) {}},
		file:                    {file, func(*poppy.Config) {}},
		"Config.Store":          {t.TempDir(), func(c *poppy.Config) { c.Store = store.NewMemory() }},
		"InsecureUnsealedStore": {t.TempDir(), func(c *poppy.Config) { c.InsecureUnsealedStore = true }},
		"ClientID":              {t.TempDir(), func(c *poppy.Config) { c.ClientID = "" }},
	} {
		config := quietConfig()
		c.edit(&config)
		if _, err := local.Open(t.Context(), c.dir, config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q: %v", want, err)
		}
	}
}

func TestClose_ClosesTheStore(t *testing.T) {
	agent := open(t, t.TempDir(), quietConfig())
	mustClose(t, agent)
	mustClose(t, agent)
	if err := agent.User("alice").Export(t.Context(), &bytes.Buffer{}); err == nil {
		t.Error("the store still answers")
	}
}
