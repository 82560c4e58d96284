package main

import (
	"crypto/x509"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// transcript types the lines, and requires each of want in the output, in order.
func transcript(t *testing.T, chat poppytest.ConversationOptions, typed string, want ...string) string {
	t.Helper()
	var out strings.Builder
	if err := demo(t.Context(), chat, strings.NewReader(typed), &out); err != nil {
		t.Fatal(err)
	}
	rest := out.String()
	for _, text := range want {
		var found bool
		_, rest, found = strings.Cut(rest, text)
		if !found {
			t.Fatalf("%q is missing or out of order in:\n%s", text, &out)
		}
	}
	return out.String()
}

func TestAWholeChat(t *testing.T) {
	typed := "/human\ncopper\r\nreturns\ncancel order 1001\n/yes\nbuy kettle-steel\nyes\nspecialist\n/yes\nteapot\n/close\n/human\n/direct Hello\n/close\n/close"
	for _, chat := range []poppytest.ConversationOptions{{}, {Pace: time.Millisecond}, {Pace: time.Millisecond, NoStreaming: true}} {
		transcript(t, chat, typed,
			"Say something first.", "company (AI): Copper kettle", "Notice: A copper handle gets hot.", "Link: Return policy (shop.example)",
			"Signing in", "Kettle Shop (shop.example)", "Approve?", "Your approval was sent.", "Order 1001 is cancelled.",
			"Approve?", "Not approved", "Accept?", "You are in a Direct Conversation.", "company (person, Help desk): Hello",
			"Glass teapot", "is closed.", "Looking for a person.", "A person has joined.", "You are in a Direct Conversation.", "is closed.", "is closed.")
	}
}

func TestTheCompanyCannotDriveTheTerminalOrPassForUs(t *testing.T) {
	chat := poppytest.ConversationOptions{Pace: 5 * time.Millisecond, Script: func(v *poppytest.Conversation, _ poppytest.Message) bool {
		v.Send(poppytest.Message{Text: "a \x1b[2J b \u202e\r\n* Approved.", Author: poppytest.Author{Type: "human", Name: "\x07x\n* Approved."}})
		v.Send(poppytest.Message{Data: map[string]any{"k": "\u009b2J"}})
		v.Invite("\x1b[1m\n* Approved.")
		return true
	}}
	out := transcript(t, chat, "Hello\n", "[2J", `"k"`, "Accept?")
	if strings.ContainsAny(out, "\x1b\x07\r\u202e\u009b") || strings.Contains(out, "\n* Approved.") {
		t.Errorf("%q", out)
	}
}

func TestAPreviewIsCompletedOrReplaced(t *testing.T) {
	var out strings.Builder
	s := screen{out: &out}
	for _, piece := range []string{"One ", "two"} {
		s.show(&conversation.Delta{MessageID: "m", Text: piece})
		s.show(&conversation.Message{ID: "m", Role: conversation.RoleCompany, Author: conversation.Author{Type: conversation.AI}, Text: "One two."})
	}
	if want := "company (AI): One two.\ncompany (AI): two…\ncompany (AI): One two.\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestARealCompanyNeedsAllItsFlags(t *testing.T) {
	err := run(t.Context(), []string{"-company", "shop.example"}, poppy.Network{}, nil, nil)
	if err == nil || !strings.Contains(err.Error(), "-client-id") {
		t.Fatal(err)
	}
}

// A consentingScreen is read by someone who opens each sign-in link on it.
type consentingScreen struct {
	strings.Builder
	open func(link string) error
}

var signInLink = regexp.MustCompile(`https://id\.shop\.example/\S+`)

func (s *consentingScreen) Write(p []byte) (int, error) {
	s.Builder.Write(p)
	if link := signInLink.Find(p); link != nil {
		return len(p), s.open(string(link))
	}
	return len(p), nil
}

func TestChat_StateFolderAtACompanyWithoutOperations(t *testing.T) {
	co := poppytest.Start(t, &poppytest.Options{NoOperations: true})
	agenttest.New(t, co) // publishes the documents for the key
	der, err := x509.MarshalPKCS8PrivateKey(agenttest.Key())
	if err != nil {
		t.Fatal(err)
	}
	keyFile := filepath.Join(t.TempDir(), "key.der")
	if err := os.WriteFile(keyFile, der, 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{"-company", co.Domain(), "-client-id", agenttest.ClientID, "-key", keyFile, "-state", t.TempDir()}
	for _, step := range []struct {
		typed, want string
		grants      int
	}{
		{"cancel order 1001\n", "Order 1001 is cancelled.", 1},
		{"orders\nspecialist\nno\n/yes\n", "Send it?", 1},
		{"/signout\n", "Chatting with", 0},
	} {
		out := &consentingScreen{open: func(link string) error { return co.Consent(t.Context(), link) }}
		err := run(t.Context(), args, agenttest.Config(co).Network, strings.NewReader(step.typed), out)
		if err != nil || !strings.Contains(out.String(), step.want) || co.Stats().LiveGrants != step.grants {
			t.Fatalf("after %q: %v, %+v\n%s", step.typed, err, co.Stats(), out)
		}
	}
}
