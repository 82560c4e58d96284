package main

import (
	"context"
	"encoding/json"

	"github.com/cloudwego/eino/components/tool"
	"github.com/cloudwego/eino/schema"
	"github.com/eino-contrib/jsonschema"

	"github.com/poppygo/poppy-go/poppy/tools"
)

// einoTools returns a User's tools as Eino takes them.
func einoTools(companies *tools.Companies) (all []tool.BaseTool) {
	for _, t := range companies.Tools() {
		all = append(all, einoTool{t, companies})
	}
	return all
}

// An einoTool interrupts the run while its call waits for the User.
type einoTool struct {
	tool      tools.Tool
	companies *tools.Companies
}

func (t einoTool) Info(context.Context) (*schema.ToolInfo, error) {
	var parameters jsonschema.Schema
	if err := json.Unmarshal(t.tool.InputSchema, &parameters); err != nil {
		return nil, err
	}
	return &schema.ToolInfo{Name: t.tool.Name, Desc: t.tool.Description, ParamsOneOf: schema.NewParamsOneOfByJSONSchema(&parameters)}, nil
}

// InvokableRun keeps only the call's Pending in Eino's checkpoint. The User's answer
// never passes through the run, so resuming one approves nothing.
func (t einoTool) InvokableRun(ctx context.Context, arguments string, _ ...tool.Option) (string, error) {
	result, err := t.callOrResume(ctx, arguments)
	if err != nil {
		return "", err
	}
	if result.Pending != "" {
		return "", tool.StatefulInterrupt(ctx, result.Text, result.Pending)
	}
	return result.Text, nil
}

func (t einoTool) callOrResume(ctx context.Context, arguments string) (*tools.Result, error) {
	if _, parked, pending := tool.GetInterruptState[string](ctx); parked {
		return t.companies.Resume(ctx, pending)
	}
	return t.tool.Call(ctx, json.RawMessage(arguments)), nil
}
