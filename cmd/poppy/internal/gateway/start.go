package gateway

import (
	"context"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// An Obstacle is why there is no User to act for yet, in words that a model may have.
type Obstacle struct {
	// Reason is a sentence, and Command is what the person has to run.
	Reason, Command string
}

// start gets the User, unless an earlier call has. It returns nil when calls can go ahead.
func (g *Gateway) start() *Obstacle {
	g.starting.Lock()
	defer g.starting.Unlock()
	if g.user != nil {
		return nil
	}
	user, obstacle := g.opts.Start(g.life)
	if obstacle != nil {
		return obstacle
	}
	return g.use(user)
}

func (g *Gateway) use(user *poppy.User) *Obstacle {
	// The Sessions have no callbacks. What needs the person comes back as a stored
	// record, which outlasts the request and can be finished on a terminal.
	companies, err := tools.NewCompanies(user, &tools.CompaniesOptions{
		Allow: g.opts.Allow, AskFirst: g.opts.AskFirst,
		Session: func(context.Context, string) (*poppy.SessionOptions, error) {
			return &poppy.SessionOptions{Origin: Origin}, nil
		},
	})
	if err != nil { // New has checked the same options.
		return &Obstacle{Reason: "poppy cannot start.", Command: g.command("doctor")}
	}
	g.user, g.companies = user, companies
	return nil
}

func (o *Obstacle) tell() step {
	return say(true, "Nothing was done. "+o.Reason, askToRun(o.Command), "Afterwards, make the call again. Nothing has to be restarted.")
}
