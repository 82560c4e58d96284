package main

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"golang.org/x/time/rate"

	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/session/remotesigner"
)

// An operator is the application's server. This one has a single User.
type operator struct {
	server     *httptest.Server
	out        io.Writer
	aliceToken string
	aliceLimit *rate.Limiter
}

func startOperator(out io.Writer, blind bool) (*operator, error) {
	key, err := rsa.GenerateKey(rand.Reader, 2048) // a real operator loads its key: see session.ReadKey
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	op := &operator{
		server:     httptest.NewTLSServer(mux),
		out:        out,
		aliceToken: rand.Text(),
		aliceLimit: rate.NewLimiter(rate.Every(time.Minute), 2), // low enough to be reached here
	}
	if err := op.route(mux, key, blind); err != nil {
		op.server.Close()
		return nil, err
	}
	return op, nil
}

func (op *operator) route(mux *http.ServeMux, key crypto.Signer, blind bool) error {
	keys := []crypto.Signer{key}
	identity, err := session.NewIdentity(session.IdentityConfig{ClientID: op.server.URL + "/agent.json", Name: "Errand", Keys: keys})
	if err != nil {
		return err
	}

	hooks := remotesigner.Hooks{Authenticate: op.authenticate, Limit: op.limit}
	var signer http.Handler
	if blind {
		signer, err = remotesigner.NewBlindHandler(keys, hooks)
	} else {
		signer, err = remotesigner.NewHandler(identity, hooks, &remotesigner.Policy{MaxDelegationLifetime: 4 * time.Hour, Approve: op.approve})
	}
	if err != nil {
		return err
	}
	mux.Handle("/sign", signer)
	mux.Handle("GET /agent.json", serveJSON(identity.Metadata()))
	mux.Handle("GET /jwks.json", serveJSON(identity.JWKS()))
	return nil
}

func (op *operator) authenticate(r *http.Request) (string, error) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+op.aliceToken)) != 1 {
		return "", errors.New("unknown token")
	}
	return "alice", nil
}

func (op *operator) limit(_ context.Context, user string) (time.Duration, error) {
	fmt.Fprintf(op.out, "  operator: %s asks for a signature\n", user)
	if !op.aliceLimit.Allow() {
		return time.Minute, nil
	}
	return 0, nil
}

// approve exists only in the clear: a blind signer has nothing to look at.
func (op *operator) approve(_ context.Context, _ string, statement remotesigner.Statement) error {
	if statement.Audience == "" {
		fmt.Fprintln(op.out, "  operator: it is a delegation")
	} else {
		fmt.Fprintf(op.out, "  operator: it is a client assertion for %q\n", statement.Audience)
	}
	return nil
}

func serveJSON(document []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(document)
	}
}
