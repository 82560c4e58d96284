package vault

import (
	"context"
	"time"

	"github.com/poppygo/poppy-go/poppy/store"
)

// An Attachment is embedded in a record, and holds bytes that are too many to encode. They
// are stored as they are, after the record's JSON. Data is shared, and must not be changed.
type Attachment struct {
	Size int    `json:"attached,omitempty"`
	Data []byte `json:"-"`
}

// Attach returns the Attachment of data.
func Attach(data []byte) Attachment { return Attachment{len(data), data} }

func (a *Attachment) attachment() *Attachment { return a }

// attachmentOf returns that of the record that v points to, which may be empty.
func attachmentOf(v any) *Attachment {
	if record, ok := v.(interface{ attachment() *Attachment }); ok {
		return record.attachment()
	}
	return &Attachment{}
}

// SetExpiry changes when the record at p expires, without opening it. It reports
// whether there is one.
func SetExpiry(ctx context.Context, p Path, expires time.Time) (found bool, err error) {
	err = p.change(ctx, func(record store.Record) (bool, error) {
		found = record.Version != 0
		if !found {
			return false, nil
		}
		return true, p.swap(ctx, record.Version, record.Value, expires)
	})
	return found, err
}
