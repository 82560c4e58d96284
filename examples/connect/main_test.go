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

func connect(t *testing.T, co *poppytest.Company, state, typed string, args ...string) (string, error) {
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
	err = run(t.Context(), append([]string{"-client-id", agenttest.ClientID, "-key", keyFile, "-state", state}, args...),
		agenttest.Config(co).Network, &terminal{bufio.NewReader(strings.NewReader(typed)), out})
	return out.String(), err
}

var cancelOrder = []string{" Shop.Example ", "cancelOrder", `{"order_id":"1001","body":{}}`}

var companies = map[string]poppytest.Options{"Operations": {}, "no Operations": {NoOperations: true}}

func TestConnect_AsksAndKeepsTheSignIn(t *testing.T) {
	for name, opts := range companies {
		t.Run(name, func(t *testing.T) {
			co := poppytest.Start(t, &opts)
			state := t.TempDir()
			if _, err := connect(t, co, state, "", cancelOrder...); !errors.Is(err, operations.ErrNotPerformed) || len(co.Performed()) != 0 {
				t.Fatalf("with no answer: %v", err)
			}
			shown, err := connect(t, co, state, "yes\r\n", cancelOrder...)
			if err != nil || !strings.Contains(shown, "1001") || !strings.Contains(shown, `"cancelled"`) {
				t.Fatalf("%v\n%s", err, shown)
			}
			if stats := co.Stats(); co.TimesPerformed("cancelOrder") != 1 || stats.SignIns != 1 || stats.LiveGrants != 1 {
				t.Errorf("%+v", stats)
			}
			if _, err := connect(t, co, state, "", "-sign-out", "shop.example"); err != nil || co.Stats().LiveGrants != 0 {
				t.Errorf("signing out: %v, %+v", err, co.Stats())
			}
		})
	}
}

func TestConnect_DoubtOutlastsARun(t *testing.T) {
	co := poppytest.Start(t, &poppytest.Options{NoOperations: true})
	state := t.TempDir()
	if _, err := connect(t, co, state, "no\n", cancelOrder...); !errors.Is(err, operations.ErrNotPerformed) {
		t.Fatal(err)
	}
	co.Inject(poppytest.Fault{Kind: poppytest.HangUp, Path: "/v1/orders/1001/cancel"})
	for _, typed := range []string{"yes\n", "\nyes\n"} {
		if shown, err := connect(t, co, state, typed, cancelOrder...); !errors.Is(err, operations.ErrOutcomeUnknown) || len(co.Performed()) != 0 {
			t.Fatalf("%v\n%s", err, shown)
		}
	}
	if shown, err := connect(t, co, state, "not_performed\nyes\n", cancelOrder...); err != nil || co.TimesPerformed("cancelOrder") != 1 {
		t.Errorf("%v\n%s", err, shown)
	}
}

func TestConnectListsOperationsOrShowsItsUsage(t *testing.T) {
	co := poppytest.Start(t, nil)
	if shown, err := connect(t, co, t.TempDir(), "", "shop.example"); err != nil || !strings.Contains(shown, "listOrders") {
		t.Errorf("%v\n%s", err, shown)
	}
	if _, err := connect(t, co, t.TempDir(), ""); !errors.Is(err, errUsage) {
		t.Errorf("with no domain: %v", err)
	}
}
