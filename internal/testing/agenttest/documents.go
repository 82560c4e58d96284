package agenttest

import (
	"context"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/store"
)

// IsDocument reports whether a key is that of a Company's stored document. Those
// belong to no User, and are written in the background.
func IsDocument(key string) bool { return strings.HasPrefix(key, "shared/document/") }

// FetchDocuments is an edit that hides the stored documents from an Agent, so that it
// sees at once what its Company has changed. It comes after any edit of the store or its keys.
func FetchDocuments(c *poppy.Config) {
	c.Store, c.InsecureUnsealedStore = withoutDocuments{c.Store}, len(c.SealingKeys) == 0
}

type withoutDocuments struct{ store.Store }

func (s withoutDocuments) Get(ctx context.Context, key string) (store.Record, error) {
	if IsDocument(key) {
		return store.Record{}, nil
	}
	return s.Store.Get(ctx, key)
}

func (s withoutDocuments) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (store.Version, error) {
	if IsDocument(key) {
		return 1, nil
	}
	return s.Store.Swap(ctx, key, old, value, expires)
}
