package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/poppygo/poppy-go/poppy/conversation"
)

// A screen prints events, whose text is free of control characters. All of the
// Company's lines are labelled or indented, so that none can pass for ours.
type screen struct {
	out io.Writer
	// preview is what has been printed of the message being written.
	previewID string
	preview   []byte
}

func (s *screen) show(event conversation.Event) {
	switch e := event.(type) {
	case *conversation.Delta:
		if e.MessageID != s.previewID {
			s.endLine()
			s.previewID = e.MessageID
			fmt.Fprint(s.out, "company (AI): ")
		}
		s.preview = append(s.preview, e.Text...)
		fmt.Fprint(s.out, indented(e.Text))
	case *conversation.DeltasDropped:
		s.endLine()
	case *conversation.Message:
		if e.Role == conversation.RoleCompany {
			s.message(e)
		}
	case *conversation.StateChange:
		switch {
		case e.Closed:
		case e.HandoffPending:
			s.note("Looking for a person.")
		case e.Responder == conversation.Human:
			s.note("A person has joined.")
		default:
			s.note("You are talking with an AI.")
		}
	case *conversation.Gap:
		s.note("Something may be missing: %s.", e.Reason)
	}
}

// message completes its preview, or replaces one that turned out otherwise.
func (s *screen) message(m *conversation.Message) {
	if rest, ok := strings.CutPrefix(m.String(), string(s.preview)); ok && m.ID == s.previewID && m.Author.Type == conversation.AI {
		fmt.Fprintln(s.out, indented(rest))
		s.previewID, s.preview = "", nil
		return
	}
	s.endLine()
	who := "AI"
	if m.Author.Type == conversation.Human {
		who = "person"
	}
	if m.Author.Name != "" {
		who += ", " + m.Author.Name
	}
	fmt.Fprintf(s.out, "company (%s): %s\n", who, indented(m.String()))
}

func (s *screen) note(format string, args ...any) {
	s.endLine()
	fmt.Fprintf(s.out, "* "+format+"\n", args...)
}

// endLine marks a preview as broken off.
func (s *screen) endLine() {
	if s.previewID != "" {
		fmt.Fprintln(s.out, "…")
	}
	s.previewID, s.preview = "", nil
}

func indented(text string) string { return strings.ReplaceAll(text, "\n", "\n    ") }
