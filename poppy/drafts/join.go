package drafts

import (
	"context"
	"errors"
	"net/url"

	"github.com/poppygo/poppy-go/session"
)

// JoinForm implements [sessions.TokenSession] with the assertion of §5.
func (s *tokenSession) JoinForm(ctx context.Context) (url.Values, error) {
	// The cookie is as signed in as the Session, which only a token makes it. A new
	// one is asked for, since the site's error page would not say that the Session has ended.
	held, err := s.credential(ctx, "", nil)
	if err == nil {
		_, err = s.credential(ctx, "", held)
	}
	if refusal, ok := errors.AsType[*session.RefusalError](err); ok && refusal.Code == session.CodeSessionEnded {
		err = errors.Join(err, s.view.Session().Replace(ctx, s.view.SID))
	}
	if err != nil {
		return nil, err
	}
	assertion, err := sign(ctx, s.identity, "poppy-browser+jwt", map[string]any{
		"sub": s.view.UserID(), "aud": s.company.Web.BrowserSessionEndpoint,
		"session_id": s.record.Load().ID, "return_to": "https://" + s.home + "/",
	})
	return url.Values{"assertion": {assertion}}, err
}
