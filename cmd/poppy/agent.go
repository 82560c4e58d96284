package main

import (
	"context"
	"crypto"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/state"
	"github.com/poppygo/poppy-go/internal/client/statedir"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/store/sqlite"
)

const (
	recentActivity = 100
	// closeTimeout outlasts a slow refresh, whose answer is read for up to a minute.
	closeTimeout = 75 * time.Second
)

func (a *app) folder() (state.Folder, error) {
	f := state.Folder{
		Dir: statedir.Dir(a.stateDir), Portable: a.stateDir != "", Keyring: state.SystemKeyring(),
		GivenSealingKey: os.Getenv(state.SealingKeyVariable), Suggest: a.suggester(),
	}
	if f.Dir == "" {
		config, err := os.UserConfigDir()
		if err != nil {
			return f, fail(codeStateUnavailable, "there is no config folder (%w): name a folder with --state", err)
		}
		f.Dir = statedir.Dir(filepath.Join(config, "poppy"))
	}
	return f, nil
}

// identity reads the state folder's identity, and creates nothing.
func (a *app) identity() (state.Folder, *state.Identity, error) {
	folder, err := a.folder()
	if err != nil {
		return folder, nil, err
	}
	id, err := folder.Identity()
	return folder, id, a.orCode(codeStateUnavailable, err)
}

// config describes the agent, without a store.
func (a *app) config(id *state.Identity) poppy.Config {
	config := poppy.Config{ClientID: id.ClientID, Name: id.Name, Keys: []crypto.Signer{id.Key}, Network: a.network, Plugins: plugins()}
	config.Checks = map[string]poppy.Check{chargeCheck: coversCharge}
	if a.trace {
		config.OnExchange = func(_ context.Context, e poppy.Exchange) {
			a.console.Notef("%s %s https://%s%s -> %s %s\n", console.Faint("trace:"), e.Method, e.Host, e.Path, exchangeStatus(e),
				console.Faint(fmt.Sprintf("(%s %s, %s)", e.Purpose, e.Section, e.Duration.Round(time.Millisecond))))
		}
	}
	return config
}

func exchangeStatus(e poppy.Exchange) console.Styled {
	switch {
	case e.Status == 0:
		return console.Red(e.Error)
	case e.Status >= 400:
		return console.Yellow(strconv.Itoa(e.Status))
	}
	return console.Green(strconv.Itoa(e.Status))
}

// withUser runs work for the --user, on the stored state, and saves that state
// whatever becomes of work or of ctx.
func (a *app) withUser(ctx context.Context, work func(*poppy.User) error) error {
	return a.withStoredAgent(ctx, func(agent *poppy.Agent) error { return work(agent.User(a.userName)) })
}

func (a *app) withStoredAgent(ctx context.Context, work func(*poppy.Agent) error) error {
	folder, id, err := a.identity()
	if err != nil {
		return err
	}
	key, err := folder.SealingKey(ctx, id)
	if err != nil {
		return err
	}
	store, err := sqlite.Open(ctx, folder.DatabasePath(), nil)
	if err != nil {
		return a.orCode(codeStateUnavailable, err)
	}
	defer func() { a.warnUnsaved(store.Close()) }()

	config := a.config(id)
	config.Store, config.SealingKeys, config.RecentActivity = store, []poppy.SealingKey{key}, recentActivity
	return a.withAgent(ctx, config, work)
}

// withSession is withUser in the User's current Session at domain.
func (a *app) withSession(ctx context.Context, domain string, work func(*poppy.Session) error) error {
	return a.withSessionOptions(ctx, domain, nil, work)
}

func (a *app) withSessionOptions(ctx context.Context, domain string, opts *poppy.SessionOptions, work func(*poppy.Session) error) error {
	return a.withUser(ctx, func(user *poppy.User) error {
		stop := a.console.Spin("Finding " + domain)
		s, err := user.Open(ctx, domain, opts)
		stop()
		if err != nil {
			return err
		}
		if found := s.Company().Domain; found != domain {
			a.console.Notef("%s redirects to %s.\n", domain, console.Bold(found)) // §10.3
		}
		return work(s)
	})
}

// withNobody runs work with an Agent that has no state, and only reads public documents.
func (a *app) withNobody(ctx context.Context, work func(*poppy.Agent) error) error {
	key, err := statedir.NewKey()
	if err != nil {
		return err
	}
	config := a.config(&state.Identity{ClientID: "https://nobody.example/agent.json", Key: key})
	config.UserAgent = "poppy-go" // The default would name that client ID.
	return a.withAgent(ctx, config, work)
}

func (a *app) withAgent(ctx context.Context, config poppy.Config, work func(*poppy.Agent) error) error {
	agent, err := poppy.New(config)
	if err != nil {
		return a.orCode(codeStateDamaged, err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		a.warnUnsaved(agent.Close(ctx))
	}()
	return work(agent)
}

// warnUnsaved only warns: an action that was performed must not be reported as a failure.
func (a *app) warnUnsaved(err error) {
	if err != nil {
		a.warnf("not all of the state was saved: %v", err)
	}
}

func (a *app) warnf(format string, args ...any) {
	a.console.Notef("%s %s\n", console.Yellow("warning:"), fmt.Sprintf(format, args...))
}
