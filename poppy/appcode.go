package poppy

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/jws"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// contained returns c with the application's code made to run through package appcode,
// so that nothing further in has to expect a panic. [storedChecks] does so for Checks.
func (c Config) contained() Config {
	c.Logger = appcode.Logger(c.Logger)
	c.OnExchange = appcode.Listener(c.Logger, "Config.OnExchange", c.OnExchange)
	c.Network = c.Network.contained()
	c.HostedSignIn = c.HostedSignIn.contained(c.Logger)
	c.Keys = containedSigners(c.Keys)
	if c.Operator != nil {
		c.Operator = new(*c.Operator)
		c.Operator.Key = containedSigner(c.Operator.Key)
		c.Operator.StandbyKeys = containedSigners(c.Operator.StandbyKeys)
	}
	if _, ours := c.Store.(*store.Memory); !ours && c.Store != nil {
		c.Store = containedStore{c.Store}
	}
	return c
}

func (n Network) contained() Network {
	if dial := n.DialContext; dial != nil {
		n.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := appcode.Call(ctx, "Network.DialContext", func() (net.Conn, error) { return dial(ctx, network, addr) })
			return appcode.Conn(conn), err
		}
	}
	if proxy := n.Proxy; proxy != nil {
		choose := func(_ context.Context, req *http.Request) (*url.URL, error) { return proxy(req) }
		n.Proxy = func(req *http.Request) (*url.URL, error) {
			return appcode.CallBounded(req.Context(), "Network.Proxy", choose, req)
		}
	}
	if vetHost := n.VetHost; vetHost != nil {
		type question struct{ company, host string }
		vet := func(ctx context.Context, q question) (struct{}, error) {
			return struct{}{}, vetHost(ctx, q.company, q.host)
		}
		n.VetHost = func(ctx context.Context, company, host string) error {
			_, err := appcode.CallBounded(ctx, "Network.VetHost", vet, question{company, host})
			return err
		}
	}
	return n
}

func containedSigners(signers []crypto.Signer) []crypto.Signer {
	var contained []crypto.Signer
	for _, signer := range signers {
		contained = append(contained, containedSigner(signer))
	}
	return contained
}

// containedSigner leaves nil and the standard library's keys for package session to check.
func containedSigner(signer crypto.Signer) crypto.Signer {
	switch signer.(type) {
	case *ecdsa.PrivateKey, *rsa.PrivateKey, ed25519.PrivateKey, *ed25519.PrivateKey:
		return signer
	}
	if jws.IsNil(signer) {
		return signer
	}
	sign := func(_ context.Context, req session.SignRequest) ([]byte, error) {
		return crypto.SignMessage(signer, rand.Reader, []byte(req.Message.Reveal()), req.Options)
	}
	if external, ok := signer.(session.ContextSigner); ok {
		sign = external.SignContext
	}
	return session.ExternalKey(signer.Public(), func(ctx context.Context, req session.SignRequest) ([]byte, error) {
		return appcode.CallBounded(ctx, "the signer", sign, req)
	})
}

type containedStore struct{ next store.Store }

func (s containedStore) Get(ctx context.Context, key string) (store.Record, error) {
	return appcode.Call(ctx, "Store.Get", func() (store.Record, error) { return s.next.Get(ctx, key) })
}

func (s containedStore) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (store.Version, error) {
	return appcode.Call(ctx, "Store.Swap", func() (store.Version, error) { return s.next.Swap(ctx, key, old, value, expires) })
}

func (s containedStore) List(ctx context.Context, prefix, after string, limit int) ([]store.Record, error) {
	return appcode.Call(ctx, "Store.List", func() ([]store.Record, error) { return s.next.List(ctx, prefix, after, limit) })
}

// containedFlow takes one of the flows that [signin.Rank] returns. [signin.Direct] contains
// its own callbacks: naming it here would link an HTTP server into every program.
func containedFlow(flow signin.Flow) signin.Flow {
	switch flow := flow.(type) {
	case signin.Device:
		flow.Show = appcode.Action("Device.Show", flow.Show)
		return flow
	case signin.Mediated:
		flow.Credentials = appcode.Func("Mediated.Credentials", flow.Credentials)
		flow.Code = appcode.Func("Mediated.Code", flow.Code)
		return flow
	}
	return flow
}
