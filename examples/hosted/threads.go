package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"time"
)

// threadsTable suits SQLite and PostgreSQL. due is the Unix time from which an instance
// should take a step, or null.
const threadsTable = `
create table threads (owner text, name text, version bigint not null, due bigint, body text not null, primary key (owner, name));
create index threads_due on threads (due)`

var errOvertaken = errors.New("another instance has taken over the thread")

type threadID struct{ user, name string }

type thread struct {
	Messages []message `json:"messages,omitempty"`
	// Inbox keeps what arrives from coming between a call and its result.
	Inbox []message `json:"inbox,omitempty"`
	// HeldUntil is the Unix time until which one instance is taking a step.
	HeldUntil int64 `json:"held_until,omitempty"`
}

func (t *thread) all() []message { return slices.Concat(t.Messages, t.Inbox) }

func (t *thread) last() message {
	if len(t.Messages) == 0 {
		return message{Role: fromModel}
	}
	return t.Messages[len(t.Messages)-1]
}

// idle reports whether no step is under way, and the model has nothing to reply to.
func (t *thread) idle() bool {
	last, news := t.last(), slices.ContainsFunc(t.Inbox, func(m message) bool { return !m.Waits })
	return t.HeldUntil == 0 && !news && (last.Waits || last.Role == fromModel && last.Call == nil)
}

// threads are the application's own records.
type threads struct{ db *sql.DB }

func (s threads) create(ctx context.Context, id threadID) error {
	_, err := s.db.ExecContext(ctx, `insert into threads values ($1, $2, 1, null, '{}') on conflict do nothing`, id.user, id.name)
	return err
}

// get returns version 0 if there is no such thread.
func (s threads) get(ctx context.Context, id threadID) (t thread, version int64, err error) {
	var body []byte
	err = s.db.QueryRowContext(ctx, `select version, body from threads where owner = $1 and name = $2`, id.user, id.name).Scan(&version, &body)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return t, 0, nil
	case err == nil:
		err = json.Unmarshal(body, &t)
	}
	return t, version, err
}

// update changes a thread if it exists and change, which may run again, reports true.
func (s threads) update(ctx context.Context, id threadID, change func(*thread) bool) (changed bool, err error) {
	for {
		t, version, err := s.get(ctx, id)
		if err != nil || version == 0 || !change(&t) {
			return false, err
		}
		body, err := json.Marshal(t)
		if err != nil {
			return false, err
		}
		due := sql.NullInt64{Int64: t.HeldUntil, Valid: !t.idle()}
		err = s.db.QueryRowContext(ctx, `update threads set body = $1, due = $2, version = version + 1
			where owner = $3 and name = $4 and version = $5 returning version`, string(body), due, id.user, id.name, version).Scan(&version)
		if !errors.Is(err, sql.ErrNoRows) {
			return err == nil, err
		}
	}
}

// receive adds m, unless the thread has had its Key. Storing it is also what makes the thread due.
func (s threads) receive(ctx context.Context, id threadID, m message) error {
	_, err := s.update(ctx, id, func(t *thread) bool {
		had := slices.ContainsFunc(t.all(), func(other message) bool { return other.Key == m.Key })
		t.Inbox = append(t.Inbox, m)
		return !had
	})
	return err
}

// hold takes a thread for one step. It returns the messages to reply to, or nil if there
// are none or another instance has it.
func (s threads) hold(ctx context.Context, id threadID) (messages []message, err error) {
	held, err := s.update(ctx, id, func(t *thread) bool {
		if t.idle() || t.HeldUntil > time.Now().Unix() {
			return false
		}
		if t.last().Call != nil {
			t.Messages = append(t.Messages, message{Role: fromTool, Text: interrupted})
		}
		t.Messages, t.Inbox, t.HeldUntil = t.all(), nil, time.Now().Add(holdTime).Unix()
		messages = t.Messages
		return true
	})
	if !held {
		return nil, err
	}
	return messages, nil
}

// add appends m to a thread that still has length messages, and lets it go unless m is a call.
func (s threads) add(ctx context.Context, id threadID, length int, m message) error {
	added, err := s.update(ctx, id, func(t *thread) bool {
		if len(t.Messages) != length {
			return false
		}
		t.Messages = append(t.Messages, m)
		if m.Call == nil {
			t.HeldUntil = 0
		}
		return true
	})
	if err == nil && !added {
		return errOvertaken
	}
	return err
}

func (s threads) due(ctx context.Context) ([]threadID, error) {
	return s.list(ctx, `where due <= $1 limit 100`, time.Now().Unix())
}

func (s threads) of(ctx context.Context, user string) ([]threadID, error) {
	return s.list(ctx, `where owner = $1 order by name`, user)
}

func (s threads) list(ctx context.Context, condition string, argument any) (ids []threadID, err error) {
	rows, err := s.db.QueryContext(ctx, `select owner, name from threads `+condition, argument)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }() // Err has its error.
	for rows.Next() {
		var id threadID
		if err := rows.Scan(&id.user, &id.name); err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, rows.Err()
}

// erase deletes a User's threads, and waits for any that an instance holds.
func (s threads) erase(ctx context.Context, user string) error {
	for ; ; time.Sleep(200 * time.Millisecond) {
		_, err := s.db.ExecContext(ctx, `delete from threads where owner = $1 and coalesce(due, 0) <= $2`, user, time.Now().Unix())
		if err != nil {
			return err
		}
		if left, err := s.of(ctx, user); len(left) == 0 {
			return err
		}
	}
}
