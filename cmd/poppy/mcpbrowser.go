package main

import (
	"context"
	"errors"
	"os"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/state"
)

// gatewayBrowser returns what opens the gateway's pages, or nil where there is no browser.
// Before init there is no telling, since init may yet remember a desktop.
func gatewayBrowser(folder state.Folder, initialized bool) func(ctx context.Context, link string) error {
	if env := browserEnvironment(os.Environ(), folder); initialized && (!env.showsBrowser() || browserCommand(env, "").Err != nil) {
		return nil
	}
	return func(ctx context.Context, link string) error {
		env := browserEnvironment(os.Environ(), folder)
		if !env.showsBrowser() {
			return errors.New("neither DISPLAY nor BROWSER is set")
		}
		cmd := browserCommand(env, link)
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
