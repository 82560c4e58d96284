package tools

import (
	"encoding/json"
	"net/http"

	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// maxStoredValue bounds what is kept of a resumed call's Value and Content.
const maxStoredValue = 1 << 20

// A storedResult is a resumed call's [Result], for whoever resumes it again.
type storedResult struct {
	// By tells the caller who stored it, should the store's answer be lost.
	By         string               `json:"by"`
	Text       string               `json:"text"`
	Value      []byte               `json:"value,omitempty"`
	Content    []byte               `json:"content,omitempty"`
	Header     http.Header          `json:"header,omitempty"`
	Incomplete bool                 `json:"incomplete,omitempty"`
	Problem    poppy.Problem        `json:"problem,omitzero"`
	SignIn     *poppy.SignInRequest `json:"sign_in,omitempty"`
	Approval   *poppy.Approval      `json:"approval,omitempty"`
	Handoff    *Handoff             `json:"handoff,omitempty"`
	Invitation *Invitation          `json:"invitation,omitempty"`
	Pending    string               `json:"pending,omitempty"`
	News       string               `json:"news,omitempty"`
}

func storeResult(r *Result, by string) []byte {
	stored := storedResult{
		By: by, Text: r.Text, Value: r.Value, Content: r.Content, Header: r.Header, Incomplete: r.Incomplete, Problem: poppy.Explain(r.Err),
		SignIn: r.SignIn, Approval: r.Approval, Handoff: r.Handoff, Invitation: r.Invitation, Pending: r.Pending, News: r.News,
	}
	if len(r.Value)+len(r.Content) > maxStoredValue {
		stored.Value, stored.Content, stored.Incomplete = null, nil, true
	}
	return toJSON(stored)
}

func replay(data []byte) (*Result, error) {
	var s storedResult
	if err := json.Unmarshal(data, &s); err != nil {
		return nil, err
	}
	r := &Result{
		Text: s.Text, Value: s.Value, Content: s.Content, Header: s.Header, Incomplete: s.Incomplete,
		SignIn: s.SignIn, Approval: s.Approval, Handoff: s.Handoff, Invitation: s.Invitation, Pending: s.Pending, News: s.News, Replayed: true,
	}
	if p := s.Problem; p.Code != "" {
		r.Err = problem.At(p.Company, problem.New(p.Message, p.Code, p.Message))
	}
	switch s.Problem.Outcome {
	case operations.Unknown:
		r.Err = outcome.Unknown(r.Err)
	case operations.NotPerformed:
		r.Err = outcome.NotPerformed(r.Err)
	default:
	}
	return r, nil
}
