package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/url"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
)

// askInit asks the person at the terminal for what the flags leave out.
func (a *app) askInit(ctx context.Context, f *initFlags) (err error) {
	if f.clientID == "" {
		if err := a.askIdentity(ctx, f); err != nil {
			return err
		}
	}
	if f.out == "" {
		f.out, err = a.askText(ctx, "Folder for the files to publish", "poppy-agent")
	}
	a.console.Notef("\n")
	return err
}

func (a *app) askIdentity(ctx context.Context, f *initFlags) (err error) {
	a.console.Notef("Companies know an agent by its client ID: the HTTPS address of a small file that you publish.\n\n")
	var current, name string
	if _, id, err := a.identity(); err == nil {
		current, name = id.ClientID, id.Name
	}
	if f.host == "" && current == "" {
		var options []console.Option
		for _, h := range staticHosts {
			if h.name == "github" {
				h.title += " (cannot send a header that UCP stores may insist on)"
			}
			options = append(options, console.Option{Name: h.name, Description: h.title})
		}
		i, err := a.console.Choose(ctx, "Where will you publish it? Its number, or Enter to see each:", options)
		if err != nil {
			return err
		}
		if i >= 0 {
			f.host = staticHosts[i].name
		}
	}
	question, domain := "Your site's address, such as you.example", ""
	if hosts := hostsFor(f.host, ""); len(hosts) == 1 && hosts[0].domain != "" {
		domain = hosts[0].domain
		question = "Your site's address, or a NAME for NAME." + domain
	}
	for f.clientID == "" {
		typed, err := a.askText(ctx, question, current)
		if err != nil {
			return err
		}
		clientID := clientIDAt(typed, domain)
		if err := a.checkIdentity(clientID, f.name); err != nil {
			a.console.Notef("That cannot be used: %v\n", err)
			continue
		}
		a.console.Notef("The client ID is %s.\n", console.Bold(clientID))
		f.clientID = clientID
	}
	if f.name == "" {
		u, _ := url.Parse(f.clientID) // It has been checked.
		f.name, err = a.askText(ctx, "The agent's name on sign-in pages", cmp.Or(name, u.Hostname()))
		if name == "" && f.name == u.Hostname() {
			f.name = "" // It then follows a corrected client ID.
		}
	}
	return err
}

// clientIDAt completes a site's name or address to a client ID.
func clientIDAt(site, domain string) string {
	if domain != "" && !strings.ContainsAny(site, "./:") {
		site += "." + domain
	}
	if !strings.Contains(site, "://") {
		site = "https://" + site
	}
	u, err := url.Parse(site)
	if err != nil {
		return site
	}
	u.Host = strings.ToLower(u.Host)
	if u.Path == "" || strings.HasSuffix(u.Path, "/") {
		u.Path = cmp.Or(u.Path, "/") + "agent.json"
	}
	return u.String()
}

// askText asks until there is an answer. Enter gives usual, unless that is empty.
func (a *app) askText(ctx context.Context, question, usual string) (string, error) {
	if usual != "" {
		question += " [" + usual + "]"
	}
	for {
		text, err := a.console.ReadLine(ctx, question+": ")
		if errors.Is(err, io.EOF) {
			return "", fail(codeInputEnded, "there was no answer, and nothing was changed")
		}
		text = cmp.Or(strings.TrimSpace(text), usual)
		if err != nil || text != "" {
			return text, err
		}
	}
}
