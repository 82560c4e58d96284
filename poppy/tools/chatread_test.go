package tools_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// onTerminal resumes r's conversation on another instance, as another reader.
func (w *fixture) onTerminal(r *tools.Result) *conversation.Conversation {
	client, err := conversation.New(w.open(&poppy.SessionOptions{Origin: "terminal"}, nil).Session(), nil)
	w.Must(err)
	conv, err := client.Resume(w.Context(), field(w, r.Value, "conversation_id"))
	w.Must(err)
	conv.ReadAs("terminal")
	return conv
}

func (w *fixture) lacks(text, part string) {
	w.Helper()
	if strings.Contains(text, part) {
		w.Errorf("%q is in:\n%s", part, text)
	}
}

func TestReadConversation_HasAClosedDirectConversation(t *testing.T) {
	for _, version := range []string{"1.0", "0.4"} {
		for _, byCompany := range []bool{false, true} {
			inFakeTime(t, poppytest.Options{Version: version}, func(w *fixture) {
				ctx := w.Context()
				invited := w.succeed(w.open(nil, nil), "poppy_send_message", `{"text":"A specialist, please."}`)
				id, parent := w.conversationOf(invited), w.onTerminal(invited)
				direct, err := parent.Accept(ctx, parent.Saved().Invitation)
				w.Must(err)
				_, err = direct.Ask(ctx, conversation.FromUser("My lid is bent."))
				w.Must(err)
				w.contains(w.succeed(w.open(nil, nil), "poppy_list_errands", "").Text, "the end of the user's direct conversation")
				w.succeed(w.open(nil, nil), "poppy_read_conversation", id+`}`)
				closed := make(chan struct{})
				defer func() { <-closed }() // The read can end before the Close does.
				time.AfterFunc(5*time.Second, func() {
					defer close(closed)
					w.Company.Conversation(direct.ID()).Say("A new lid is on its way.")
					if byCompany {
						w.Company.Conversation(direct.ID()).Close()
					} else if err := direct.Close(ctx); err != nil {
						w.Error(err)
					}
				})

				set, start := w.open(nil, nil), time.Now()
				w.contains(w.succeed(set, "poppy_read_conversation", id+`,"wait_seconds":30}`).Text, "My lid is bent.", "A new lid is on its way.")
				if waited := time.Since(start); waited > 10*time.Second {
					w.Errorf("the end was heard after %v", waited)
				}
				w.lacks(w.succeed(set, "poppy_read_conversation", id+`}`).Text, "direct")
				w.contains(w.succeed(set, "poppy_read_conversation", id+`,"history":true}`).Text, direct.ID())
			})
		}
	}
}

func TestReadConversation_HasWhatTheUserWritesMeanwhile(t *testing.T) {
	for _, version := range []string{"1.0", "0.4"} {
		inFakeTime(t, poppytest.Options{Version: version}, func(w *fixture) {
			set := w.open(nil, nil)
			sent := w.succeed(set, "poppy_send_message", `{"text":"Hello."}`)
			id, terminal := w.conversationOf(sent), w.onTerminal(sent)
			written := make(chan struct{})
			defer func() { <-written }() // The read can end before the Send does.
			time.AfterFunc(5*time.Second, func() {
				defer close(written)
				if _, err := terminal.Send(w.Context(), conversation.FromUser("And returns?")); err != nil {
					w.Error(err)
				}
			})
			w.contains(w.succeed(set, "poppy_read_conversation", id+`,"wait_seconds":30}`).Text, "And returns?", "30 days")
			w.lacks(sent.Text+w.succeed(set, "poppy_send_message", id+`,"text":"Thanks."}`).Text, "read_elsewhere")
		})
	}
}

func TestReadConversation_APersonWhoWasHeardElsewhere(t *testing.T) {
	inFakeTime(t, poppytest.Options{}, func(w *fixture) {
		set := w.open(nil, nil)
		asked := w.succeed(set, "poppy_ask_for_person", "")
		w.Company.Conversations()[0].Say("It is refunded.")
		_, err := w.onTerminal(asked).Reply(w.Context())
		w.Must(err)
		w.lacks(w.succeed(set, "poppy_read_conversation", w.conversationOf(asked)+`}`).Text, "nothing new")
		w.Company.Conversations()[0].Say("Goodbye.")
		w.lacks(w.succeed(set, "poppy_read_conversation", w.conversationOf(asked)+`,"history":true}`).Text, "nothing new")
	})
}

func TestReadConversation_TermsThatStillWait(t *testing.T) {
	inFakeTime(t, poppytest.Options{}, func(w *fixture) {
		sent := w.call(w.signedIn(nil, nil), "poppy_send_message", `{"text":"Please cancel order 1001."}`)
		read := w.conversationOf(sent) + `}`
		companies, err := tools.NewCompanies(w.user(), &tools.CompaniesOptions{Allow: []string{"*"}})
		w.Must(err)
		for _, c := range []caller{companies, w.open(nil, nil)} {
			w.contains(w.succeed(c, "poppy_list_errands", "").Text, `"approvals_waiting_for_user":1`, "the user's approval of terms")
		}
		w.lacks(w.succeed(w.open(&poppy.SessionOptions{Account: "work"}, nil), "poppy_list_errands", "").Text, "approval")
		w.contains(w.succeed(w.open(&poppy.SessionOptions{Origin: "other"}, nil), "poppy_read_conversation", read).Text, "still wait")
		again := w.wait(w.open(nil, nil), "poppy_read_conversation", read)
		if again.ID != sent.Approval.ID {
			w.Fatal("the terms are others")
		}
		w.contains(w.approve(again).Text, "is cancelled", field(w, sent.Value, "conversation_id"))
		w.lacks(w.succeed(companies, "poppy_list_errands", "").Text, "approval")
	})
}

func TestReadConversation_LongReplyCanBeHadInFull(t *testing.T) {
	inFakeTime(t, poppytest.Options{}, func(w *fixture) {
		set := w.signedIn(nil, &tools.Options{MaxResultBytes: 2000})
		id := w.conversationOf(w.succeed(set, "poppy_send_message", `{"text":"Hello."}`))
		long := strings.Repeat("Q", 3000)
		w.Company.Conversations()[0].Say(long)
		w.contains(w.succeed(set, "poppy_read_conversation", id+`}`).Text, "were cut", "with history")

		// Only the first part comes with these terms, which must not shift the others.
		_, err := w.onTerminal(w.succeed(set, "poppy_read_conversation", id+`}`)).Send(w.Context(), conversation.FromUser("Cancel order 1001."))
		w.Must(err)
		count := 0
		for offset, more := 0, true; more; {
			text := w.call(set, "poppy_read_conversation", fmt.Sprintf(`%s,"history":true,"offset":%d}`, id, offset)).Text
			count += strings.Count(strings.ReplaceAll(text, id[1:], ""), "Q")
			var rest string
			_, rest, more = strings.Cut(text, "call again with offset ")
			_, _ = fmt.Sscanf(rest, "%d", &offset)
		}
		if count != len(long) {
			w.Errorf("the parts have %d of %d letters", count, len(long))
		}
	})
}

func TestSendMessage_RefusedWithAConfirmation(t *testing.T) {
	inFakeTime(t, poppytest.Options{NoOperations: true}, func(w *fixture) {
		set := w.open(nil, nil)
		invited := w.approve(w.wait(set, "poppy_send_message", `{"text":"A specialist, please."}`))
		w.contains(invited.Text, "it was sent")
		id := w.conversationOf(invited)
		unasked := func(want string) {
			r := w.call(set, "poppy_send_message", id+`,"text":"Hello?"}`)
			w.contains(r.Text, want)
			if r.Approval != nil {
				w.Error("the User is asked about a message that cannot be sent")
			}
		}
		accepted := set.Accept(w.Context(), invited.Invitation)
		unasked("direct conversation")
		w.Must(set.Decline(w.Context(), accepted.Invitation).Err)

		a := w.wait(set, "poppy_send_message", id+`,"text":"One more thing."}`)
		w.Company.Conversations()[0].Say("Your reference is 77.")
		w.Company.Conversations()[0].Close()
		w.contains(w.approve(a).Text, "Read it for what the company said last")
		unasked("Read it for what the company said last")
		w.contains(w.succeed(set, "poppy_read_conversation", id+`}`).Text, "Your reference is 77.")
	})
}

func TestCloseConversation_UnknownToTheCompany(t *testing.T) {
	inFakeTime(t, poppytest.Options{}, func(w *fixture) {
		set := w.open(nil, nil)
		id := w.conversationOf(w.succeed(set, "poppy_send_message", `{"text":"Hello."}`))
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Times: 10, Handler: http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("Content-Type", "application/json")
			rw.WriteHeader(http.StatusNotFound)
			_, _ = io.WriteString(rw, `{"error":"conversation_not_found"}`)
		})})
		w.contains(w.call(set, "poppy_read_conversation", id+`}`).Text, "another account")
		w.call(set, "poppy_close_conversation", id+`}`)
		w.contains(w.succeed(set, "poppy_list_errands", "").Text, "nothing open")
	})
}

func TestOutcome_CompanyNeedsMoreAfterAnApproval(t *testing.T) {
	script := func(v *poppytest.Conversation, m poppytest.Message) bool {
		if m.Text == "" {
			v.Emit("authorization", map[string]any{"error": "insufficient_scope", "scope": "orders:read"})
		}
		return m.Text == ""
	}
	inFakeTime(t, poppytest.Options{Conversations: poppytest.ConversationOptions{Script: script}}, func(w *fixture) {
		a := w.wait(w.open(nil, nil), "poppy_send_message", `{"text":"Please subscribe a@mail.example"}`)
		text := w.approve(a).Text
		w.contains(text, "Read the conversation, so that they are asked")
		w.lacks(text, "not available")
	})
}
