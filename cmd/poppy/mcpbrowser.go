package main

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/state"
)

// gatewayBrowser returns what opens the gateway's pages, or nil where there is no browser.
func gatewayBrowser() func(ctx context.Context, link string) error {
	command := browserCommand()
	// With no display, xdg-open would start a text browser that no one can see.
	visible := runtime.GOOS == "darwin" || runtime.GOOS == "windows" || os.Getenv("BROWSER")+os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != ""
	if _, err := exec.LookPath(command[0]); err != nil || !visible {
		return nil
	}
	return func(ctx context.Context, link string) error {
		cmd := exec.Command(command[0], slices.Concat(command[1:], []string{link})...) // The browser outlives ctx.
		cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool { return strings.HasPrefix(entry, state.SealingKeyVariable+"=") })
		if err := cmd.Start(); err != nil {
			return err
		}
		ended := make(chan error, 1)
		go func() { ended <- cmd.Wait() }()
		select {
		case err := <-ended:
			return err
		case <-ctx.Done():
			return nil
		}
	}
}
