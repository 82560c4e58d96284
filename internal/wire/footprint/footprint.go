// Package footprint estimates the memory that a value keeps alive. A Company chooses
// the shape of its documents, so their length says little about that.
package footprint

import (
	"math/bits"
	"reflect"
	"time"
)

// sharedFrom is the length from which a string is counted only once.
const sharedFrom = 64

// zoneType is never followed. The whole process shares a time's zone, and the local one
// is filled in at its first use, by any goroutine.
var zoneType = reflect.TypeFor[*time.Location]()

// Of returns the bytes that can be reached from values, which nothing may be changing.
// It does not see into functions, nor what lies before a substring or a subslice.
// So a text that strings share is given first, as a []byte.
func Of(values ...any) int64 {
	m := meter{seen: map[uintptr]uintptr{}}
	for _, value := range values {
		if text, ok := value.([]byte); ok {
			m.textStart = reflect.ValueOf(text).Pointer()
			m.textEnd = m.textStart + uintptr(len(text))
		}
		m.add(reflect.ValueOf(value))
	}
	for len(m.pending) > 0 {
		next := m.pending[len(m.pending)-1]
		m.pending = m.pending[:len(m.pending)-1]
		m.add(next)
	}
	return int64(m.bytes)
}

type meter struct {
	textStart, textEnd uintptr

	bytes   uintptr
	seen    map[uintptr]uintptr // the size of each block, by its last address, which its subslices share
	pending []reflect.Value     // what pointers lead to, since a chain of them can be long
}

// claim counts a block, and reports whether any of it is new.
func (m *meter) claim(start, size uintptr) bool {
	last := start + size - 1
	counted := m.seen[last]
	if size <= counted {
		return false
	}
	m.seen[last] = size
	m.bytes += allocated(size - counted)
	return true
}

// allocated allows for the allocator's size classes.
func allocated(size uintptr) uintptr { return (size + min(size/16, 4096) + 7) &^ 7 }

func (m *meter) add(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		switch start, size := v.Pointer(), uintptr(v.Len()); {
		case m.textStart <= start && start < m.textEnd:
		case size < sharedFrom:
			m.bytes += allocated(size)
		default:
			m.claim(start, size)
		}
	case reflect.Pointer:
		if !v.IsNil() && v.Type() != zoneType && m.claim(v.Pointer(), v.Type().Elem().Size()) {
			m.pending = append(m.pending, v.Elem())
		}
	case reflect.Interface:
		if held := v.Elem(); held.IsValid() {
			if held.Kind() != reflect.Pointer {
				m.bytes += allocated(held.Type().Size())
			}
			m.add(held)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			m.add(v.Field(i))
		}
	case reflect.Slice:
		if v.Cap() > 0 && m.claim(v.Pointer(), uintptr(v.Cap())*v.Type().Elem().Size()) {
			m.addItems(v)
		}
	case reflect.Array:
		m.addItems(v)
	case reflect.Map:
		m.addMap(v)
	default:
	}
}

func (m *meter) addItems(v reflect.Value) {
	if v.Type().Elem().Kind() <= reflect.Complex128 {
		return // Numbers lead nowhere.
	}
	for i := range v.Len() {
		m.add(v.Index(i))
	}
}

// addMap counts a table of eight slots or more, which doubles when seven in eight are full.
func (m *meter) addMap(v reflect.Value) {
	const headerBytes = 48
	if v.IsNil() || !m.claim(v.Pointer(), headerBytes) || v.Len() == 0 {
		return
	}
	slots := uintptr(8)
	if v.Len() > 8 {
		slots = 1 << bits.Len(uint(v.Len()*8/7))
	}
	m.bytes += allocated(slots * (1 + v.Type().Key().Size() + v.Type().Elem().Size()))
	for members := v.MapRange(); members.Next(); {
		m.add(members.Key())
		m.add(members.Value())
	}
}
