package main

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/session/remotesigner"
)

const issuer = "https://id.shop.example"

// runDevice is the agent. It has the User's token for the application's own
// server, and no key of the operator's.
func runDevice(ctx context.Context, out io.Writer, operatorURL string, anonymous *http.Client, userToken string, blind bool) error {
	// Fetched without the User's token, so that every User gets the same key.
	published, err := remotesigner.FetchKeys(ctx, anonymous, operatorURL+"/jwks.json")
	if err != nil {
		return err
	}
	newKey := remotesigner.NewKey
	if blind {
		newKey = remotesigner.NewBlindKey
	}
	key, err := newKey(remotesigner.KeyConfig{
		URL:        operatorURL + "/sign",
		PublicKey:  published[0],
		HTTPClient: &http.Client{Transport: bearer{userToken, anonymous.Transport}},
	})
	if err != nil {
		return err
	}

	// poppy.Config takes the same three fields, and then makes the calls below
	// whenever they are needed.
	identity, err := session.NewIdentity(session.IdentityConfig{
		ClientID:      operatorURL + "/agent.json",
		Keys:          []crypto.Signer{key},
		PublishedKeys: published[1:],
	})
	if err != nil {
		return err
	}
	if _, err := identity.Delegate(ctx, session.NewID(), nil); err != nil {
		return err
	}
	fmt.Fprintln(out, "  device:   has a delegation, and signs requests by itself for hours")
	if _, err := identity.Assertion(ctx, issuer, nil); err != nil {
		return err
	}
	fmt.Fprintln(out, "  device:   has a client assertion, to sign in or refresh")

	_, err = identity.Assertion(ctx, issuer, nil)
	if refusal, ok := errors.AsType[*remotesigner.Error](err); ok && refusal.RetryAfter > 0 {
		fmt.Fprintln(out, "  device:   is over its limit, and must wait", refusal.RetryAfter)
		return nil
	}
	return err
}

// bearer authenticates the User to the application's own server.
type bearer struct {
	token string
	next  http.RoundTripper
}

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+b.token)
	return b.next.RoundTrip(req)
}
