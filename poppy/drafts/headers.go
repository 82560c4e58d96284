package drafts

import (
	"net/http"
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/session"
)

// ErrUnfinished means that a Company was built on a text that had the number 0.3
// before that draft was frozen. It is discovered, and its website can be used.
var ErrUnfinished = problem.UnsupportedVersion.New("an unfinished text of Poppy 0.3, which is not supported")

// A headerSession is a Session in 0.3. It is signed as in 1.0.
type headerSession struct {
	sessions.Standard
	translator
}

// Sign implements [sessions.Protocol]. A Company that links to its 0.3 document
// serves several versions, and so needs to be told which.
func (s *headerSession) Sign(req *http.Request, credential *grants.Credential) error {
	err := s.Standard.Sign(req, credential)
	req.Header.Del("Poppy-Extensions")
	if !s.linked {
		req.Header.Del("Poppy-Version")
	}
	return err
}

// Refusal implements [sessions.Protocol].
func (s *headerSession) Refusal(to destination.Destination, resp *http.Response) *session.RefusalError {
	restateConflict(to, resp)
	refusal := s.Standard.Refusal(to, resp)
	switch {
	case refusal == nil:
		return extensionChallenge(s.company.Domain, resp)
	case refusal.Code == session.CodeInvalidSession && refusal.ClockSkew == 0:
		// Nothing in its documents tells such a Company apart.
		refusal.Description = strings.TrimSpace("A Company built on the unfinished 0.3 with pap_dlg, which is not supported, refuses every Session so. " + refusal.Description)
	}
	return refusal
}
