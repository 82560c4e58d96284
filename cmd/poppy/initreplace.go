package main

import (
	"context"
	"errors"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/state"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// replaceClientID gives the folder another client ID, if it has one and the person wants that.
func (a *app) replaceClientID(ctx context.Context, f initFlags) error {
	folder, old, err := a.identity()
	if err != nil || old.ClientID == f.clientID {
		return nil //nolint:nilerr // Init makes an identity, or says what is wrong with this one.
	}
	if !f.replace && a.console.Interactive() {
		a.console.Notef("This agent's client ID is %s. With a new one it keeps its key, but has to sign in anew.\n", old.ClientID)
		answer, err := a.console.Ask(ctx, "Change it to "+f.clientID+"? [y/N]")
		if err != nil {
			return err
		}
		f.replace = answer == console.Yes
	}
	if !f.replace {
		return fail(codeAlreadyInitialized, "%s belongs to the agent %s. To correct that client ID, add --replace. For a second agent, give another --state folder",
			folder.Dir, old.ClientID)
	}
	files, err := a.publicFiles(&state.Identity{ClientID: f.clientID, Key: old.Key}, f.out)
	if err == nil {
		err = checkRoom(files)
	}
	if err != nil {
		return err
	}
	hadData, returns := folder.HasDatabase(), folder.HasKept(f.clientID)
	var allowed map[string][]string
	if hadData && !returns {
		if allowed, err = a.allowedByUser(ctx); err != nil {
			return err
		}
	}
	if err := folder.ChangeClientID(ctx, f.clientID); err != nil {
		return a.orCode(codeStateUnavailable, err)
	}
	a.warnUnsaved(a.allowAgain(ctx, allowed))
	a.console.Printf("The client ID is now %s.\n", f.clientID)
	if hadData {
		a.console.Notef("Sign-ins, approvals and carts belong to the old client ID, and are kept. To go back to them: `%s`\n",
			a.suggest("init", "--replace", "--client-id", old.ClientID, "--out", absolute(f.out)))
	}
	return nil
}

// allowedByUser returns each user's answers about first contact, which hold under any client ID.
func (a *app) allowedByUser(ctx context.Context) (map[string][]string, error) {
	allowed := map[string][]string{}
	return allowed, a.withStoredAgent(ctx, func(agent *poppy.Agent) error {
		users, err := collect(agent.Users(ctx))
		for _, user := range append(users, agent.User(a.userName)) {
			domains, unread := tools.AllowedCompanies(ctx, user)
			allowed[user.Name()], err = domains, errors.Join(err, unread)
		}
		return a.unlessDamaged(err)
	})
}

func (a *app) allowAgain(ctx context.Context, allowed map[string][]string) error {
	if len(allowed) == 0 {
		return nil
	}
	return a.withStoredAgent(ctx, func(agent *poppy.Agent) (err error) {
		for name, domains := range allowed {
			for _, domain := range domains {
				err = errors.Join(err, tools.AllowCompany(ctx, agent.User(name), domain))
			}
		}
		return err
	})
}
