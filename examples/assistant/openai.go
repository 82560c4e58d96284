package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/openai/openai-go/v3"

	"github.com/poppygo/poppy-go/poppy/tools"
)

// openAIModel uses the Chat Completions API, which many other vendors serve too.
type openAIModel struct {
	client   openai.Client
	name     string
	messages []openai.ChatCompletionMessageParamUnion
}

func newOpenAI(name string) *openAIModel {
	return &openAIModel{client: openai.NewClient(), name: name, messages: []openai.ChatCompletionMessageParamUnion{openai.SystemMessage(tools.Instructions())}}
}

func (m *openAIModel) tell(text string) { m.messages = append(m.messages, openai.UserMessage(text)) }

func (m *openAIModel) step(ctx context.Context, offered []tools.Tool) (text string, calls []call, err error) {
	request := openai.ChatCompletionNewParams{Model: m.name, Messages: m.messages}
	for _, tool := range offered {
		function := openai.FunctionDefinitionParam{Name: tool.Name, Description: openai.String(tool.Description)}
		if err := json.Unmarshal(tool.InputSchema, &function.Parameters); err != nil {
			return "", nil, err
		}
		request.Tools = append(request.Tools, openai.ChatCompletionFunctionTool(function))
	}
	completion, err := m.client.Chat.Completions.New(ctx, request)
	if err != nil {
		return "", nil, err
	}
	if len(completion.Choices) == 0 {
		return "", nil, errors.New("the model's answer has no choice in it")
	}
	reply := completion.Choices[0].Message
	m.messages = append(m.messages, reply.ToParam())
	for _, c := range reply.ToolCalls {
		calls = append(calls, call{id: c.ID, name: c.Function.Name, arguments: json.RawMessage(c.Function.Arguments)})
	}
	return reply.Content, calls, nil
}

func (m *openAIModel) report(calls []call) {
	for _, c := range calls {
		m.messages = append(m.messages, openai.ToolMessage(c.result.Text, c.id))
	}
}
