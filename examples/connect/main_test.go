package main

import (
	"bufio"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// A screen is read by someone who opens each sign-in link on it.
type screen struct {
	strings.Builder
	open func(link string) error
}

var signInLink = regexp.MustCompile(`https://id\.shop\.example/\S+`)

func (s *screen) Write(p []byte) (int, error) {
	s.Builder.Write(p)
	if link := signInLink.Find(p); link != nil {
		return len(p), s.open(string(link))
	}
	return len(p), nil
}

func connect(t *testing.T, co *poppytest.Company, typed string, args ...string) (string, error) {
	agenttest.New(t, co) // publishes the documents for the key
	der, err := x509.MarshalPKCS8PrivateKey(agenttest.Key())
	if err != nil {
		t.Fatal(err)
	}
	keyFile := filepath.Join(t.TempDir(), "key.pem")
	if err := os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600); err != nil {
		t.Fatal(err)
	}
	out := &screen{open: func(link string) error { return co.Consent(t.Context(), link) }}
	err = run(t.Context(), append([]string{"-client-id", agenttest.ClientID, "-key", keyFile}, args...),
		agenttest.Config(co).Network, &terminal{bufio.NewReader(strings.NewReader(typed)), out})
	return out.String(), err
}

func TestConnectSignsInAsksAndSignsOut(t *testing.T) {
	co := poppytest.Start(t, nil)
	cancel := []string{" Shop.Example ", "cancelOrder", `{"order_id":"1001","body":{}}`}
	if _, err := connect(t, co, "", cancel...); !errors.Is(err, operations.ErrNotPerformed) || len(co.Approvals()) != 0 {
		t.Fatalf("with no answer: %v", err)
	}
	shown, err := connect(t, co, "yes\r\n", cancel...)
	if err != nil || !strings.Contains(shown, "Cancel order 1001") || !strings.Contains(shown, `"cancelled"`) {
		t.Fatalf("%v\n%s", err, shown)
	}
	if stats := co.Stats(); co.TimesPerformed("cancelOrder") != 1 || stats.SignIns != 2 || stats.LiveGrants != 0 {
		t.Errorf("%+v", stats)
	}
}

func TestConnectListsOperationsOrShowsItsUsage(t *testing.T) {
	co := poppytest.Start(t, nil)
	if shown, err := connect(t, co, "", "shop.example"); err != nil || !strings.Contains(shown, "listOrders") {
		t.Errorf("%v\n%s", err, shown)
	}
	if _, err := connect(t, co, ""); !errors.Is(err, errUsage) {
		t.Errorf("with no domain: %v", err)
	}
}
