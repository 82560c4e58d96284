package conversation

import (
	"cmp"
	"maps"
	"sync"
	"sync/atomic"
)

// An event can be delivered again after a reconnect (§8.5), so the latest IDs are
// remembered: more in memory than in a saved conversation.
const (
	remembered = 4096
	savedIDs   = 64
)

// A place is how far a conversation has been read. Only its one reader moves it.
type place struct {
	mu      sync.Mutex
	cursor  string
	handled int64
	recent  idWindow
	state   State
	changes int64
	// need and invitation wait for the User. What they point to is never changed.
	need       *Authorization
	invitation *Invitation
	readers    map[string]string
	// sent has the IDs of the latest requests that were made through this place's Conversation.
	sent idWindow

	// unanswered means that the latest message is ours. Only the reader uses it.
	unanswered bool
	// forgotten means that the place cannot be saved, as the User has been forgotten.
	forgotten atomic.Bool
}

func newPlace(s Saved) *place {
	p := &place{cursor: s.Cursor, handled: s.Handled, state: s.State, need: s.Authorization, invitation: s.Invitation, readers: maps.Clone(s.Readers)}
	p.state.Responder = cmp.Or(p.state.Responder, AI)
	for _, id := range s.Recent {
		p.recent.add(id)
	}
	if s.Cursor != "" {
		p.recent.add(s.Cursor)
	}
	return p
}

func (p *place) at() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.cursor
}

func (p *place) count() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.handled
}

func (p *place) has(id string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.recent.ids[id]
}

func (p *place) advance(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.recent.add(id)
	p.cursor = id
	p.handled++
	p.changes++
}

// rewind gives up a cursor that the Company no longer knows.
func (p *place) rewind() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cursor = ""
	p.changes++
}

// setState never reopens: a close that was accepted can be ahead of the events.
func (p *place) setState(s State) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s.Closed = s.Closed || p.state.Closed
	if s != p.state {
		p.state = s
		p.changes++
	}
}

func (p *place) unmet() *Authorization {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.need
}

func (p *place) setNeed(need *Authorization) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.need != need {
		p.need = need
		p.changes++
	}
}

// replaceNeed leaves alone a need that came with another event.
func (p *place) replaceNeed(eventID string, need *Authorization) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.need != nil && p.need.EventID == eventID {
		p.need = need
		p.changes++
	}
}

func (p *place) invited() *Invitation {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.invitation
}

func (p *place) setInvitation(invitation *Invitation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.invitation != invitation {
		p.invitation = invitation
		p.changes++
	}
}

func (p *place) readerCursor(name string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.readers[name]
}

func (p *place) setReaderCursor(name, cursor string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.readers[name] == cursor {
		return
	}
	if p.readers == nil {
		p.readers = map[string]string{}
	}
	p.readers[name] = cursor
	p.changes++
}

func (p *place) noteSent(requestID string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sent.add(requestID)
}

func (p *place) sentHere(requestID string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sent.ids[requestID]
}

type snapshot struct {
	Saved
	changes int64
}

func (p *place) snapshot() snapshot {
	p.mu.Lock()
	defer p.mu.Unlock()
	recent := append([]string(nil), p.recent.order[max(len(p.recent.order)-savedIDs, 0):]...)
	saved := Saved{Cursor: p.cursor, Handled: p.handled, Recent: recent, State: p.state, Readers: maps.Clone(p.readers)}
	if !p.state.Closed {
		saved.Authorization, saved.Invitation = p.need, p.invitation
	}
	return snapshot{saved, p.changes}
}

// An idWindow is a set of the IDs that were added last.
type idWindow struct {
	ids   map[string]bool
	order []string
}

// add reports whether id is new.
func (w *idWindow) add(id string) bool {
	if w.ids[id] {
		return false
	}
	if w.ids == nil {
		w.ids = map[string]bool{}
	}
	if len(w.order) == remembered {
		delete(w.ids, w.order[0])
		w.order = w.order[1:]
	}
	w.ids[id], w.order = true, append(w.order, id)
	return true
}
