package vault

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/poppy/store"
)

// A memo holds the records that one piece of work has read or written, so that its next
// change to one need not read it again. A stale copy costs only a swap that fails:
// nothing but a swap is ever based on it. A nil memo holds nothing.
type memo struct {
	mu      sync.Mutex
	records map[string]store.Record
	// sealed and text are the last large value that was sealed through it, and its plaintext.
	sealed, text []byte
	sealedKey    string
	// grouping is set between [Path.Group] and [Path.EndGroup]. checked means that the
	// generation has just been seen to last, and created are the group's new records.
	grouping, checked bool
	created           []Path
}

// Remembering returns p with a new memo, which the paths below it and those made
// [Path.For] it share. It is for one call's work.
func (p Path) Remembering() Path {
	p.memo = &memo{records: map[string]store.Record{}}
	return p
}

// LikelyNew notes that there is probably no record at p, unless p's memo knows better.
func (p Path) LikelyNew() Path {
	if _, known := p.memo.recall(p.key); !known {
		p.memo.note(store.Record{Key: p.key})
	}
	return p
}

// Recall returns the value that p's memo has, or else is [Get]. It is for a record
// whose value never changes.
func Recall[T any](ctx context.Context, p Path) (*T, error) {
	record, _ := p.memo.recall(p.key)
	if record.Version == 0 {
		return Get[T](ctx, p)
	}
	text, err := p.open(ctx, record)
	if err != nil {
		return nil, err
	}
	return decode[T](p.key, text)
}

// largeRecord is the size from which a memo spares its own record from being opened.
const largeRecord = 1 << 20

func (m *memo) noteSealed(key string, sealed, text []byte) {
	if m == nil || len(text) < largeRecord {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sealedKey, m.sealed, m.text = key, sealed, text
}

// textOf returns the plaintext of value, or nil if that is not at hand.
func (m *memo) textOf(key string, value []byte) []byte {
	if m == nil {
		return nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if key != m.sealedKey || !bytes.Equal(m.sealed, value) {
		return nil
	}
	return m.text
}

func (m *memo) note(record store.Record) {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.records[record.Key] = record
}

func (m *memo) recall(key string) (store.Record, bool) {
	if m == nil {
		return store.Record{}, false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	record, known := m.records[key]
	return record, known
}

func (p Path) get(ctx context.Context) (store.Record, error) {
	record, err := p.vault.store.get(ctx, p.key)
	if err == nil {
		record.Key = p.key
		p.memo.note(record)
	}
	return record, err
}

func (p Path) swap(ctx context.Context, old store.Version, value []byte, expires time.Time) error {
	version, err := p.vault.store.swapped(ctx, p.key, old, value, expires)
	if err == nil {
		p.memo.note(store.Record{Key: p.key, Value: value, Version: version})
	}
	return err
}

// Group lets the records that are created through p's memo share the checks of their
// generation: one before the first, and one in [Path.EndGroup], which has to follow.
// justWritten spares the first, for a caller who has just changed a record of it.
func (p Path) Group(justWritten bool) {
	p.memo.mu.Lock()
	defer p.memo.mu.Unlock()
	p.memo.grouping, p.memo.checked = true, justWritten
}

// EndGroup fails with ErrForgotten, and deletes what the group created, if the
// generation has ended.
func (p Path) EndGroup(ctx context.Context) error {
	p.memo.mu.Lock()
	created := p.memo.created
	p.memo.grouping, p.memo.checked, p.memo.created = false, false, nil
	p.memo.mu.Unlock()
	return p.confirm(ctx, created)
}

func (m *memo) isChecked() bool {
	if m == nil {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.checked
}

// join adds p to the group, and reports whether there is one.
func (m *memo) join(p Path) bool {
	if m == nil {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.grouping {
		m.checked, m.created = true, append(m.created, p)
	}
	return m.grouping
}

// confirm checks the generation after records were created. A swap covers one
// record, so an erasure in between would have missed them.
func (p Path) confirm(ctx context.Context, created []Path) error {
	ctx = context.WithoutCancel(ctx)
	if len(created) == 0 || !errors.Is(p.checkGeneration(ctx), ErrForgotten) {
		return nil
	}
	err := ErrForgotten
	for _, at := range created {
		err = errors.Join(err, Delete(ctx, at))
	}
	return err
}
