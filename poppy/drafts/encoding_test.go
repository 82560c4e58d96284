package drafts_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestProposal_UnreadableEncodingIsNoSuccess(t *testing.T) {
	inVersions(t, []string{"0.1", "0.2"}, poppytest.Options{}, func(w *fixture) {
		w.Company.HandleAPI(poppytest.Route{Method: http.MethodPost, Path: "/pay", Handler: func(rw http.ResponseWriter, _ *http.Request) {
			rw.Header().Set("Content-Type", "application/json")
			rw.WriteHeader(http.StatusAccepted)
			unmarkedUTF16 := strings.ReplaceAll(`{"operation":{"operation_id":"o","revision":1,"state":"proposed"}}`, "", "\x00")[1:]
			_, _ = io.WriteString(rw, unmarkedUTF16)
		}})
		if status, _, err := w.post(w.s, "/pay", "{}"); !errors.Is(err, operations.ErrMalformed) || !errors.Is(err, operations.ErrOutcomeUnknown) {
			w.Errorf("got %d, %v", status, err)
		}
	})
}
