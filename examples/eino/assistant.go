package main

import (
	"context"
	"errors"
	"sync"

	"github.com/cloudwego/eino/adk"
	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/compose"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// An assistant is one instance. Instances share only poppy's store and Eino's checkpoints.
type assistant struct {
	agent       *poppy.Agent
	model       model.ToolCallingChatModel
	checkpoints adk.CheckPointStore
}

// A reply is the model's last word, unless the run was interrupted.
type reply struct {
	text        string
	interrupted bool
}

// ask begins a run. Its thread is both the checkpoint's ID and its calls' origin, so a
// [poppy.EventCallReady] names the checkpoint to resume.
func (a *assistant) ask(ctx context.Context, user, thread, text string) (reply, error) {
	return a.run(ctx, user, func(runner *adk.Runner) (*adk.AsyncIterator[*adk.AgentEvent], error) {
		return runner.Query(poppy.WithOrigin(ctx, thread), text, adk.WithCheckPointID(thread)), nil
	})
}

// resume goes on with an interrupted run. If its call still waits, it is interrupted again.
func (a *assistant) resume(ctx context.Context, user, thread string) (reply, error) {
	return a.run(ctx, user, func(runner *adk.Runner) (*adk.AsyncIterator[*adk.AgentEvent], error) {
		return runner.Resume(poppy.WithOrigin(ctx, thread), thread)
	})
}

func (a *assistant) run(ctx context.Context, user string, start func(*adk.Runner) (*adk.AsyncIterator[*adk.AgentEvent], error)) (last reply, err error) {
	companies, err := tools.NewCompanies(a.agent.User(user), &tools.CompaniesOptions{Allow: []string{shop}})
	if err != nil {
		return last, err
	}
	defer func() { err = errors.Join(err, companies.Close()) }()
	errand, err := adk.NewChatModelAgent(ctx, &adk.ChatModelAgentConfig{
		Name: "errand", Description: "Runs errands at companies.", Instruction: tools.Instructions(), Model: a.model,
		ToolsConfig: adk.ToolsConfig{ToolsNodeConfig: compose.ToolsNodeConfig{Tools: einoTools(companies)}},
	})
	if err != nil {
		return last, err
	}
	events, err := start(adk.NewRunner(ctx, adk.RunnerConfig{Agent: errand, CheckPointStore: a.checkpoints}))
	if err != nil {
		return last, err
	}
	for e, more := events.Next(); more; e, more = events.Next() {
		switch {
		case e.Err != nil:
			err = errors.Join(err, e.Err)
		case e.Action != nil && e.Action.Interrupted != nil:
			last = reply{interrupted: true}
		case e.Output != nil && e.Output.MessageOutput != nil:
			last = reply{text: e.Output.MessageOutput.Message.Content}
		}
	}
	return last, err
}

// memoryCheckpoints stands in for a table of the application's.
type memoryCheckpoints struct{ byID sync.Map }

func (m *memoryCheckpoints) Get(_ context.Context, id string) ([]byte, bool, error) {
	value, _ := m.byID.Load(id)
	checkpoint, found := value.([]byte)
	return checkpoint, found, nil
}

func (m *memoryCheckpoints) Set(_ context.Context, id string, checkpoint []byte) error {
	m.byID.Store(id, checkpoint)
	return nil
}
