package poppy

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"

	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/redact"
)

// Export writes all that is kept about the User as one JSON object, with the
// members connections, sign_ins, ledger, permissions, activity, events and records (the
// channels' own, such as conversations). It holds no token or key.
//
// If some records cannot be read, it writes the rest, counts those in the member
// unreadable, and returns their error, such as [ErrDamaged]. It writes as it reads, so after
// any other error the object is unfinished.
func (u *User) Export(ctx context.Context, w io.Writer) error {
	folder, err := u.folder(ctx)
	if err != nil {
		return err
	}
	out := &exporter{w: bufio.NewWriter(w)}
	// A Company's terms can echo a token. Sign-ins that cannot be read are counted below.
	connections, unreadable := u.connections(ctx)
	for _, connection := range connections {
		states, err := vault.Collect(grants.List(ctx, folder, connection.Identifier))
		if err != nil && !vault.Unreadable(err) {
			return err
		}
		for _, state := range states {
			for _, secret := range state.Secrets() {
				out.echoes.Add(redact.ShortestToken, secret.Reveal())
			}
		}
	}
	out.write("{\n  \"user\": ", u.name)
	exportList(out, "connections", listed(func() ([]*Connection, error) { return connections, unreadable }, func(c *Connection) *Connection { return c }))
	exportList(out, "sign_ins", u.SignIns(ctx))
	exportList(out, "ledger", u.Ledger(ctx))
	exportList(out, "permissions", u.Permissions(ctx))
	exportList(out, "activity", u.Activity(ctx))
	exportList(out, "events", u.Events(ctx, ""))
	exportList(out, "records", vault.List[json.RawMessage](ctx, channelRecords(folder)))
	return out.finish()
}

// An exporter writes nothing after its first failure.
type exporter struct {
	w          *bufio.Writer
	echoes     redact.Set
	unreadable []error
	failure    error
}

func (e *exporter) write(before string, value any) {
	text, err := json.MarshalIndent(value, "    ", "  ")
	if err == nil {
		_, err = e.w.WriteString(before + e.echoes.Text(string(text)))
	}
	e.failure = err
}

func exportList[T any](e *exporter, name string, list iter.Seq2[T, error]) {
	if e.failure != nil {
		return
	}
	fmt.Fprintf(e.w, ",\n  %q: [", name)
	before, end := "\n    ", "]"
	for item, err := range list {
		switch {
		case vault.Unreadable(err):
			e.unreadable = append(e.unreadable, err)
		case err != nil:
			e.failure = err
		default:
			e.write(before, item)
			before, end = ",\n    ", "\n  ]"
		}
		if e.failure != nil {
			return
		}
	}
	fmt.Fprint(e.w, end)
}

func (e *exporter) finish() error {
	if e.failure != nil {
		return e.failure
	}
	if len(e.unreadable) > 0 {
		fmt.Fprintf(e.w, ",\n  \"unreadable\": %d", len(e.unreadable))
	}
	fmt.Fprint(e.w, "\n}\n")
	if err := e.w.Flush(); err != nil || len(e.unreadable) == 0 {
		return err
	}
	return fmt.Errorf("the export lacks what could not be read: %w", vault.Join(e.unreadable...))
}
