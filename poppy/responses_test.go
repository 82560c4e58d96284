package poppy_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/openapi"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/tasks"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/poppy/web"
)

func errorOfReading[T any](read func(*operations.Response) (T, error)) func(*operations.Response) error {
	return func(response *operations.Response) error {
		_, err := read(response)
		return err
	}
}

var responseReaders = map[string]func(*operations.Response) error{
	"api":          errorOfReading(openapi.ReadResponse),
	"mcp":          errorOfReading(mcpclient.ReadResponse),
	"conversation": errorOfReading(conversation.ReadResponse),
	"ucp":          errorOfReading(ucp.ReadResponse),
	"web":          errorOfReading(web.ReadResponse),
}

func TestEveryChannelSaysAlikeThatAResponseIsNoLongerKept(t *testing.T) {
	for channel, read := range responseReaders {
		for _, response := range []*operations.Response{nil, {Incomplete: true}} {
			if err := read(response); !errors.Is(err, operations.ErrIncomplete) {
				t.Errorf("%s gave %v for %v", channel, err, response)
			}
		}
	}
}

func TestAMissingPluginShowsAtOnceAndLosesNothing(t *testing.T) {
	for channel, way := range waysToCancel {
		t.Run(channel, func(t *testing.T) {
			var log bytes.Buffer
			co, shared := poppytest.Start(t, nil), store.NewMemory()
			bare := agenttest.New(t, co, func(c *poppy.Config) {
				c.Store, c.Logger = shared, slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn}))
			}).User("alice")
			s := agenttest.Open(t, bare, co, nil)
			agenttest.SignIn(t, s)

			err := way.cancel(t.Context(), s)
			required, ok := errors.AsType[*poppy.ApprovalRequiredError](err)
			missing := channel != "api"
			if !ok || strings.Contains(err.Error(), "Config.Plugins") != missing || strings.Contains(log.String(), "Config.Plugins") != missing {
				t.Fatalf("got %v, and the log %q", err, &log)
			}
			if _, err := bare.Approve(t.Context(), required.Approval.ID, nil); errors.Is(err, poppy.ErrNoPlugin) != missing {
				t.Fatalf("Approve gave %v", err)
			}

			mended := agenttest.New(t, co, func(c *poppy.Config) {
				c.Store, c.Plugins = shared, []poppy.Plugin{mcpclient.Plugin(nil), conversation.Plugin(nil)}
			}).User("alice")
			result, err := mended.Approve(t.Context(), required.Approval.ID, nil)
			if err != nil || len(co.Performed()) != 1 {
				t.Fatalf("got %v after %d actions", err, len(co.Performed()))
			}
			if err := responseReaders[string(result.Approval.Channel)](result.Response); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestEveryChannelReportsAStatusAlike(t *testing.T) {
	for channel, call := range map[string]func(*poppy.Session, func()) error{
		"api": func(s *poppy.Session, breakIt func()) error {
			api, err := openapi.Connect(t.Context(), s, nil)
			if err == nil {
				breakIt()
				_, err = api.Call(t.Context(), "getCart", nil, nil)
			}
			return err
		},
		"mcp": func(s *poppy.Session, breakIt func()) error {
			client, err := mcpclient.Connect(t.Context(), s, nil)
			if err != nil {
				return err
			}
			breakIt()
			_, err = client.ListTools(t.Context(), nil)
			return errors.Join(err, client.Close())
		},
		"conversation": func(s *poppy.Session, breakIt func()) error {
			client, err := conversation.New(s, nil)
			if err == nil {
				breakIt()
				_, err = client.Start(t.Context(), conversation.FromAgent("Hello"))
			}
			return err
		},
		"tasks": func(s *poppy.Session, breakIt func()) error {
			client, err := tasks.New(s, nil)
			if err == nil {
				breakIt()
				_, err = client.Coverage(t.Context())
			}
			return err
		},
		"ucp": func(s *poppy.Session, breakIt func()) error {
			shop, err := ucp.Connect(t.Context(), s, nil)
			if err == nil {
				breakIt()
				_, err = shop.Search(t.Context(), ucp.SearchRequest{Query: "tea"})
			}
			return err
		},
	} {
		co := poppytest.Start(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true}})
		user := agenttest.New(t, co, func(c *poppy.Config) { c.Plugins = []poppy.Plugin{ucp.Plugin(nil)} }).User("alice")
		teapot := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
		err := call(agenttest.Open(t, user, co, nil), func() {
			co.Inject(poppytest.Fault{Kind: poppytest.Replace, Handler: teapot, Times: poppytest.Always})
		})
		if status, ok := errors.AsType[*poppy.StatusError](err); !ok || status.Status != http.StatusTeapot {
			t.Errorf("%s gave %v", channel, err)
		}
	}
}

func TestTermsAreReadWhateverEncodingTheCallerAccepts(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start().open(nil)
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "/v1/purchases", Times: poppytest.Always, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body := io.Writer(w)
			w.Header().Set("Content-Type", "application/json")
			if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
				w.Header().Set("Content-Encoding", "gzip")
				packed := gzip.NewWriter(w)
				defer func() { _ = packed.Close() }()
				body = packed
			}
			w.WriteHeader(http.StatusForbidden)
			_, _ = io.WriteString(body, `{"error":"approval_required","operation":{"operation_id":"op","revision":"1","terms":{},"expires_at":"2100-01-01T00:00:00Z"}}`)
		})})
		for accepted, want := range map[string]string{"br, gzip": "gzip", "identity": "identity"} {
			req, err := http.NewRequestWithContext(x.ctx, http.MethodPost, x.Company.APIURL("/purchases"), strings.NewReader("{}"))
			x.Must(err)
			req.Header.Set("Accept-Encoding", accepted)
			_, err = s.Client().Do(req)
			_ = errorOfType[*poppy.ApprovalRequiredError](x, err)
			if got := x.last("/v1/purchases").Header.Get("Accept-Encoding"); got != want {
				x.Errorf("for %q the Company was sent %q", accepted, got)
			}
		}
	})
}
