package wasmill

import (
	"reflect"
	"slices"
)

const (
	putOperation = iota
	removeOperation
	clearOperation
)

// What rowOfKey has for a key whose value is not a row of values.
const (
	absent  = -1
	written = -2
)

type writes struct {
	variable   int
	operations []byte
	rows       ownedRows
}

// store is the guest's side of one variable: the call's values, and writes not yet flushed.
type store struct {
	*variable
	number          int
	values          *column
	rowOfKey        []int
	pending, wanted *builder
	operations      []byte
}

func (s *store) begin(given ownedRows, keys int) {
	if s.kind != valueState {
		return
	}
	s.values, s.rowOfKey = given.open(s.value), slices.Repeat([]int{absent}, keys)
	for row := range given.rows {
		s.rowOfKey[word(given.owners, row)] = row
	}
}

func (s *store) write(operation byte, key, value reflect.Value) {
	s.pending.add(current.item, key, value)
	s.operations = append(s.operations, operation)
	if s.kind == valueState {
		s.rowOfKey[current.item] = [...]int{putOperation: written, clearOperation: absent}[operation]
	}
	if s.pending.isFull() {
		s.flush()
	}
}

func (s *store) take() writes {
	taken := writes{s.number, s.operations, s.pending.take()}
	s.operations = s.operations[:0]
	return taken
}

func (s *store) flush() { hostFlush(effects{writes: []writes{s.take()}}) }

// showWrites lets the host's next answer include what this key has written.
func (s *store) showWrites() {
	if s.pending.endsWith(current.item) {
		s.flush()
	}
}

func (s *store) lookup(key reflect.Value) (table, bool) {
	s.showWrites()
	s.wanted.add(0, key)
	return hostLookup(current.item, s.number, s.wanted.take().table)
}

func (s *store) scan(visit func(keys, values *column, i int) bool) {
	s.showWrites()
	item := current.item
	for page, next := hostRead(item, s.number, nil); ; page, next = hostRead(item, s.number, next) {
		keys, values := page.open(s.key), page.open(s.value)
		for i := range page.rows {
			if !visit(keys, values, i) {
				return
			}
		}
		if len(next) == 0 {
			return
		}
	}
}
