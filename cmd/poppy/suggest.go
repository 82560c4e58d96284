package main

import (
	"path/filepath"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/shell"
)

const defaultUser = "default"

// suggest returns a command line for the person to paste, which acts for this
// run's user on this run's state and network.
func (a *app) suggest(args ...string) string { return a.suggester().Line(args...) }

// suggester repeats the global flags that were given.
func (a *app) suggester() shell.Suggester {
	user := a.userName
	if user == defaultUser {
		user = ""
	}
	return a.suggesterFor(a.stateDir, user)
}

// suggesterFor leaves out what is empty. Its paths hold in any working folder.
func (a *app) suggesterFor(stateDir, user string) shell.Suggester {
	var s shell.Suggester
	for _, flag := range [][]string{
		{"--state", absolute(stateDir)}, {"--user", user}, {"--cacert", absolute(a.caFile)}, {"--connect-to", a.connectTo},
	} {
		if flag[1] != "" {
			s.Flags = append(s.Flags, flag...)
		}
	}
	return s
}

func absolute(path string) string {
	full, err := filepath.Abs(path)
	if path == "" || err != nil {
		return path
	}
	return full
}
