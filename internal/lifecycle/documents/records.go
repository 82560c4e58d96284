package documents

import (
	"bytes"
	"context"
	"encoding/json"
	"hash/crc32"
	"math/bits"
	"strconv"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/copies"
)

const (
	// classBytes is the room for the records of each size class. A Set's name decides
	// its slot there, and it displaces what the slot held, so nothing has to be counted.
	classBytes = 128 << 20
	// smallest is the size to which the shortest records are padded.
	smallest = 2 << 10
	// lifetime is the same for all, so that an expiry says nothing of the Company.
	lifetime = 7 * 24 * time.Hour
)

// classes are the largest sizes of a record. Every Set has a record in the first
// class, which holds it or names the class that does.
var classes = [...]int{8 << 10, 128 << 10, 2 << 20, 16 << 20}

// A heading is the first line of a record. The answers' bodies follow it.
type heading struct {
	Name    string          `json:"name"`
	Class   int             `json:"class,omitempty"`
	Fetched time.Time       `json:"fetched"`
	Answers []copies.Answer `json:"answers,omitempty"`
	Lengths []int           `json:"lengths,omitempty"`
}

// A place is where one Set belongs.
type place struct {
	folder vault.Path
	name   string // an HMAC, so that no Company can choose whom it displaces
}

func (s *Store) place(ctx context.Context, key copies.Key) (place, error) {
	shared, err := s.Vault.Shared(ctx)
	if err != nil {
		return place{}, err
	}
	folder := shared.Kind("document")
	return place{folder, folder.Named(s.Rules(key.Company)).Named(key.Kind).Named(key.Company).Named(key.URL).Key()}, nil
}

func (p place) slot(class int) vault.Path {
	number := crc32.ChecksumIEEE([]byte(p.name)) % uint32(classBytes/classes[class])
	return p.folder.Kind(strconv.Itoa(class) + "-" + strconv.Itoa(int(number)))
}

// read returns the record in a class, or nil if the slot holds another Set's.
func (p place) read(ctx context.Context, class int) (*heading, error) {
	data, err := vault.GetCopy(ctx, p.slot(class))
	line, bodies, _ := bytes.Cut(data, []byte("\n"))
	var h heading
	if err != nil || json.Unmarshal(line, &h) != nil || h.Name != p.name || len(h.Lengths) != len(h.Answers) {
		return nil, err
	}
	for i, length := range h.Lengths {
		if length < 0 || length > len(bodies) || h.Answers[i].Header == nil {
			return nil, nil
		}
		h.Answers[i].Body, bodies = bodies[:length], bodies[length:]
	}
	return &h, nil
}

func (p place) load(ctx context.Context) (*copies.Set, error) {
	h, err := p.read(ctx, 0)
	if h != nil && h.Class > 0 && h.Class < len(classes) {
		fetched := h.Fetched
		h, err = p.read(ctx, h.Class)
		if h != nil && h.Fetched.Before(fetched) {
			return nil, nil
		}
	}
	if h == nil {
		return nil, err
	}
	return &copies.Set{Fetched: h.Fetched, Answers: h.Answers}, nil
}

// save removes the earlier Set if the new one is nil or fits no class.
func (p place) save(ctx context.Context, set *copies.Set) error {
	if set == nil {
		return p.remove(ctx)
	}
	h := heading{Name: p.name, Fetched: set.Fetched, Answers: set.Answers}
	data, err := h.encode()
	if err != nil {
		return err
	}
	class := 0
	for len(data) > classes[class] {
		class++
		if class == len(classes) {
			return p.remove(ctx)
		}
	}
	expires := time.Now().Add(lifetime)
	if err := vault.PutCopy(ctx, p.slot(class), data, expires); err != nil || class == 0 {
		return err
	}
	h.Class, h.Answers = class, nil
	if data, err = h.encode(); err != nil {
		return err
	}
	return vault.PutCopy(ctx, p.slot(0), data, expires)
}

func (p place) remove(ctx context.Context) error {
	h, err := p.read(ctx, 0)
	if h == nil {
		return err
	}
	if err := vault.Discard(ctx, p.slot(0)); err != nil || h.Class <= 0 || h.Class >= len(classes) {
		return err
	}
	return vault.Discard(ctx, p.slot(h.Class))
}

// encode pads to a power of two, since the length of a public document would tell whose it is.
func (h heading) encode() ([]byte, error) {
	for _, answer := range h.Answers {
		h.Lengths = append(h.Lengths, len(answer.Body))
	}
	line, err := json.Marshal(h)
	if err != nil {
		return nil, err
	}
	length := len(line) + 1 + bodyBytes(h.Answers)
	data := make([]byte, 0, max(smallest, 1<<bits.Len(uint(length-1))))
	data = append(append(data, line...), '\n')
	for _, answer := range h.Answers {
		data = append(data, answer.Body...)
	}
	return data[:cap(data)], nil
}

func bodyBytes(answers []copies.Answer) (total int) {
	for _, answer := range answers {
		total += len(answer.Body)
	}
	return total
}
