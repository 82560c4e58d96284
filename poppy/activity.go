package poppy

import (
	"context"
	"iter"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/activity"
)

// An Exchange is one HTTP request to a Company and the start of its answer. It
// has no header, query or body, and so no secret.
type Exchange struct {
	// User is the application's name for the User. It is empty for a document,
	// which is fetched for all Users.
	User string `json:"user,omitempty"`
	// Company is the Company's domain.
	Company string `json:"company"`
	// Purpose says what the request was for, such as "discovery", "api" or
	// "refresh", and Section where the specification describes that.
	Purpose string `json:"purpose"`
	Section string `json:"section"`
	// Tool is the name of the tool whose call it was for, if package tools made it.
	Tool   string `json:"tool,omitempty"`
	Method string `json:"method"`
	Host   string `json:"host"`
	Path   string `json:"path"`
	// Status is zero if there was no response, and Error then says why.
	Status int    `json:"status,omitempty"`
	Error  string `json:"error,omitempty"`
	// Duration runs from Start until the response's headers arrived.
	Start    time.Time     `json:"start"`
	Duration time.Duration `json:"duration"`
}

// Activity yields the User's last exchanges, oldest first. It needs
// [Config.RecentActivity]. They are kept for 30 days after the newest.
func (u *User) Activity(ctx context.Context) iter.Seq2[Exchange, error] {
	return listed(func() ([]activity.Exchange, error) {
		if recent := u.agent.path.Observer.Recent; recent != nil {
			if err := recent.Save(ctx, u.name); err != nil {
				return nil, err
			}
		}
		folder, err := u.folder(ctx)
		if err != nil {
			return nil, err
		}
		return activity.Read(ctx, folder)
	}, func(e activity.Exchange) Exchange {
		e.User = u.name
		return Exchange(e)
	})
}

// flushActivity saves every User's activity, and leaves no timer.
func (a *Agent) flushActivity(ctx context.Context) error {
	if recent := a.path.Observer.Recent; recent != nil {
		return recent.Close(ctx)
	}
	return nil
}
