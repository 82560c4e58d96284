package main

import (
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"sync"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/pages"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// An app is one instance of the back end. It keeps nothing between requests.
type app struct {
	name    string
	agent   *poppy.Agent
	pages   *pages.Handler
	threads threads
	logins  logins
	model   model
}

// newApp takes a config that has the agent's identity, store and network.
func newApp(name string, config poppy.Config, threads threads, logins logins, model model) (a *app, err error) {
	a = &app{name: name, threads: threads, logins: logins, model: model}
	opts := pages.Options{
		URL: "/poppy/", Name: config.Name, HomeURL: "/", IdentifyUser: logins.user,
		LoginURL: func(returnTo string) string { return "/login?next=" + url.QueryEscape(returnTo) },
	}
	config.HostedSignIn, config.RedirectURIs = opts.HostedSignIn(), []string{}
	config.Plugins = []poppy.Plugin{tools.Plugin(nil)}
	config.SpendingCap = monthlyCap
	if a.agent, err = poppy.New(config); err != nil {
		return nil, err
	}
	a.pages, err = pages.New(a.agent, opts)
	return a, err
}

// work runs poppy's worker and the chat loop until ctx ends.
func (a *app) work(ctx context.Context) {
	var chat sync.WaitGroup
	defer chat.Wait()
	chat.Go(func() { a.runThreads(ctx) })
	if err := a.agent.Work(ctx, &poppy.WorkOptions{OnEvent: a.onEvent}); ctx.Err() == nil {
		slog.ErrorContext(ctx, "the worker has stopped", "error", err)
	}
}

func (a *app) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", a.agent.Handler())
	mux.Handle("/poppy/", a.pages)
	mux.Handle("GET /static/", http.FileServerFS(files))
	mux.Handle("GET /{$}", http.RedirectHandler(threadPath("main"), http.StatusSeeOther))
	mux.HandleFunc("GET /login", a.showLogin)
	mux.HandleFunc("POST /login", a.logins.logIn)
	mux.HandleFunc("GET /threads/{thread}", a.showThread)
	mux.Handle("POST /threads/{thread}", a.serve(a.say))
	mux.Handle("POST /threads/{thread}/watch", a.serve(a.watchOrder))
	mux.Handle("POST /erase", a.serve(a.erase))
	mux.Handle("POST /native/signins/{id}", a.serve(startNativeSignIn))
	mux.Handle("POST /native/callback", a.serve(finishNativeSignIn))
	mux.Handle("POST /operator/block", a.logins.operatorOnly(a.serve(a.block)))
	mux.Handle("POST /operator/unblock", a.logins.operatorOnly(a.serve(a.unblock)))
	// Another site must not be able to write in the User's name.
	return http.NewCrossOriginProtection().Handler(mux)
}
