package wasmill

import (
	"iter"
	"reflect"
	"time"
)

// The order is that of state-kind in the WIT.
const (
	valueState = iota
	listState
	mapState
)

// Variable is a Value, a List or a KeyMap. Each acts on the key whose handler is running. What it
// holds is a struct, or another type that is kept in a column named value (a map's key: key).
type Variable interface {
	declaration() *variable
	bind(number int) *store
}

type variable struct {
	name       string
	kind       uint32
	key, value *dataType
	ttl        func() time.Duration
	bound      *store
}

// Option changes a variable.
type Option func(*variable)

// TTL is how long a value, an element or an entry lives after its last write.
func TTL(ttl time.Duration) Option { return TTLFrom(func() time.Duration { return ttl }) }

// TTLFrom is a TTL that is worked out once the params have been read. Zero means for ever.
func TTLFrom(ttl func() time.Duration) Option { return func(v *variable) { v.ttl = ttl } }

func newVariable(name string, kind uint32, key, value *dataType, options []Option) variable {
	v := variable{name: name, kind: kind, key: key, value: value}
	for _, option := range append([]Option{TTL(0)}, options...) {
		option(&v)
	}
	return v
}

func (v *variable) declaration() *variable { return v }

func (v *variable) bind(number int) *store {
	v.bound = &store{variable: v, number: number, pending: newBuilder(v.key, v.value), wanted: newBuilder(v.key)}
	return v.bound
}

func (v *variable) store() *store {
	if v.bound == nil {
		panic(unfitf("`%s` works only in a stateful function, and a variable must be in its State", v.name))
	}
	return v.bound
}

// Clear removes all that this key holds here.
func (v *variable) Clear() { v.store().write(clearOperation, reflect.Value{}, reflect.Value{}) }

// Value is one value for each key.
type Value[T any] struct {
	variable
	read func(*column, int) T
	hold func(T) reflect.Value
	last T
}

// NewValue declares value state. State is kept across upgrades by its name.
func NewValue[T any](name string, options ...Option) *Value[T] {
	v := newVariable(name, valueState, noColumns, recordOrColumn[T]("value"), options)
	return &Value[T]{variable: v, read: reader[T](), hold: holder[T]()}
}

// Get returns the value, or the zero value and false.
func (v *Value[T]) Get() (value T, exists bool) {
	switch row := v.store().rowOfKey[current.item]; row {
	case absent:
		return value, false
	case written:
		return v.last, true
	default:
		return v.read(v.bound.values, row), true
	}
}

// Set stores the value and restarts its TTL.
func (v *Value[T]) Set(value T) {
	v.store().write(putOperation, reflect.Value{}, v.hold(value))
	v.last = value
}

// List is a list for each key. It is read in pages, and appending does not read it.
type List[T any] struct {
	variable
	read func(*column, int) T
	hold func(T) reflect.Value
}

// NewList declares list state.
func NewList[T any](name string, options ...Option) *List[T] {
	v := newVariable(name, listState, noColumns, recordOrColumn[T]("value"), options)
	return &List[T]{v, reader[T](), holder[T]()}
}

// All gives the elements, oldest first.
func (l *List[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		l.store().scan(func(_, values *column, i int) bool { return yield(l.read(values, i)) })
	}
}

// Append adds elements at the end.
func (l *List[T]) Append(elements ...T) {
	for _, element := range elements {
		l.store().write(putOperation, reflect.Value{}, l.hold(element))
	}
}

// Replace makes these the only elements.
func (l *List[T]) Replace(elements []T) {
	l.Clear()
	l.Append(elements...)
}

// KeyMap is a map for each key, read by entry or in pages.
type KeyMap[K, V any] struct {
	variable
	readKey   func(*column, int) K
	readValue func(*column, int) V
	holdKey   func(K) reflect.Value
	holdValue func(V) reflect.Value
}

// NewMap declares map state.
func NewMap[K, V any](name string, options ...Option) *KeyMap[K, V] {
	v := newVariable(name, mapState, recordOrColumn[K]("key"), recordOrColumn[V]("value"), options)
	return &KeyMap[K, V]{v, reader[K](), reader[V](), holder[K](), holder[V]()}
}

// Get returns the entry's value, or the zero value and false.
func (m *KeyMap[K, V]) Get(key K) (value V, exists bool) {
	found, exists := m.store().lookup(m.holdKey(key))
	if exists {
		value = m.readValue(found.open(m.value), 0)
	}
	return value, exists
}

// Set stores an entry and restarts its TTL.
func (m *KeyMap[K, V]) Set(key K, value V) {
	m.store().write(putOperation, m.holdKey(key), m.holdValue(value))
}

// Delete removes the entry if there is one.
func (m *KeyMap[K, V]) Delete(key K) {
	m.store().write(removeOperation, m.holdKey(key), reflect.Value{})
}

// All gives the entries in no particular order.
func (m *KeyMap[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		m.store().scan(func(keys, values *column, i int) bool {
			return yield(m.readKey(keys, i), m.readValue(values, i))
		})
	}
}

// To the host, a key's timers are a map from their expiry to nothing.
var timers = *NewMap[int64, struct{}]("timers")

// RegisterTimer sets a timer for the key, to the millisecond, on the clock that timeMode names.
func RegisterTimer(expiry time.Time) { timers.Set(expiry.UnixMilli(), struct{}{}) }

// DeleteTimer removes one of the key's timers.
func DeleteTimer(expiry time.Time) { timers.Delete(expiry.UnixMilli()) }

// ClearTimers removes all of the key's timers.
func ClearTimers() { timers.Clear() }

// Timers gives the key's timers, earliest first.
func Timers() iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		timers.All()(func(expiry int64, _ struct{}) bool { return yield(fromMillis(expiry)) })
	}
}
