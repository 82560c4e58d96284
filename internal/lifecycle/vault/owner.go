package vault

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

const (
	// The owner is in the shared folder, so that every release reseals it.
	ownerRecord = sharedFolder + "/owner"
	// maxInspected bounds the search of a store that does not record its owner.
	maxInspected = 10_000
)

// An Owner is the one agent that may use a store. Another would send its tokens
// under the wrong client ID, and the issuers would end the sign-ins.
type Owner struct {
	// ClientID is recorded at the store's first use. With "", nothing is checked.
	ClientID string
	// NamedIn returns the client ID in the JSON of one of a User's records, or "".
	// It tells whose a store is that an earlier release wrote.
	NamedIn func(kind string, text []byte) string
}

type storedOwner struct {
	ClientID string `json:"client_id"`
}

// checkOwner fails if the store is another agent's, and claims one that is no one's.
func (v *Vault) checkOwner(ctx context.Context) error {
	if v.owner.ClientID == "" {
		return nil
	}
	stored, err := Update(ctx, Path{vault: v, key: ownerRecord}, func(stored *storedOwner) (*storedOwner, time.Time, error) {
		if stored != nil {
			return nil, time.Time{}, ErrUnchanged
		}
		named, err := v.namedOwner(ctx)
		if err == nil && named != v.owner.ClientID {
			err = v.errOtherOwner(named)
		}
		return &storedOwner{named}, time.Time{}, err
	})
	if err == nil && stored.ClientID != v.owner.ClientID {
		return v.errOtherOwner(stored.ClientID)
	}
	return err
}

// namedOwner returns our client ID, unless the Users' records name only others.
func (v *Vault) namedOwner(ctx context.Context) (string, error) {
	var other string
	inspected := 0
	for record, err := range v.store.below(ctx, usersFolder) {
		if err != nil {
			return "", err
		}
		segments := strings.Split(record.Key, "/") // the Users' folder, the User, the kind
		text, err := v.keys.open(record.Key, record.Value)
		if err == nil && len(segments) > 2 {
			named := v.owner.NamedIn(segments[2], text)
			if named == v.owner.ClientID {
				return named, nil
			}
			other = cmp.Or(other, named)
		}
		inspected++
		if inspected == maxInspected {
			break
		}
	}
	return cmp.Or(other, v.owner.ClientID), nil
}

func (v *Vault) errOtherOwner(owner string) error {
	return fmt.Errorf("the store belongs to the agent %s, and Config.ClientID is %s: correct ClientID, or give this agent an empty store of its own. "+
		"Sign-ins cannot move to a new ClientID: keep an Agent with the old one on this store until it has settled its doubts and forgotten its Users",
		plaintext.Line(owner), v.owner.ClientID)
}
