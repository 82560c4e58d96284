package sessions

import (
	"context"
	"time"

	"github.com/poppygo/poppy-go/discovery"
)

// Recheck is for a request that is safe only while the Company lists e. If the
// documents of v have expired, it reads them again, and moves the Session on if e
// is gone. It reports whether it did. Documents that cannot be read prove nothing.
func (s *Session) Recheck(ctx context.Context, v *View, e discovery.Extension) (moved bool, err error) {
	if time.Now().Before(v.Company.ExpiresAt) || !v.Declares(e) {
		return false, nil
	}
	// A timer, since a deadline would have the expired copy stand in sooner.
	timed, cancel := context.WithCancel(ctx)
	defer time.AfterFunc(3*time.Second, cancel).Stop()
	company, err := s.manager.Sites.Discovery.Discover(timed, v.Company.Domain)
	cancel()
	if err != nil {
		company = v.Company
	}
	if _, listed := company.Extension(e); listed {
		return false, nil
	}
	return true, s.move(ctx, v, company, "")
}
