package openapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/apidoc/descriptions"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

const origin = "https://shop.example"

func describe(api string, data []byte) (*descriptions.Description, error) {
	serve := guard.RoundTripFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(data))}, nil
	})
	cache := &descriptions.Cache{HTTPClient: &http.Client{Transport: serve}}
	return cache.Get(context.Background(), "shop.example", api)
}

// loadTexts makes a Client with no Session, from descriptions by their URLs.
func loadTexts(tb testing.TB, texts map[string]string) (*Client, error) {
	c := &Client{company: "shop.example", maxResponse: 1 << 10}
	return c, c.load(tb.Context(), slices.Sorted(maps.Keys(texts)), func(_ context.Context, api string) (*descriptions.Description, error) {
		return describe(api, []byte(texts[api]))
	})
}

// client reads a description, which is OpenAPI 3.1 unless it says otherwise.
func client(t *testing.T, description string) *Client {
	t.Helper()
	if !strings.Contains(description, "openapi:") {
		description = "openapi: 3.1.0\n" + description
	}
	c, err := loadTexts(t, map[string]string{origin + "/openapi.yaml": description})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func operation(t *testing.T, c *Client, name string) *Operation {
	t.Helper()
	op, err := c.Operation(name)
	if err != nil {
		t.Fatal(err)
	}
	return op
}

func names(c *Client) (all []string) {
	for op := range c.Operations() {
		all = append(all, op.Name)
	}
	return all
}

func request(t *testing.T, c *Client, name, args string, opts *CallOptions) (req *http.Request, body string) {
	t.Helper()
	req, err := c.NewRequest(t.Context(), name, json.RawMessage(args), opts)
	if err != nil {
		t.Fatalf("%s: %v", args, err)
	}
	if req.GetBody != nil {
		content, _ := req.GetBody()
		data, _ := io.ReadAll(content)
		body = string(data)
	}
	return req, body
}

// problems returns the paths at which args are at fault, with spaces between.
func problems(t *testing.T, c *Client, name, args string, opts *CallOptions) string {
	t.Helper()
	_, err := c.NewRequest(t.Context(), name, json.RawMessage(args), opts)
	refusal, ok := errors.AsType[*ArgumentError](err)
	if !ok {
		if err != nil {
			t.Fatalf("%s: %v", args, err)
		}
		return "none"
	}
	var paths []string
	for _, p := range refusal.Problems {
		paths = append(paths, p.Path)
	}
	slices.Sort(paths)
	return strings.Join(paths, " ")
}

func equal(t *testing.T, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}
