package main

import (
	"context"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/param"

	"github.com/poppygo/poppy-go/poppy/tools"
)

// anthropicModel uses the Messages API.
type anthropicModel struct {
	client   anthropic.Client
	name     string
	messages []anthropic.MessageParam
}

func newAnthropic(name string) *anthropicModel {
	return &anthropicModel{client: anthropic.NewClient(), name: name}
}

func (m *anthropicModel) tell(text string) {
	m.messages = append(m.messages, anthropic.NewUserMessage(anthropic.NewTextBlock(text)))
}

func (m *anthropicModel) step(ctx context.Context, offered []tools.Tool) (text string, calls []call, err error) {
	request := anthropic.MessageNewParams{
		Model: m.name, MaxTokens: 4096, Messages: m.messages, System: []anthropic.TextBlockParam{{Text: tools.Instructions()}},
	}
	for _, tool := range offered {
		request.Tools = append(request.Tools, anthropic.ToolUnionParam{OfTool: &anthropic.ToolParam{
			Name: tool.Name, Description: anthropic.String(tool.Description),
			InputSchema: param.Override[anthropic.ToolInputSchemaParam](tool.InputSchema),
		}})
	}
	reply, err := m.client.Messages.New(ctx, request)
	if err != nil {
		return "", nil, err
	}
	if len(reply.Content) > 0 { // The API takes no empty turn back.
		m.messages = append(m.messages, reply.ToParam())
	}
	for _, block := range reply.Content {
		switch block := block.AsAny().(type) {
		case anthropic.TextBlock:
			text += block.Text
		case anthropic.ToolUseBlock:
			calls = append(calls, call{id: block.ID, name: block.Name, arguments: block.Input})
		}
	}
	return text, calls, nil
}

func (m *anthropicModel) report(calls []call) {
	var blocks []anthropic.ContentBlockParamUnion
	for _, c := range calls {
		blocks = append(blocks, anthropic.NewToolResultBlock(c.id, c.result.Text, c.result.Err != nil))
	}
	m.messages = append(m.messages, anthropic.NewUserMessage(blocks...))
}
