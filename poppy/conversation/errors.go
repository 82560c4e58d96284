package conversation

import (
	"fmt"
	"net/http"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// Errors to test for with [errors.Is].
var (
	// ErrNotOffered means that the Company lists no Poppy conversation.
	ErrNotOffered = problem.NotOffered.New("offers no conversation")
	// ErrClosed means that the conversation takes no more messages.
	ErrClosed = problem.New("the conversation is closed", "conversation_closed", "The conversation is closed. Start a new one.")
	// ErrDirectOpen means that the conversation waits for its Direct Conversation to close.
	ErrDirectOpen = problem.New("a Direct Conversation is open", "direct_conversation_open", "This conversation waits until the direct one with {company} has ended.")
	// ErrStillWorking means that the Company did not finish its reply within
	// [Options.ReplyTimeout]. [Conversation.Reply] waits for the rest.
	ErrStillWorking = problem.New("is still replying", "still_replying", "{Company} is still replying. Look again later.")
	// ErrStalled means that [Options.MaxFailures] reads in a row failed or got
	// nowhere. Nothing is lost: reading again starts at the same place.
	ErrStalled = problem.New("cannot be read now", "conversation_stalled", "The conversation with {company} cannot be read now. Look again later.")
	// ErrBusy means that another call is reading this [Conversation].
	ErrBusy = problem.New("another call is reading this conversation: while ranging over Events, use Send", "conversation_busy", "The conversation is being read elsewhere. Look again later.")
)

// The codes of an [Error] (§8.13).
const (
	CodeNotFound          = "conversation_not_found"
	CodeClosed            = "conversation_closed"
	CodeDirectOpen        = "direct_conversation_open"
	CodeRequestIDConflict = "request_id_conflict"
	CodeVersionMismatch   = "version_mismatch"
	CodeInvalidCursor     = "invalid_cursor"
	codeCursorExpired     = "cursor_expired"
)

// An Error is a Company's refusal of a request (§8.13). It matches
// [ErrClosed], [ErrDirectOpen] or [poppy.ErrNotFound] where one applies.
type Error struct {
	// Company is the Company's domain.
	Company string
	// Status is the HTTP status. Code and Description may be empty.
	Status            int
	Code, Description string
	// DirectID names the open Direct Conversation, for [Conversation.Direct].
	DirectID string
	// ProtocolVersion is the one that the conversation began in, after [CodeVersionMismatch].
	ProtocolVersion string
}

// Error says what was refused and what to do next.
func (e *Error) Error() string {
	text := fmt.Sprintf("%s answered a conversation request with status %d", e.Company, e.Status)
	if e.Code != "" {
		text += ", " + plaintext.Quote(e.Code)
	}
	if e.Description != "" {
		text += " (" + plaintext.Quote(e.Description) + ")"
	}
	switch e.Code {
	case CodeNotFound:
		return text + ": it no longer keeps that conversation, or it is another account's; start a new one"
	case CodeClosed:
		return text + ": the conversation is closed; start a new one"
	case CodeDirectOpen:
		return text + ": close the Direct Conversation first"
	case CodeRequestIDConflict:
		return text + ": that ID was used for another request; give each message its own"
	case CodeVersionMismatch:
		return text + ": the conversation began under other versions (protocol " + plaintext.Quote(e.ProtocolVersion) + "); start a new one"
	case CodeInvalidCursor:
		return text + ": restore the conversation without its Cursor, to read it from the start"
	}
	return text
}

// As serves poppy.Explain.
func (e *Error) As(target any) bool {
	for _, known := range []error{ErrClosed, ErrDirectOpen, poppy.ErrNotFound} {
		if e.Is(known) {
			return problem.NoteAs(known, target, e.Company)
		}
	}
	return problem.Refused.Note(target, e.Company)
}

// Is matches the error that the code stands for.
func (e *Error) Is(target error) bool {
	switch e.Code {
	case CodeClosed:
		return target == ErrClosed
	case CodeDirectOpen:
		return target == ErrDirectOpen
	}
	return e.Status == http.StatusNotFound && target == poppy.ErrNotFound
}

// Unwrap returns the status and the code as a [*poppy.StatusError].
func (e *Error) Unwrap() error { return &poppy.StatusError{Status: e.Status, Code: e.Code} }

// An UnconfirmedError means that the Company may have accepted a request. Pass
// Request to [Client.Resend]: sending the message afresh could say it twice. It
// matches [operations.ErrOutcomeUnknown].
type UnconfirmedError struct {
	// Company is the Company's domain.
	Company string
	Request *Request
	// Err is the last thing that went wrong.
	Err error
}

// Error names the Company, and says what to do next.
func (e *UnconfirmedError) Error() string {
	return fmt.Sprintf("%s may have accepted the request (%v): resend it under the same ID", e.Company, e.Err)
}

// As serves poppy.Explain.
func (e *UnconfirmedError) As(target any) bool { return problem.Failed.NoteMark(target, e.Company) }

// Is matches [operations.ErrOutcomeUnknown].
func (*UnconfirmedError) Is(target error) bool { return target == operations.ErrOutcomeUnknown }

// Unwrap returns Err.
func (e *UnconfirmedError) Unwrap() error { return e.Err }
