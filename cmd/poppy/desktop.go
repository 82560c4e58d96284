package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/state"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"github.com/poppygo/poppy-go/internal/client/statedir"
)

// desktopVariables choose the person's browser, and lead it to their screen. Many MCP hosts
// pass none of them on. They are kept in the state folder, since in a host's configuration
// they would override the current values of a host that does pass them.
var desktopVariables = []string{
	"BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY",
	"XDG_RUNTIME_DIR", "XDG_CURRENT_DESKTOP", "XDG_SESSION_TYPE", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_DATA_DIRS",
}

// An environment is a list of NAME=VALUE, as from [os.Environ].
type environment []string

func (e environment) lookup(name string) (value string, found bool) {
	for _, entry := range e {
		if value, found = strings.CutPrefix(entry, name+"="); found {
			return value, true
		}
	}
	return "", false
}

func (e environment) get(name string) string {
	value, _ := e.lookup(name)
	return value
}

func (e environment) hasDisplay() bool { return e.get("DISPLAY")+e.get("WAYLAND_DISPLAY") != "" }

// showsBrowser is false where xdg-open would start a text browser that no one can see.
func (e environment) showsBrowser() bool {
	return runtime.GOOS == "darwin" || runtime.GOOS == "windows" || e.hasDisplay() || e.get("BROWSER") != ""
}

func withoutSealingKey(env environment) environment {
	return slices.DeleteFunc(slices.Clone(env), func(entry string) bool { return strings.HasPrefix(entry, state.SealingKeyVariable+"=") })
}

func desktopPath(folder state.Folder) string {
	return filepath.Join(string(folder.Dir), "desktop.json")
}

// rememberDesktop notes this terminal's desktop for the gateway, if it has one.
func (a *app) rememberDesktop(folder state.Folder) {
	if overSSH() || !environment(os.Environ()).showsBrowser() {
		return
	}
	desktop := map[string]string{}
	for _, name := range desktopVariables {
		if value := os.Getenv(name); value != "" {
			desktop[name] = value
		}
	}
	text, _ := json.MarshalIndent(desktop, "", "  ") // Strings always encode.
	a.warnUnsaved(statedir.WriteFile(desktopPath(folder), append(text, '\n'), 0o600))
}

// browserEnvironment returns env without the sealing key, and with the remembered desktop
// where env says nothing. A host that passes a display on has passed the current desktop.
func browserEnvironment(env environment, folder state.Folder) environment {
	env = withoutSealingKey(env)
	text, err := textfile.Read(desktopPath(folder), maxDocument)
	var desktop map[string]string
	if err != nil || env.hasDisplay() || json.Unmarshal(text, &desktop) != nil {
		return env
	}
	if _, err := os.Stat(desktop["XAUTHORITY"]); err != nil {
		delete(desktop, "XAUTHORITY") // Some desktops make a new one at each login.
	}
	for _, name := range desktopVariables {
		if _, given := env.lookup(name); !given && desktop[name] != "" {
			env = append(env, name+"="+desktop[name])
		}
	}
	return env
}
