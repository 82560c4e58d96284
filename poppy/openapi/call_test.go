package openapi

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

type answer struct {
	status int
	body   string
}

func (a answer) RoundTrip(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: a.status, Header: http.Header{"Etag": {"1"}}, Body: io.NopCloser(strings.NewReader(a.body))}, nil
}

func answering(t *testing.T, status int, body string) *Client {
	c := client(t, `paths: {/a: {post: {operationId: a}, get: {operationId: read}}}`)
	c.http = &http.Client{Transport: answer{status, body}}
	return c
}

func TestResultsAreTyped(t *testing.T) {
	type order struct {
		ID    int64
		Total any
	}
	for body, want := range map[string]order{
		"\ufeff" + `{"id":9007199254740993,"total":0.10}`: {9007199254740993, json.Number("0.10")},
		"": {},
	} {
		if got, err := Call[order](t.Context(), answering(t, 200, body), "a", nil, nil); got != want || err != nil {
			t.Errorf("got %v, %v", got, err)
		}
	}
}

func TestAStatusOutside2xxIsATypedError(t *testing.T) {
	_, err := answering(t, 409, `{"why":"hunter2"}`).Call(t.Context(), "a", nil, nil)
	refusal, ok := errors.AsType[*poppy.StatusError](err)
	if !ok || string(refusal.Body) != `{"why":"hunter2"}` || refusal.Header.Get("ETag") != "1" {
		t.Fatalf("got %v", err)
	}
	equal(t, "text", err, "a at shop.example: the Company answered with status 409 Conflict")
}

func TestAStatusSaysWhatBecameOfAWrite(t *testing.T) {
	for _, tc := range []struct {
		operation   string
		status      int
		no, unknown bool
	}{
		{"a", 422, true, false}, {"a", 307, true, false}, {"a", 303, false, true}, {"a", 502, false, true},
		{"read", 404, true, false}, {"read", 502, false, false},
	} {
		c := answering(t, tc.status, "")
		c.http.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		_, err := c.Call(t.Context(), tc.operation, nil, nil)
		_, typed := errors.AsType[*poppy.StatusError](err)
		if !typed || errors.Is(err, operations.ErrNotPerformed) != tc.no || errors.Is(err, operations.ErrOutcomeUnknown) != tc.unknown {
			t.Errorf("%+v: got %v", tc, err)
		}
	}
}

func TestAnUnreadableSuccessIsStillASuccess(t *testing.T) {
	for _, body := range []string{strings.Repeat("1", 2000), "<html>", `{"paid":true,"paid":false}`, `[]`} {
		_, err := Call[map[string]bool](t.Context(), answering(t, 201, body), "a", nil, nil)
		result, ok := errors.AsType[*ResultError](err)
		if !ok || result.Response.Status != 201 || errors.Is(err, bounded.ErrTooLarge) != (len(body) > 1024) {
			t.Errorf("%.30s: got %v", body, err)
		}
	}
}
