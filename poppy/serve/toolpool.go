package serve

import (
	"container/list"
	"context"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
)

const (
	maxPooledUsers    = 1000
	maxOpenCompanies  = 4
	pooledToolsUnused = 15 * time.Minute
)

// A toolPool keeps the tools of the latest Users, whose connections and lists are costly to make.
type toolPool struct {
	opts tools.CompaniesOptions

	mu     sync.Mutex
	byUser map[poolKey]*list.Element
	recent list.List // of *pooledTools, the most recently used first
}

// A poolKey has the generation of the User's folder, since tools from before they were forgotten store nothing.
type poolKey struct{ user, generation string }

type pooledTools struct {
	key       poolKey
	companies *tools.Companies
	callers   int
	usedAt    time.Time
}

func newToolPool(allow []string) *toolPool {
	opts := tools.CompaniesOptions{Allow: allow, MaxOpen: maxOpenCompanies}
	if len(allow) == 0 {
		opts.Allow, opts.AskFirst = []string{"*"}, true
	}
	return &toolPool{opts: opts, byUser: map[poolKey]*list.Element{}}
}

// hold returns user's tools, which stay open until release.
func (p *toolPool) hold(ctx context.Context, user *poppy.User) (companies *tools.Companies, release func(), err error) {
	folder, err := hook.Of(user).Begin(ctx)
	if err != nil {
		return nil, nil, err
	}
	key := poolKey{user.Name(), folder.Generation()}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byUser[key] == nil {
		if companies, err = tools.NewCompanies(user, &p.opts); err != nil {
			return nil, nil, err
		}
		p.byUser[key] = p.recent.PushFront(&pooledTools{key: key, companies: companies})
	}
	p.recent.MoveToFront(p.byUser[key])
	held := p.byUser[key].Value.(*pooledTools)
	held.callers++
	held.usedAt = time.Now()
	return held.companies, func() {
		p.mu.Lock()
		held.callers--
		p.mu.Unlock()
		p.trim(maxPooledUsers)
	}, nil
}

// trim closes the tools that no one holds, and that are beyond keep or long unused.
func (p *toolPool) trim(keep int) {
	var dropped []*pooledTools
	p.mu.Lock()
	for place := p.recent.Back(); place != nil; {
		t, newer := place.Value.(*pooledTools), place.Prev()
		if p.recent.Len() <= keep && time.Since(t.usedAt) < pooledToolsUnused {
			break
		}
		if t.callers == 0 {
			p.recent.Remove(place)
			delete(p.byUser, t.key)
			dropped = append(dropped, t)
		}
		place = newer
	}
	p.mu.Unlock()
	var closing sync.WaitGroup
	for _, t := range dropped {
		closing.Go(func() { _ = t.companies.Close() }) // A connection that will not end politely is dropped all the same.
	}
	closing.Wait()
}

func (p *toolPool) close() { p.trim(0) }
