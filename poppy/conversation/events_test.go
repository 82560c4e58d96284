package conversation_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// heard ranges over the events, and returns the Company's texts with "gap" for a gap.
func heard(ctx context.Context, conv *conversation.Conversation, each func(conversation.Event)) (texts []string, err error) {
	for event, err := range conv.Events(ctx) {
		if err != nil {
			return texts, err
		}
		switch e := event.(type) {
		case *conversation.Message:
			if e.Role == conversation.RoleCompany {
				texts = append(texts, e.Text)
			}
		case *conversation.Gap:
			texts = append(texts, "gap")
		}
		if each != nil {
			each(event)
		}
	}
	return texts, nil
}

func (w *fixture) hears(conv *conversation.Conversation, want ...string) {
	w.Helper()
	if got := must(heard(w.Context(), conv, nil))(w); !slices.Equal(got, want) {
		w.Errorf("heard %q, want %q", got, want)
	}
}

// serve answers all reads with h, and returns a conversation to read.
func (w *fixture) serve(h http.HandlerFunc) *conversation.Conversation {
	w.Company.Handle("GET "+w.Company.ConversationURL()+"/c/events", h)
	return must(w.client.Restore(conversation.Saved{ID: "c"}))(w)
}

func message(n int) string {
	return fmt.Sprintf(`{"id":"e%d","type":"message","created_at":"2027-01-15T08:00:00Z","message":{"id":"m%[1]d","role":"company","author":{"type":"agent"},"text":"%[1]d"}}`, n)
}

func writePage(w http.ResponseWriter, more, closed bool, events ...string) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"conversation_id":"c","events":[%s],"cursor":null,"has_more":%v,"working":false,"handoff":"none","responder":"agent","closed":%v}`,
		strings.Join(events, ","), more, closed)
}

func wantsStream(r *http.Request) bool { return r.Header.Get("Accept") == "text/event-stream" }

func writeStream(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "text/event-stream")
	_, _ = io.WriteString(w, text)
	w.(http.Flusher).Flush()
}

func TestStreamsSurviveBeingCutAtAnyByte(t *testing.T) {
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		must(0, errors.Join(seed.Value.Set("1"), flag.Set("rapid.checks", "40")))(t)
	}
	rapid.Check(t, func(rt *rapid.T) {
		cuts := rapid.SliceOfN(rapid.IntRange(0, 1500), 1, 12).Draw(rt, "cuts")
		texts := rapid.SliceOfN(rapid.StringMatching(`[aé☕ ]{1,12}`), 1, 10).Draw(rt, "texts")
		trouble := rapid.SampledFrom([]string{"none", "token", "session"}).Draw(rt, "trouble")
		var streams atomic.Int64
		chat := poppytest.ConversationOptions{Pace: 40 * time.Millisecond, PageSize: 2, CutStream: func() int {
			return cuts[int(streams.Add(1)-1)%len(cuts)]
		}}
		var got []string
		var err error
		run(t, setup{chat: chat, company: poppytest.Options{HTTP1: rapid.Bool().Draw(rt, "http1")}}, func(w *fixture) {
			agenttest.SignIn(w, w.s)
			conv, there, _ := w.ask("Hello")
			for _, text := range texts {
				there.Say(text)
			}
			there.Close()
			if kind := map[string]poppytest.FaultKind{"token": poppytest.ExpireToken, "session": poppytest.EndSession}[trouble]; kind != "" {
				w.Company.Inject(poppytest.Fault{Kind: kind, Skip: 2})
			}
			got, err = heard(w.Context(), conv, nil)
		})
		if err != nil || !slices.Equal(got, texts) || streams.Load() == 0 {
			rt.Fatalf("over %d streams, heard %q and %v", streams.Load(), got, err)
		}
	})
}

// Here nothing comes but by the stream, and each of its bytes is tried.
func TestEveryCutOfAStreamResumesFromTheLastHandledEvent(t *testing.T) {
	frames := []string{
		"id: e1\r\ndata: " + message(1) + "\r\n\r\n",
		": ping\n\nid: e9\n\nevent: text-delta\ndata: {\"message_id\":\"m2\",\"text\":\"é\"}\n\nevent: new\ndata: ?\n\nid: e2\ndata: " + message(2) + "\n\n",
		"id: e3\ndata: {\"id\":\"e3\",\"type\":\"state\",\"closed\":true}\n\n",
	}
	run(t, setup{}, func(w *fixture) {
		for cut := range len(strings.Join(frames, "")) {
			var streams atomic.Int64
			w.hears(w.serve(func(rw http.ResponseWriter, r *http.Request) {
				if !wantsStream(r) {
					writePage(rw, false, r.URL.Query().Get("cursor") == "e3")
					return
				}
				text := strings.Join(frames[slices.Index([]string{"", "e1", "e2"}, r.Header.Get("Last-Event-ID")):], "")
				if streams.Add(1) == 1 {
					text = text[:cut]
				}
				writeStream(rw, text)
			}), "1", "2")
		}
	})
}

func TestDeltasPrecedeTheirMessageAndAreDroppedAtACut(t *testing.T) {
	for _, streams := range []bool{true, false} {
		run(t, setup{chat: poppytest.ConversationOptions{Pace: time.Second, NoStreaming: !streams}}, func(w *fixture) {
			conv, there, _ := w.ask("Hello")
			there.Say("a b")
			there.Say("c d e")
			there.Close()
			var got string
			must(heard(w.Context(), conv, func(event conversation.Event) {
				switch e := event.(type) {
				case *conversation.Delta:
					got += e.Text
					if e.Text == "c " {
						there.CutStreams()
					}
				case *conversation.DeltasDropped:
					got += "<dropped>"
				case *conversation.Message:
					got += "[" + e.Text + "]"
				}
			}))(w)
			if want := map[bool]string{true: "a b[a b]c <dropped>[c d e]", false: "[a b][c d e]"}[streams]; got != want {
				w.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestWorkingEndsOnlyAfterTheWholeReply(t *testing.T) {
	chat := script(func(v *poppytest.Conversation) {
		v.Pause(time.Second)
		v.Say("One.")
		v.Say("Two.")
	})
	run(t, setup{chat: chat}, func(w *fixture) {
		conv := must(w.client.Start(w.Context(), conversation.FromAgent("Hello")))(w)
		// The reply ends before the stream opens, which then says so ahead of it.
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Skip: 1, Duration: 2 * time.Second})
		messages := 0
		for event, err := range conv.Events(w.Context()) {
			w.ok(err)
			if working, ok := event.(*conversation.Working); ok && !working.Active {
				break
			} else if _, ok := event.(*conversation.Message); ok {
				messages++
			}
		}
		if messages != 3 {
			w.Errorf("working ended after %d messages", messages)
		}
	})
}

func TestAnIdleConversationOutlastsItsTokensAndSessionsCheaply(t *testing.T) {
	for _, chat := range []poppytest.ConversationOptions{{}, {NoStreaming: true}, {NoStreaming: true, MaxWait: -1}} {
		run(t, setup{chat: chat, company: poppytest.Options{Issuer: poppytest.IssuerOptions{TokenLifetime: 150 * time.Second}}}, func(w *fixture) {
			agenttest.SignIn(w, w.s)
			conv, there, _ := w.ask("Hello")
			sid := w.s.SID()
			time.AfterFunc(3*time.Minute, w.Company.EndSessions)
			for _, text := range []string{"1", "2"} {
				there.Pause(3 * time.Minute)
				there.Say(text)
			}
			there.Close()
			w.hears(conv, "1", "2")
			if most := map[bool]int{false: 25, true: 180}[chat.MaxWait < 0]; w.reads() > most || w.Company.Stats().Refreshes == 0 || w.s.SID() == sid {
				w.Errorf("%+v: %d reads and %d refreshes", chat, w.reads(), w.Company.Stats().Refreshes)
			}
		})
	}
}

func TestAnExpiredCursorIsAGapAndRepeatsNothing(t *testing.T) {
	for keep, want := range [][]string{{"gap"}, {"gap"}, {"gap", "2"}, {"gap", "1", "2"}, {"1", "2"}} {
		run(t, setup{chat: poppytest.ConversationOptions{PageSize: 1}}, func(w *fixture) {
			conv, there, _ := w.ask("Hello")
			there.Say("1")
			there.Say("2")
			there.Close()
			there.ExpireCursors(keep)
			w.hears(conv, want...)
			w.hears(conv)
		})
	}
}

func TestAReplayFromTheStartRepeatsNothingHoweverLong(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		var events []string
		for n := range 302 {
			events = append(events, message(n))
		}
		w.serve(func(rw http.ResponseWriter, r *http.Request) {
			switch r.URL.Query().Get("cursor") {
			case "":
				writePage(rw, true, true, events[:200]...)
			case "e199":
				writePage(rw, false, true, events[200:]...)
			default:
				http.Error(rw, `{"error":"cursor_expired"}`, http.StatusGone)
			}
		})
		w.hears(must(w.client.Restore(conversation.Saved{ID: "c", Cursor: "e299"}))(w), "300", "301")
	})
}

func TestRepeatedUnknownAndUnreadableEvents(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		conv := w.serve(func(rw http.ResponseWriter, _ *http.Request) {
			writePage(rw, false, true, message(1), message(2), message(1), `{"id":"x","type":"new","message":7}`,
				`{"id":"y","type":"message","message":{"text":"a","text":"b"}}`,
				`{"id":"z","type":"message","message":{"role":"new","author":{"type":"new","image":"http://a.example"},"text":"3"}}`,
				`{"id":"s","type":"state","handoff":"new","responder":"new"}`)
		})
		got := must(heard(w.Context(), conv, func(event conversation.Event) {
			if m, ok := event.(*conversation.Message); ok && m.Author != (conversation.Author{Type: conversation.AI}) {
				w.Errorf("author = %+v", m.Author)
			}
			if s, ok := event.(*conversation.StateChange); ok && (!s.HandoffPending || s.Responder != conversation.Human) {
				w.Errorf("state = %+v", s)
			}
		}))(w)
		if !slices.Equal(got, []string{"1", "2", "gap", "3"}) || conv.Saved().Cursor != "s" {
			w.Errorf("heard %q up to %q", got, conv.Saved().Cursor)
		}
	})
}

func TestAnEventOverItsLimitIsAnErrorAtOnce(t *testing.T) {
	for _, streams := range []bool{true, false} {
		small := func(c *poppy.Config) { c.Limits.EventBytes = 1 << 10 }
		run(t, setup{chat: poppytest.ConversationOptions{NoStreaming: !streams}, config: small}, func(w *fixture) {
			conv, there, _ := w.ask("Hello")
			there.Pause(time.Second)
			there.Send(poppytest.Message{Text: "fits", Data: map[string]any{"a": strings.Repeat("x", 600)}})
			there.Send(poppytest.Message{Data: map[string]any{"a": strings.Repeat("x", 9000)}})
			got, err := heard(w.Context(), conv, nil)
			w.fails(err, poppy.ErrTooLarge)
			if len(got) != 1 || w.reads() > 4 || !strings.Contains(err.Error(), "EventBytes") {
				w.Errorf("heard %q in %d reads: %v", got, w.reads(), err)
			}
		})
	}
}

func TestAReplyOverItsLimitComesInParts(t *testing.T) {
	chat := script(func(v *poppytest.Conversation) {
		for range 10 {
			v.Say(strings.Repeat("x", 500))
		}
	})
	chat.PageSize = 2
	run(t, setup{chat: chat, config: func(c *poppy.Config) { c.Limits.ResponseBytes = 6 << 10 }}, func(w *fixture) {
		conv, reply, err := w.client.Ask(w.Context(), conversation.FromAgent("Hello"))
		w.fails(err, poppy.ErrTooLarge)
		if n := len(reply.Messages) + len(must(conv.Reply(w.Context()))(w).Messages); n != 10 {
			w.Errorf("%d messages", n)
		}
	})
}

func TestReadsThatGetNowhereEndInAClearError(t *testing.T) {
	hold := func(contentType string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", contentType)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}
	var n atomic.Int64
	for name, h := range map[string]http.HandlerFunc{
		"has_more and nothing":     func(w http.ResponseWriter, _ *http.Request) { writePage(w, true, false) },
		"has_more and the same":    func(w http.ResponseWriter, _ *http.Request) { writePage(w, true, false, message(1)) },
		"has_more in a circle":     func(w http.ResponseWriter, _ *http.Request) { writeCircle(w, int(n.Add(1)%2)) },
		"a silent stream":          hold("text/event-stream"),
		"a silent page":            hold("application/json"),
		"a stream that ends":       func(w http.ResponseWriter, _ *http.Request) { writeStream(w, "") },
		"a connection that closes": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"no JSON":                  func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
		"503":                      func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"every cursor expired": func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Query().Has("cursor") {
				w.WriteHeader(http.StatusGone)
			} else {
				writePage(w, false, false, message(1))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, setup{}, func(w *fixture) {
				ctx, cancel := context.WithTimeout(w.Context(), 10*time.Minute)
				defer cancel()
				began := time.Now()
				got, err := heard(ctx, w.serve(h), nil)
				w.fails(err, conversation.ErrStalled)
				if w.reads() > 30 || time.Since(began) < time.Second || len(got) > 2 || !strings.Contains(err.Error(), w.Company.Domain()) {
					w.Errorf("%d reads in %v, heard %q: %v", w.reads(), time.Since(began), got, err)
				}
			})
		})
	}
}

func writeCircle(w http.ResponseWriter, n int) {
	fmt.Fprintf(w, `{"events":[%s],"cursor":"e%d","has_more":true,"working":false}`, message(n), n)
}

func TestStreamsThatBringNothingGiveWayToPolling(t *testing.T) {
	run(t, setup{chat: poppytest.ConversationOptions{CutStream: func() int { return 0 }}}, func(w *fixture) {
		conv, there, _ := w.ask("Hello")
		there.Pause(time.Minute)
		there.Say("1")
		there.Close()
		w.hears(conv, "1")
		if w.reads() > 12 {
			w.Errorf("%d reads", w.reads())
		}
	})
}

func TestLeavingTheLoopEndsEveryGoroutine(t *testing.T) {
	co := poppytest.Start(t, &poppytest.Options{InMemory: true})
	client := must(conversation.New(agenttest.Open(t, agenttest.New(t, co).User("alice"), co, nil), nil))(t)
	conv := must(client.Start(t.Context(), conversation.FromAgent("Hello")))(t)
	must(conv.Reply(t.Context()))(t)
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())

	// The first context outlives the check, so only the break can end its stream.
	cancelled, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, ctx := range []context.Context{t.Context(), cancelled} {
		var streamed atomic.Bool
		go func() { // A delta shows that the stream is open.
			for ; !streamed.Load(); time.Sleep(time.Millisecond) {
				co.Conversation(conv.ID()).Say("a")
			}
		}()
		var last error
		for event, err := range conv.Events(ctx) {
			last = err
			if _, ok := event.(*conversation.Delta); !ok {
				continue
			}
			streamed.Store(true)
			if ctx != cancelled {
				break
			}
			cancel()
		}
		if errors.Is(last, context.Canceled) != (ctx == cancelled) {
			t.Errorf("the loop ended with %v", last)
		}
	}
}

func TestOnlyOneCallReadsAtATime(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		conv, there, _ := w.ask("Hello")
		done := make(chan struct{})
		go func() {
			defer close(done)
			w.hears(conv, "Glass teapot (teapot-glass) costs 18.50 EUR.")
		}()
		synctest.Wait()
		_, err := conv.Ask(w.Context(), conversation.FromAgent("kettle"))
		w.fails(err, conversation.ErrBusy)
		must(conv.Send(w.Context(), conversation.FromAgent("teapot")))(w)
		there.Close()
		<-done
	})
}
