package main

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/state"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
)

// givenAgents serves the documents of agents that have published none.
type givenAgents struct {
	clientIDs []string
	documents map[string][]byte
}

func (g *givenAgents) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	document, ok := g.documents["https://"+r.Host+r.URL.RequestURI()]
	if !ok {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", cacheControl)
	_, _ = w.Write(document)
}

func (g *givenAgents) add(clientID string) {
	if !slices.Contains(g.clientIDs, clientID) {
		g.clientIDs = append(g.clientIDs, clientID)
	}
}

// mockAgents are a new one in trial, this command's own if there is one, and those in dirs.
func (a *app) mockAgents(ctx context.Context, trial state.Folder, dirs []string) (*givenAgents, error) {
	g := &givenAgents{documents: map[string][]byte{}}
	add := func(id *state.Identity) error {
		documents, err := a.documents(id)
		maps.Copy(g.documents, documents)
		g.add(id.ClientID)
		return err
	}
	if _, _, err := trial.Init(ctx, trialClientID, "Poppy trial", add); err != nil {
		return nil, a.orCode(codeStateUnavailable, err)
	}
	if _, own, err := a.identity(); err == nil {
		if err := add(own); err != nil {
			return nil, a.orCode(codeStateDamaged, err)
		}
	}
	for _, dir := range dirs {
		if err := g.addFolder(dir); err != nil {
			return nil, unreadable(dir, err)
		}
	}
	return g, nil
}

// addFolder serves each client metadata in dir at its client ID, and the other JSON files beside it.
func (g *givenAgents) addFolder(dir string) error {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		dir = filepath.Dir(dir)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	files := map[string][]byte{}
	for _, entry := range entries {
		// Whatever else lies there is no document of an agent's.
		if entry.Type()&^fs.ModeSymlink != 0 {
			continue
		}
		if data, err := textfile.Read(filepath.Join(dir, entry.Name()), maxDocument); err == nil {
			files[entry.Name()] = textfile.Decode(data)
		}
	}
	missing := errors.New("it holds no client metadata: JSON with a client_id and a jwks_uri")
	for _, data := range files {
		metadata := metadataIn(data)
		base, err := url.Parse(metadata.ClientID)
		if err != nil || metadata.ClientID == "" || metadata.JWKSURI == "" {
			continue
		}
		keys := files[path.Base(metadata.JWKSURI)]
		if keys == nil {
			return errors.New("it has no " + path.Base(metadata.JWKSURI) + ", which the jwks_uri names")
		}
		for name, data := range files {
			if filepath.Ext(name) == ".json" {
				g.documents[base.ResolveReference(&url.URL{Path: name}).String()] = data
			}
		}
		g.documents[metadata.ClientID], g.documents[metadata.JWKSURI], missing = data, keys, nil
		g.add(metadata.ClientID)
	}
	return missing
}

// serviceAgent stands for the host of the client ID of the serve command at an address.
func serviceAgent(address string) http.Handler {
	documents := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A browser that returns from a sign-in has its cookie only at the service's own host.
		if r.URL.Query().Has("state") {
			http.Redirect(w, r, "http://"+address+r.URL.RequestURI(), http.StatusSeeOther)
			return
		}
		documents.ServeHTTP(w, r)
	})
}
