package parked

import (
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// A Question is something other than an approval or a sign-in that a call has put to the
// User. It is the part of the stored record from which the call's event follows.
type Question struct {
	ID        string    `json:"id"`
	Company   string    `json:"company"`
	Origin    string    `json:"origin,omitempty"`
	AskedAt   time.Time `json:"asked_at"`
	ExpiresAt time.Time `json:"expires_at"`
	// AnsweredAt is set by the answer that ends it.
	AnsweredAt time.Time `json:"answered_at,omitzero"`
}

// Questions returns the folder of a User's questions, each of which is named by its ID.
// It is among the channels' records, which are exported, so a question holds no secret.
func Questions(user vault.Path) vault.Path { return user.Kind("channel").Kind("question") }

// IsOpen reports whether q can still be answered.
func (q *Question) IsOpen() bool { return q.AnsweredAt.IsZero() && time.Now().Before(q.ExpiresAt) }

// KeptUntil returns when q's record expires.
func (q *Question) KeptUntil() time.Time { return q.ExpiresAt.Add(endedKept) }
