package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
)

const (
	// stepTime bounds the model's reply and its call. An instance holds a thread for a little longer.
	stepTime = 2 * time.Minute
	holdTime = stepTime + 15*time.Second

	interrupted = "The call was interrupted, and may have been made. If it waits for the user you will be told the outcome. Check before you repeat it."
)

type role string

const (
	fromUser  role = "user"
	fromModel role = "model"
	fromTool  role = "tool"
)

type message struct {
	// Key tells a message that comes twice.
	Key  string `json:"key,omitempty"`
	Role role   `json:"role"`
	Text string `json:"text,omitempty"`
	Call *call  `json:"call,omitempty"`
	// Waits ends the model's turn, until another message comes.
	Waits bool `json:"waits,omitempty"`
	// News is a Company's own words, for the User.
	News string `json:"news,omitempty"`
}

type call struct {
	Name      string          `json:"name"`
	Arguments json.RawMessage `json:"arguments"`
}

// A model replies to a thread, with words or with a call of one of the tools.
type model func(context.Context, []tools.Tool, []message) (message, error)

func toolMessage(key string, result *tools.Result) message {
	return message{Key: key, Role: fromTool, Text: result.Text, Waits: result.Pending != "", News: result.News}
}

func (a *app) withTools(user string, use func(*tools.Companies) (*tools.Result, error)) (*tools.Result, error) {
	companies, err := tools.NewCompanies(a.agent.User(user), &tools.CompaniesOptions{Allow: []string{"*"}})
	if err != nil {
		return nil, err
	}
	defer func() { _ = companies.Close() }() // A result stands, whatever becomes of a connection.
	return use(companies)
}

// runThreads takes a step in each thread that is due, until ctx ends.
func (a *app) runThreads(ctx context.Context) {
	var steps sync.WaitGroup
	defer steps.Wait()
	report := func(err error) {
		if err != nil && ctx.Err() == nil {
			slog.WarnContext(ctx, "a thread will be tried again", "error", err)
		}
	}
	for ctx.Err() == nil {
		due, err := a.threads.due(ctx)
		report(err)
		for _, id := range due {
			steps.Go(func() { report(a.step(ctx, id)) })
		}
		select {
		case <-ctx.Done():
		case <-time.After(200 * time.Millisecond):
		}
	}
}

// step adds the model's next reply to a thread. A call is stored before it is made, so that
// no crash can have it made twice.
func (a *app) step(ctx context.Context, id threadID) error {
	ctx, cancel := context.WithTimeout(ctx, stepTime)
	defer cancel()
	messages, err := a.threads.hold(ctx, id)
	if messages == nil {
		return err
	}
	_, err = a.withTools(id.user, func(c *tools.Companies) (*tools.Result, error) {
		reply, err := a.model(ctx, c.Tools(), messages)
		if err == nil {
			err = a.threads.add(ctx, id, len(messages), reply)
		}
		if err != nil || reply.Call == nil {
			return nil, err
		}
		result := c.Call(poppy.WithOrigin(ctx, id.name), reply.Call.Name, reply.Call.Arguments)
		return nil, a.threads.add(context.WithoutCancel(ctx), id, len(messages)+1, toolMessage("", result))
	})
	return err
}
