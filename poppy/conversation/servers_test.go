package conversation_test

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// These tests are of servers that follow §8, but are unlike poppytest's.

func TestAnEndpointCanHaveATrailingSlashOrAQuery(t *testing.T) {
	for path, want := range map[string]string{
		"/talk/":              "POST /talk/, GET /talk/c/events, POST /talk/c/close",
		"/talk?shop=a%2Fb":    "POST /talk?shop=a%2Fb, GET /talk/c/events?shop=a%2Fb, POST /talk/c/close?shop=a%2Fb",
		"/a%2Fb/?z=1&a=b%20c": "POST /a%2Fb/?z=1&a=b%20c, GET /a%2Fb/c/events?z=1&a=b%20c, POST /a%2Fb/c/close?z=1&a=b%20c",
		"/talk?beta":          "POST /talk?beta, GET /talk/c/events?beta, POST /talk/c/close?beta",
		"":                    "POST /, GET /c/events, POST /c/close",
	} {
		edit := func(document map[string]any) {
			document["agent"] = map[string]any{"protocols": []any{map[string]any{"type": "poppy", "description": "Help", "endpoint": "https://chat.shop.example" + path}}}
		}
		run(t, setup{company: poppytest.Options{EditDocument: edit}}, func(w *fixture) {
			var got []string
			w.Company.Handle("chat.shop.example/", http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
				got = append(got, r.Method+" "+r.RequestURI)
				switch len(got) {
				case 1:
					rw.WriteHeader(http.StatusCreated)
					_, _ = io.WriteString(rw, "\r\n{ \"conversation_id\" : \"c\" }\r\n")
				case 2:
					writePage(rw, false, false, message(1))
				default:
					rw.WriteHeader(http.StatusAccepted)
				}
			}))
			conv, reply, err := w.client.Ask(w.Context(), conversation.FromAgent("Hello"))
			if err != nil || reply.Text() != "1" || conv.Close(w.Context()) != nil || strings.Join(got, ", ") != want {
				w.Errorf("at %q, the Company got %q: %v", path, got, err)
			}
		})
	}
}

func TestAMemberOfAnotherTypeOfEventIsIgnored(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		conv := w.serve(func(rw http.ResponseWriter, _ *http.Request) {
			writePage(rw, false, true,
				`{"id":"a","type":"authorization","error":"insufficient_scope","scope":"orders:read","message":"Please sign in."}`,
				`{"id":"b","type":"state","handoff":"pending","responder":"agent","closed":false,"reason":{"code":7}}`,
				`{"message":{"text":"1","data":null,"extensions":null,"author":{"type":"agent","name":null}},"type":"message","error":false,"id":"c"}`)
		})
		var got []string
		must(heard(w.Context(), conv, func(e conversation.Event) { got = append(got, fmt.Sprintf("%T", e)) }))(w)
		if want := "*conversation.Authorization *conversation.StateChange *conversation.Message *conversation.Working"; strings.Join(got, " ") != want {
			w.Errorf("heard %q", got)
		}
	})
}

func TestAStreamWithCRLFCommentsAndSeveralDataLinesCanEndAtAnyByte(t *testing.T) {
	frame := func(n int) string {
		return fmt.Sprintf(": alive\r\nretry: 50\r\ndata:%s\r\nid:e%d\r\n\r\n", strings.ReplaceAll(message(n), `,"`, ",\r\n: amid\r\ndata:  \""), n)
	}
	whole := "\xef\xbb\xbf: hello\r\n\r\nevent: working\r\ndata: { \"working\" : true }\r\n\r\nevent: typing\r\ndata: ...\r\n\r\ndata:  \r\n\r\n" + frame(1) + frame(2)
	run(t, setup{}, func(w *fixture) {
		var cut int
		var streamed bool
		w.serve(func(rw http.ResponseWriter, r *http.Request) {
			switch {
			case wantsStream(r) && !streamed:
				streamed = true
				writeStream(rw, whole[:cut])
			case !streamed:
				writePage(rw, false, false)
			case cut == len(whole):
				writePage(rw, false, true)
			default:
				writePage(rw, false, true, message(1), message(2))
			}
		})
		for cut = range len(whole) + 1 {
			streamed = false
			got, err := heard(w.Context(), must(w.client.Restore(conversation.Saved{ID: "c"}))(w), nil)
			if err != nil || !slices.Equal(got, []string{"1", "2"}) {
				w.Fatalf("after a stream that ends with %q, heard %q: %v", whole[max(cut-30, 0):cut], got, err)
			}
		}
	})
}

func TestAnEventWithoutAnIDIsAnErrorAndNoEndlessReconnect(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		var streamed bool
		conv := w.serve(func(rw http.ResponseWriter, r *http.Request) {
			switch {
			case wantsStream(r):
				streamed = true
				writeStream(rw, "data: {}\n\n")
			case streamed:
				writePage(rw, false, false, "{}")
			default:
				writePage(rw, false, false)
			}
		})
		if _, err := heard(w.Context(), conv, nil); err == nil || errors.Is(err, conversation.ErrStalled) || !strings.Contains(err.Error(), "with an ID") {
			w.Errorf("got %v", err)
		}
	})
}

func TestARefusalThatRepeatsTheTokenIsQuotedWithoutIt(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		agenttest.SignIn(w, w.s)
		var token string
		conv := w.serve(func(rw http.ResponseWriter, r *http.Request) {
			_, token, _ = strings.Cut(r.Header.Get("Authorization"), " ")
			rw.WriteHeader(http.StatusBadRequest)
			fmt.Fprintf(rw, `{"error":"bad %s","error_description":"odd %[1]s"}`, token)
		})
		if _, err := conv.Reply(w.Context()); err == nil || !strings.Contains(err.Error(), "odd") || strings.Contains(err.Error(), token) {
			w.Errorf("got %v", err)
		}
	})
}

func TestTwoAgentsOfACompanyCanChooseOneID(t *testing.T) {
	edit := func(document map[string]any) {
		document["agent"] = map[string]any{"protocols": []any{
			map[string]any{"type": "poppy", "description": "Sales", "endpoint": "https://chat.shop.example/sales"},
			map[string]any{"type": "poppy", "description": "Help", "endpoint": "https://chat.shop.example/help"},
		}}
	}
	run(t, setup{company: poppytest.Options{EditDocument: edit}}, func(w *fixture) {
		w.Company.Handle("chat.shop.example/", http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/sales/1/events":
				writePage(rw, false, true, message(1), message(2))
			case "/help/1/events":
				writePage(rw, false, false, message(3))
			default:
				_, _ = io.WriteString(rw, `{"conversation_id":"1"}`)
			}
		}))
		w.ask("Hello")
		help := must(conversation.New(w.s, &conversation.Options{Endpoint: "https://chat.shop.example/help"}))(w)
		_, reply, err := help.Ask(w.Context(), conversation.FromAgent("Hello"))
		if saved := must(help.Resume(w.Context(), "1"))(w).Saved(); err != nil || reply.Text() != "3" || saved.Cursor != "e3" || saved.State.Closed {
			w.Errorf("it said %q, and is kept as %+v: %v", reply.Text(), saved, err)
		}
	})
}

func TestAMessageThatIsRedirectedWasNotAccepted(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Redirect, Method: http.MethodPost})
		_, err := w.client.Start(w.Context(), conversation.FromAgent("Hello"))
		w.fails(err, operations.ErrNotPerformed)
	})
}
