package ucp

import (
	"encoding/json"
	"reflect"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// Extra holds the members of a JSON object that its type has no field for. They
// are encoded beside the fields, so an update sends them back as they came.
type Extra map[string]json.RawMessage

// decodeOpen replaces *known with data's members, and puts the rest in *extra,
// which is a field of *known.
func decodeOpen[T any](data []byte, known *T, extra *Extra) error {
	*known = *new(T)
	if err := strictjson.Unmarshal(data, known); err != nil {
		return err
	}
	var rest Extra
	if err := json.Unmarshal(data, &rest); err != nil {
		return err
	}
	for field := range reflect.TypeFor[T]().Fields() {
		member, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		delete(rest, member)
	}
	if len(rest) > 0 {
		*extra = rest
	}
	return nil
}

// encodeOpen encodes known with extra's members. A field wins over a member of its name.
func encodeOpen(known any, extra Extra) ([]byte, error) {
	data, err := json.Marshal(known)
	if err != nil || len(extra) == 0 {
		return data, err
	}
	return overlay(extra, data)
}

// overlay returns base as a JSON object, with the members of data in place of its own.
func overlay(base any, data []byte) ([]byte, error) {
	first, err := json.Marshal(base)
	if err != nil {
		return nil, err
	}
	if err := strictjson.Check(data); err != nil {
		return nil, err
	}
	var members Extra
	if err := json.Unmarshal(first, &members); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &members); err != nil {
		return nil, err
	}
	return json.Marshal(members)
}
