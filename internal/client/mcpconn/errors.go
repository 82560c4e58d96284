package mcpconn

import (
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// ErrUnsupportedVersion means that a server speaks only an MCP that is too old (§7).
var ErrUnsupportedVersion = problem.UnsupportedVersion.New("unsupported MCP version")

// untrusted is an error whose text may hold the Company's.
type untrusted struct{ error }

func (u untrusted) Error() string { return plaintext.Shorten(plaintext.Line(u.error.Error()), 600) }
func (u untrusted) Unwrap() error { return u.error }
