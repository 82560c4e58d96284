package poppy_test

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/big"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/session"
)

// A showcase gathers all that an application could show of the values that it is given.
type showcase struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (c *showcase) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.text.Write(p)
}

func (c *showcase) show(values ...any) {
	for _, v := range values {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s"} {
			fmt.Fprintf(c, verb+"\n", v)
		}
		_ = json.NewEncoder(c).Encode(v) // What cannot be encoded shows nothing.
		slog.New(slog.NewTextHandler(c, nil)).Info("", "value", v)
		switch err := v.(type) {
		case interface{ Unwrap() error }:
			c.show(err.Unwrap())
		case interface{ Unwrap() []error }:
			for _, inner := range err.Unwrap() {
				c.show(inner)
			}
		}
	}
}

// echoes returns the ways in which a Company might repeat what it was sent.
func echoes() []func(w http.ResponseWriter, heard string) {
	refuse := func(status int, code string) func(http.ResponseWriter, string) {
		return func(w http.ResponseWriter, heard string) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(map[string]string{"error": code, "error_description": heard, "extension": heard})
		}
	}
	challenge := func(code string) func(http.ResponseWriter, string) {
		return func(w http.ResponseWriter, heard string) {
			w.Header().Set("WWW-Authenticate", fmt.Sprintf("Bearer error=%q, error_description=%[2]q, scope=%[2]q, resource_metadata=%[2]q", code, heard))
			w.WriteHeader(http.StatusUnauthorized)
		}
	}
	redirect := func(to string) func(http.ResponseWriter, string) {
		return func(w http.ResponseWriter, heard string) {
			w.Header().Set("Location", to+url.PathEscape(heard))
			w.WriteHeader(http.StatusFound)
		}
	}
	garble := func(start string) func(http.ResponseWriter, string) {
		return func(w http.ResponseWriter, heard string) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, start+strings.ReplaceAll(heard, " ", "_")+"\r\n\r\n")
				_ = conn.Close()
			}
		}
	}
	return []func(http.ResponseWriter, string){
		refuse(400, "invalid_session"), refuse(400, "invalid_request"), refuse(403, "extension_required"), refuse(403, "approval_required"),
		challenge("invalid_dpop_proof"), challenge("insufficient_scope"),
		redirect("https://%zz/"), redirect("https://elsewhere.example/"),
		garble(""), garble("HTTP/1.1 200 OK\r\n"),
	}
}

// secretIn returns the start of one secret that r carries.
func secretIn(r *http.Request, place string) string {
	_ = r.ParseForm()
	heard := r.Header.Get(place) + r.PostForm.Get(place)
	return heard[:min(len(heard), 300)]
}

func TestNoSecretReachesAnErrorALogOrAPrintedValue(t *testing.T) {
	withSessionFixture(t, poppytest.Options{HTTP1: true}, func(x *sessionFixture) {
		var shown showcase
		operator := ed25519.NewKeyFromSeed([]byte("an operator's seed, of 32 bytes."))
		a := x.start(hostedByHeader, func(c *poppy.Config) {
			c.Logger = slog.New(slog.NewJSONHandler(&shown, &slog.HandlerOptions{Level: slog.LevelDebug}))
			c.OnExchange = func(ctx context.Context, e poppy.Exchange) { shown.show(ctx, e) }
			c.HostedSignIn.Done = func(_ http.ResponseWriter, _ *http.Request, result poppy.SignInResult) {
				shown.show(result, result.Err)
			}
			c.Operator = &session.OperatorConfig{Key: operator, DirectoryURL: "https://agent.example"}
			c.RecentActivity, c.Limits.Retries = 1000, -1
			shown.show(c, *c, c.Operator, c.SealingKeys)
		})
		s := a.open(nil)
		theirs := &http.Client{Transport: s.Client().Transport, Timeout: time.Minute}
		fetch := func(client *http.Client, url string) {
			resp, err := client.Get(url)
			shown.show(err)
			if err == nil {
				shown.show(resp.Request, resp.Request.Context(), resp.Request.Header)
				if resp.StatusCode == http.StatusOK { // Any other is the Company's echo itself.
					shown.show(resp, resp.Body)
				}
				_ = resp.Body.Close()
			}
		}
		orders := x.Company.APIURL("/orders")
		fetch(s.Client(), orders)
		a.visit(a.consent(x.link(s), poppytest.Person{}), "alice", http.StatusOK)
		x.Must(s.SignIn(x.ctx, x.device(poppytest.Person{}), x.scopes("orders:write")))
		fetch(s.Client(), orders)
		fetch(theirs, orders)

		for _, echo := range echoes() {
			inject := func(path, place string) {
				x.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: path, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					echo(w, secretIn(r, place))
				})})
			}
			for _, place := range []string{"Authorization", "Poppy-Session", "DPoP"} {
				x.Company.ClearFaults()
				x.get(s, "/orders")
				time.Sleep(2 * time.Minute) // On a connection that was used before, net/http keeps quiet.
				inject("", place)
				fetch(theirs, orders)
			}
			inject("", "Poppy-Session")
			fetch(s.Client(), "https://shop.example/kettles")
			for _, place := range []string{"refresh_token", "client_assertion"} {
				x.Company.ExpireTokens()
				inject("*/token", place)
				fetch(s.Client(), orders)
			}
			inject("*/token", "password")
			shown.show(s.SignIn(x.ctx, agenttest.Flow(poppytest.Alice), x.scopes("orders:read")))
			inject("*/revoke", "token")
			shown.show(s.SignOut(x.ctx))
			x.Must(s.SignIn(x.ctx, agenttest.Flow(poppytest.Bob), x.scopes("orders:read")))
		}
		x.Company.ExpireTokens()
		a.store.intercept(x.onceRefreshed(failEveryCall))
		fetch(s.Client(), orders)
		a.store.intercept(nil)

		account, err := s.Account(x.ctx)
		synctest.Wait() // fmt takes no locks.
		shown.show(a.Agent, a.alice, s, s.Client(), s.Client().Transport, s.Company(), a.Handler(), account, err, x.key)
		shown.show(agenttest.All(x, a.alice.SignIns(x.ctx)), agenttest.All(x, a.alice.Activity(x.ctx)))

		text := shown.text.String()
		for _, secret := range append(x.Company.Secrets(), spellings(x, x.key, agenttest.Key(), operator)...) {
			// The middle, since tokens of a kind start alike.
			part := secret[min(len(secret)/4, 100):][:min(len(secret)*3/4, 24)]
			if i := strings.Index(text, part); i >= 0 {
				x.Fatalf("a secret shows after %q", text[max(i-300, 0):i])
			}
		}
		if len(x.Company.Secrets()) < 100 || !strings.Contains(text, `"msg":"exchange"`) || !strings.Contains(text, "malformed HTTP response") {
			x.Errorf("only %d secrets were in play, or a path was not taken", len(x.Company.Secrets()))
		}
	})
}

// spellings returns the keys as they might be printed.
func spellings(x *sessionFixture, sealing poppy.SealingKey, signing crypto.Signer, operator ed25519.PrivateKey) (all []string) {
	sealingBytes, sealingErr := base64.StdEncoding.DecodeString(sealing.Reveal())
	signingBytes, signingErr := signing.(*ecdsa.PrivateKey).Bytes()
	x.Must(errors.Join(sealingErr, signingErr))
	for _, key := range [][]byte{sealingBytes, signingBytes, operator.Seed()} {
		all = append(all, string(key), fmt.Sprintf("%d", key), fmt.Sprintf("%#v", key), hex.EncodeToString(key), new(big.Int).SetBytes(key).String(),
			base64.StdEncoding.EncodeToString(key), base64.RawURLEncoding.EncodeToString(key))
	}
	return all
}

func TestEachExchangeIsReportedWithItsPurpose(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		var heard showcase
		a := x.start(func(c *poppy.Config) {
			c.RecentActivity = 2
			c.OnExchange = func(_ context.Context, e poppy.Exchange) {
				fmt.Fprintf(&heard, "[%s] %s %s %s %d\n", e.User, e.Company, e.Purpose, e.Section, e.Status)
			}
		})
		s := a.signedIn()
		x.Company.ExpireTokens()
		agenttest.Get(x, s, x.Company.APIURL("/products?q=private"))
		for _, want := range []string{
			"[] shop.example discovery §3 200", "[] shop.example description §7 200", "[alice] shop.example sign-in Mediated Sign-In §3 200",
			"[alice] shop.example api §7 401", "[alice] shop.example refresh §4.4 200",
		} {
			if !strings.Contains(heard.text.String(), want) {
				x.Errorf("no %q in\n%s", want, &heard.text)
			}
		}
		time.Sleep(2 * time.Second)
		recent := agenttest.All(x, x.start().alice.Activity(x.ctx))
		if len(recent) != 2 || recent[0].Purpose != "refresh" || recent[1].Path != "/v1/products" || recent[1].User != "alice" {
			x.Errorf("recent activity is %+v", recent)
		}
	})
}
