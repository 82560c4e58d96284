package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/signin"
)

// runErrand does one thing for a User. kind is from 0 to 99.
func (f *fleet) runErrand(ctx context.Context, s *seat, kind int, note string) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	// Only the instance that met a 429 knows of it, so a User moves once that is over.
	if time.Since(s.lastUsed) > 2*time.Second {
		s.instance = 1 - s.instance
	}
	var err error
	switch {
	case kind < 75:
		err = s.read(ctx)
	case kind < 80:
		err = s.ask(ctx)
	case kind < 85:
		err = f.approve(ctx, s, note, s.buyOverMCP(ctx, note))
	default:
		err = f.approve(ctx, s, note, s.buy(ctx, note))
	}
	// A refresh whose answer is lost costs the sign-in, at an issuer that rotates.
	if _, ended := errors.AsType[*poppy.SignInRequiredError](err); ended && s.signIn(ctx) == nil {
		f.signedInAgain.Add(1)
	}
	s.lastUsed = time.Now()
	f.done.Add(1)
	if err != nil {
		f.failed.Add(1)
		f.lastFailure.Store(&err)
	}
}

func (s *seat) session() *poppy.Session { return s.sessions[s.instance] }

func (s *seat) signIn(ctx context.Context) error {
	return s.session().SignIn(ctx, agenttest.Flow(account(s.user)), signin.Request{Scopes: []string{"orders:read", "orders:write"}})
}

func (s *seat) call(ctx context.Context, method, path, body string) error {
	status, _, err := agenttest.Do(ctx, s.session(), method, "https://api."+domain(s.company)+"/v1"+path, body)
	if err == nil && status/100 != 2 {
		err = fmt.Errorf("%s %s got status %d", method, path, status)
	}
	return err
}

func (s *seat) read(ctx context.Context) error { return s.call(ctx, http.MethodGet, "/orders", "") }

func (s *seat) buy(ctx context.Context, note string) error {
	return s.call(ctx, http.MethodPost, "/purchases", fmt.Sprintf(`{"sku": "tea-green", "note": %q}`, note))
}

func (s *seat) buyOverMCP(ctx context.Context, note string) error {
	client, err := mcpclient.Connect(ctx, s.session(), nil)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	_, err = mcpclient.Call[struct{}](ctx, client, "purchase", map[string]any{"sku": "tea-green", "note": note})
	return err
}

func (s *seat) ask(ctx context.Context) error {
	client, err := conversation.New(s.session(), nil)
	if err != nil {
		return err
	}
	talk, _, err := client.Ask(ctx, conversation.FromUser("What does a teapot cost?"))
	if err != nil {
		return err
	}
	return talk.Close(ctx)
}

// approve says yes to a purchase's terms or its confirmation, and to up to two revisions,
// and writes down what it was told in the end.
func (f *fleet) approve(ctx context.Context, s *seat, note string, err error) error {
	user := s.session().User()
	for range 3 {
		if required, ok := errors.AsType[*poppy.ApprovalRequiredError](err); ok {
			_, err = user.Approve(ctx, required.Approval.ID, nil)
		}
	}
	told := operations.Unknown
	switch {
	case err == nil:
		told = operations.Performed
	case errors.Is(err, operations.ErrNotPerformed):
		told = operations.NotPerformed
	}
	_, writeErr := fmt.Fprintf(f.told, "%s\t%v\n", note, told)
	return errors.Join(err, writeErr)
}
