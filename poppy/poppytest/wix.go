package poppytest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// WixLike returns the options of a site like those that Wix hosts: Poppy 1.0 and
// 0.4, no issuer, no Operations, and one API, which is Wix's Site MCP. The site is a
// studio that takes bookings: see [Company.WixBookings].
func WixLike() *Options {
	return &Options{
		Name: "Willow Studio", SupportedVersions: []string{"0.4"}, NoIssuer: true, NoAPI: true, NoOperations: true,
		Website: WebsiteOptions{NoJoin: true},
		Tasks:   TasksOptions{Off: true}, Conversations: ConversationOptions{Off: true},
		MCP: MCPOptions{Wix: true, ProtocolVersion: "2025-06-18", PageSize: 100},
	}
}

const (
	wixEndpoint = "/_api/mcp"
	wixTimeZone = "Europe/Dublin"
	wixHours    = "Open every day from 10:00 to 19:00."
)

// wixArguments are those of all nine tools.
type wixArguments struct {
	VisitorToken string `json:"visitorToken"`
	URL          string `json:"url"`
	Method       string `json:"method"`
	Body         string `json:"body"`
}

// A wixTool is a tool of the Site MCP. Its arguments are strings, unless the schema says otherwise.
type wixTool struct {
	name, description  string
	required, optional []string
	annotations        *mcp.ToolAnnotations
	answer             func(*exchange, wixArguments) (string, error)
}

func wixTools(o *Options) map[string]*mcpTool {
	site := fmt.Sprintf("%q (%s)", o.Name, mcpURL(o))
	docs := &mcp.ToolAnnotations{ReadOnlyHint: true, DestructiveHint: new(false), OpenWorldHint: new(false)}
	says := func(text string) func(*exchange, wixArguments) (string, error) {
		return func(*exchange, wixArguments) (string, error) { return text, nil }
	}
	tools := map[string]*mcpTool{}
	for _, tool := range []wixTool{{
		name: "ReadFullDocsArticle", description: "Get one article of the developer documentation, with its examples.\n" + wixOrders(),
		required: []string{"articleUrl"}, annotations: docs, answer: says(wixRecipe),
	}, {
		name: "ReadFullDocsMethodSchema", description: "Get every field of one method's request and response.\n" + wixOrders(),
		required: []string{"articleUrl", "reason"}, annotations: docs, answer: says(wixRecipe),
	}, {
		name: "BrowseWixRESTDocsMenu", description: "Walk the menu of the REST reference. Without menuUrl, start at its top.\n" + wixOrders(),
		required: []string{"reason"}, optional: []string{"menuUrl"}, annotations: docs,
		answer: says("Bookings: https://dev.wix.com/docs/api-reference/business-solutions/bookings"),
	}, {
		name: "CallWixSiteAPI",
		description: "Send one request to an API of the site " + site + " as its visitor, to look something up or to make a booking. " +
			"Take the absolute URL from SearchSiteApiDocs, and NEVER make one up. The body is the text of a JSON object.",
		required: []string{"visitorToken", "url", "method"}, optional: []string{"body"}, answer: callWixAPI,
	}, {
		name:        "GenerateVisitorToken",
		description: "Begin a visit to the site " + site + ", and get the token that CallWixSiteAPI needs. Do it ONCE, and keep the token.",
		answer: func(x *exchange, _ wixArguments) (string, error) {
			return meaning(map[string]string{"visitorToken": x.co.newID("visitor")}), nil
		},
	}, {
		name: "SearchSiteApiDocs", description: "Learn which APIs of the site " + site + " do a job, such as booking, and how to call them. Ask in a few plain words.",
		required: []string{"searchTerm"}, answer: says(wixRecipe),
	}, {
		name: "GetBusinessDetails", description: "Get the address, contacts, time zone and opening hours of " + site + ", and the features of its site.",
		answer: says(meaning(map[string]any{
			"siteDisplayName": o.Name, "businessName": o.Name, "timeZone": wixTimeZone, "email": "hello@" + o.Domain,
			"address": wixLocation["formattedAddress"], "businessSchedule": wixHours, "features": []string{"bookings"},
		})),
	}, {
		name: "SearchInSite", description: "Search the pages of " + site + ". For services and products, use SearchSiteApiDocs first.",
		required: []string{"searchTerm"}, answer: says(wixHours + " A booking can be cancelled until the day before."),
	}, {
		name: "ExecuteWixAPI", description: wixCodeGuide(site), required: []string{"code", "reason", "hasMutations", "sourceDocUrls", "visitorToken"},
		annotations: &mcp.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(false)},
		answer: func(*exchange, wixArguments) (string, error) {
			return "", errors.New("this test site runs no code: use CallWixSiteAPI")
		},
	}} {
		tools[tool.name] = &mcpTool{MCPTool: MCPTool{
			Tool:    mcp.Tool{Name: tool.name, Description: tool.description, InputSchema: tool.schema(), Annotations: tool.annotations},
			Handler: tool.handle,
		}}
	}
	return tools
}

func (t wixTool) schema() map[string]any {
	schema := map[string]any{"$schema": "http://json-schema.org/draft-07/schema#", "type": "object"}
	properties := map[string]any{}
	for _, name := range slices.Concat(t.required, t.optional) {
		switch name {
		case "url", "articleUrl":
			properties[name] = map[string]any{"type": "string", "format": "uri"}
		case "hasMutations":
			properties[name] = map[string]any{"type": "boolean"}
		case "sourceDocUrls":
			properties[name] = map[string]any{"type": "array", "items": map[string]any{"type": "string"}}
		case "code":
			properties[name] = map[string]any{"type": "string", "description": "An async JavaScript function, which is called for you."}
		default:
			properties[name] = map[string]any{"type": "string"}
		}
	}
	schema["properties"] = properties
	if len(t.required) > 0 {
		schema["required"], schema["additionalProperties"] = t.required, false
	}
	return schema
}

func (t wixTool) handle(ctx context.Context, _ *Caller, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	visit, _ := ctx.Value(mcpVisitKey{}).(*mcpVisit)
	var text string
	args, err := t.read(req.Params.Arguments)
	if err == nil {
		text, err = t.answer(visit.exchange, args)
	}
	if err != nil {
		text = err.Error()
	}
	return &mcp.CallToolResult{IsError: err != nil, Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
}

func (t wixTool) read(arguments json.RawMessage) (args wixArguments, err error) {
	if len(t.required) == 0 {
		return args, nil
	}
	var given map[string]json.RawMessage
	if err := json.Unmarshal(arguments, &given); err != nil {
		return args, fmt.Errorf("the arguments of %s: %w", t.name, err)
	}
	for _, name := range t.optional {
		delete(given, name)
	}
	if !slices.Equal(slices.Sorted(maps.Keys(given)), slices.Sorted(slices.Values(t.required))) {
		return args, fmt.Errorf("%s needs %s, and takes no argument that its schema lacks", t.name, strings.Join(t.required, ", "))
	}
	return args, json.Unmarshal(arguments, &args)
}
