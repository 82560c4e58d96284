package state

import (
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/internal/client/statedir"
)

const clientID = "https://agent.example/agent.json"

type fakeKeyring struct {
	secrets map[string]string
	// stuck, if not nil, blocks every call until it is closed.
	stuck chan struct{}
}

func (k *fakeKeyring) Get(entry string) (string, error) {
	if k.stuck != nil {
		<-k.stuck
	}
	if secret, ok := k.secrets[entry]; ok {
		return secret, nil
	}
	return "", errors.New("no such entry")
}

func (k *fakeKeyring) Set(entry, secret string) error {
	if k.stuck != nil {
		<-k.stuck
	}
	k.secrets[entry] = secret
	return nil
}

func newFolder(t *testing.T) (Folder, *fakeKeyring) {
	k := &fakeKeyring{secrets: map[string]string{}}
	return Folder{Dir: statedir.Dir(t.TempDir()), Keyring: k}, k
}

func accept(*Identity) error { return nil }

func mustInit(t *testing.T, f Folder) *Identity {
	t.Helper()
	if _, _, err := f.Init(t.Context(), clientID, "", accept); err != nil {
		t.Fatal(err)
	}
	id, err := f.Identity()
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func TestTheSealingKeyGoesInTheKeyringUnlessTheFolderIsPortable(t *testing.T) {
	for _, portable := range []bool{false, true} {
		f, k := newFolder(t)
		f.Portable = portable
		id := mustInit(t, f)
		key, err := f.SealingKey(t.Context(), id)
		if inKeyring := k.secrets[id.KeyringEntry] == key.Reveal(); err != nil || inKeyring == portable || exists(f.SealingKeyPath()) != portable {
			t.Errorf("portable %v: in the keyring %v, error %v", portable, inKeyring, err)
		}
	}
}

func TestAKeyringThatHangsIsPassedOverOrReported(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		kept, k := newFolder(t)
		id := mustInit(t, kept)
		k.stuck = make(chan struct{})
		defer close(k.stuck)
		if _, err := kept.SealingKey(t.Context(), id); !errors.Is(err, ErrNoSealingKey) {
			t.Errorf("reading from a stuck keyring: %v", err)
		}

		fresh, other := newFolder(t)
		other.stuck = k.stuck
		if _, err := fresh.SealingKey(t.Context(), mustInit(t, fresh)); err != nil || !exists(fresh.SealingKeyPath()) {
			t.Errorf("no key in a file: %v", err)
		}
	})
}

func TestADatabaseNeverGetsANewSealingKey(t *testing.T) {
	f, k := newFolder(t)
	mustInit(t, f)
	if err := os.WriteFile(f.DatabasePath(), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	clear(k.secrets)
	for _, f.Keyring = range []Keyring{k, nil} {
		if _, _, err := f.Init(t.Context(), clientID, "", accept); !errors.Is(err, ErrNoSealingKey) || len(k.secrets) > 0 || exists(f.SealingKeyPath()) {
			t.Errorf("Init: %v; the keyring has %d keys", err, len(k.secrets))
		}
	}
	if err := os.Remove(f.DatabasePath()); err != nil {
		t.Fatal(err)
	}
	if _, err := f.SealingKey(t.Context(), mustInit(t, f)); err != nil {
		t.Errorf("after the database was deleted: %v", err)
	}
}

func TestOnlyAFolderOfOursIsClosedToOthers(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no modes")
	}
	for file, want := range map[string]os.FileMode{"init.lock": 0o700, "notes.txt": 0o755} {
		f, _ := newFolder(t)
		if err := errors.Join(os.Chmod(string(f.Dir), 0o755), os.WriteFile(filepath.Join(string(f.Dir), file), nil, 0o600)); err != nil {
			t.Fatal(err)
		}
		mustInit(t, f)
		if info, err := os.Stat(string(f.Dir)); err != nil || info.Mode().Perm() != want {
			t.Errorf("with %s: %v, %v; want %o", file, info.Mode(), err, want)
		}
	}
}

// The names and contents here are those of a released folder, and never change.
func TestAFolderOfFormat1Opens(t *testing.T) {
	key, err := statedir.NewKey()
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	const sealingKey = "WlpaWlpaWlpaWlpaWlpaWlpaWlpaWlpaWlpaWlpaWlo="
	for _, inKeyring := range []bool{false, true} {
		f, k := newFolder(t)
		files := map[string]string{
			"settings.json": `{"client_id": "` + clientID + `", "name": "Errand"}`,
			"agent-key.pem": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})),
			"sealing.key":   sealingKey + "\n",
		}
		if inKeyring {
			files["settings.json"] = `{"client_id": "` + clientID + `", "name": "Errand", "keyring_entry": "entry"}`
			k.secrets["entry"] = sealingKey
			delete(files, "sealing.key")
		}
		for name, content := range files {
			if err := os.WriteFile(filepath.Join(string(f.Dir), name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		id, err := f.Identity()
		if err != nil || id.ClientID != clientID || id.Name != "Errand" || !key.(*ecdsa.PrivateKey).Equal(id.Key) {
			t.Fatalf("the identity is %+v: %v", id, err)
		}
		if got, err := f.SealingKey(t.Context(), id); err != nil || got.Reveal() != sealingKey {
			t.Errorf("in the keyring %v: the sealing key is another: %v", inKeyring, err)
		}
		if database := filepath.Base(f.DatabasePath()); database != "state.db" || keyringService != "poppy" {
			t.Errorf("the database is %s, and the keyring's service %s", database, keyringService)
		}
	}
}
