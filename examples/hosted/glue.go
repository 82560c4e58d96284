package main

// This file is all that joins the chat to what happens while no one is calling.

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// onEvent gives a thread the end of a parked call, or a watch's news. An event can come
// twice, so the message has a key.
func (a *app) onEvent(ctx context.Context, e *poppy.Event) error {
	result, err := a.withTools(e.User, func(c *tools.Companies) (*tools.Result, error) { return c.ReadEvent(ctx, e) })
	if result == nil {
		return err
	}
	return a.threads.receive(ctx, threadID{e.User, e.Origin}, toolMessage(cmp.Or(e.Pending, e.ID), result))
}

// watchOrder tells a thread of each change to an order. Conversations are watched unasked.
func (a *app) watchOrder(r *http.Request, user *poppy.User) (string, error) {
	ctx := poppy.WithOrigin(r.Context(), r.PathValue("thread"))
	args, _ := json.Marshal(map[string]string{"order_id": r.FormValue("order")}) // Strings always marshal.
	_, err := a.withTools(user.Name(), func(c *tools.Companies) (*tools.Result, error) {
		return nil, c.Watch(ctx, shop, "getOrder", args, &tools.WatchOptions{Every: 2 * time.Second}).Err
	})
	return threadPath(r.PathValue("thread")), err
}

// monthlyCap holds at all Companies together, whoever approves.
func monthlyCap(context.Context, *poppy.User) (poppy.Cap, error) {
	return poppy.Cap{Max: poppy.Money{Amount: 100_00, Currency: "EUR"}, Period: 30 * 24 * time.Hour}, nil
}

// block closes a Company for all Users, on every instance.
func (a *app) block(r *http.Request, _ *poppy.User) (string, error) {
	return "/", a.agent.Block(r.Context(), r.FormValue("company"))
}

func (a *app) unblock(r *http.Request, _ *poppy.User) (string, error) {
	return "/", a.agent.Unblock(r.Context(), r.FormValue("company"))
}

// erase removes the threads first, since one that ran on would begin the User afresh.
func (a *app) erase(r *http.Request, user *poppy.User) (string, error) {
	if err := a.threads.erase(r.Context(), user.Name()); err != nil {
		return "", err
	}
	return "/login", user.Forget(r.Context(), &poppy.ForgetOptions{EvenIfUnrevoked: true})
}

// startNativeSignIn returns the Company's page, for an app to open in the system browser.
func startNativeSignIn(r *http.Request, user *poppy.User) (string, error) {
	return user.StartSignIn(r.Context(), r.PathValue("id"))
}

// finishNativeSignIn takes the callback that the app has caught.
func finishNativeSignIn(r *http.Request, user *poppy.User) (string, error) {
	return user.FinishSignIn(r.Context(), r.FormValue("url"))
}
