package wasmill

import (
	"errors"
	"fmt"
	"iter"
	"reflect"
	"runtime"
	"strings"
)

// The order is that of phase in the WIT.
const (
	initialPhase = iota
	inputPhase
	timersPhase
)

type failure struct {
	message   string
	retryable bool
}

type itemFailure struct {
	item int
	failure
}

type effects struct {
	output ownedRows
	writes []writes
}

type groups struct {
	phase      uint32
	keys, rows table
	offsets    []byte
	more       bool
	values     []ownedRows
}

// call is what the items of one call from the host emit, write and fail with.
type call struct {
	function      *Function
	key           *dataType
	output        *builder
	stores        []*store
	item, handled int
	failures      []itemFailure
}

// current is reused from call to call, since an instance serves one function on one thread.
var current call

func (c *call) start(input, key string) {
	f := c.function
	if f.input == nil {
		f.input = parseColumns(input)
	}
	c.key, c.output = parseColumns(key), newBuilder(f.output)
	if f.kind == statefulKind {
		for number, variable := range append(f.state, &timers) {
			c.stores = append(c.stores, variable.bind(number))
		}
	}
}

func (c *call) transform(rows table) error {
	return c.function.transform(rows.open(c.function.input))
}

func (c *call) process(g groups) error {
	for number, values := range g.values {
		c.stores[number].begin(values, g.keys.rows)
	}
	row := [...]*dataType{c.function.initial, c.function.input, timers.key}[g.phase]
	keys, rows := g.keys.open(c.key), g.rows.open(row)
	c.each(keys.length, func(i int) error {
		key := make(Key, len(keys.parts))
		for place, part := range keys.parts {
			key[place] = part.dynamic(i)
		}
		return c.function.phases[g.phase](key, span{rows, word(g.offsets, i), word(g.offsets, i+1), g.more})
	})
	return nil
}

// each works through the items, as far as the first that is worth trying again.
func (c *call) each(count int, work func(item int) error) {
	c.handled, c.failures = 0, nil
	for c.handled < count {
		c.item = c.handled
		c.handled++
		if failed := attempt(func() error { return work(c.item) }); failed != nil {
			c.failures = append(c.failures, itemFailure{c.item, *failed})
			if failed.retryable {
				return
			}
		}
	}
}

func (c *call) emit(row reflect.Value) {
	c.output.add(c.item, row)
	if c.output.isFull() {
		hostFlush(effects{output: c.output.take()})
	}
}

func (c *call) takeEffects() effects {
	taken := effects{output: c.output.take()}
	for _, s := range c.stores {
		if s.pending.length() > 0 {
			taken.writes = append(taken.writes, s.take())
		}
	}
	return taken
}

// holder makes a function that gives a T's reflect.Value without allocating.
func holder[T any]() func(T) reflect.Value {
	var held T
	value := reflect.ValueOf(&held).Elem()
	return func(next T) reflect.Value {
		held = next
		return value
	}
}

func emitter[T any]() func(T) {
	hold := holder[T]()
	return func(row T) { current.emit(hold(row)) }
}

func eachRow(work func(rows *column, i int) error) func(*column) error {
	return func(rows *column) error {
		current.each(rows.length, func(i int) error { return work(rows, i) })
		return nil
	}
}

// span is the rows of one key that have not yet been read.
type span struct {
	rows      *column
	next, end int
	more      bool
}

func rowsOf[T any](s *span, read func(*column, int) T) iter.Seq[T] {
	return func(yield func(T) bool) {
		for s.next < s.end || s.more {
			if s.next == s.end {
				var page table
				page, s.more = hostNextRows()
				s.rows, s.next, s.end = page.open(s.rows.dataType), 0, page.rows
			} else if s.next++; !yield(read(s.rows, s.next-1)) {
				return
			}
		}
	}
}

func eachOfKey[T any](fn func(Key, T) error) func(Key, span) error {
	read := reader[T]()
	return func(key Key, rows span) error {
		for row := range rowsOf(&rows, read) {
			if err := fn(key, row); err != nil {
				return err
			}
		}
		return nil
	}
}

// attempt runs the user's code, and is nil if it neither fails nor panics.
func attempt(work func() error) (failed *failure) {
	defer func() {
		switch thrown := recover().(type) {
		case nil:
		case unfit:
			failed = &failure{message: string(thrown) + stack()}
		default:
			err, _ := thrown.(error)
			failed = &failure{fmt.Sprintf("panic: %v%s", thrown, stack()), errors.As(err, &retryable{})}
		}
	}()
	if err := work(); err != nil {
		return &failure{fmt.Sprintf("%+v", err), errors.As(err, &retryable{})}
	}
	return nil
}

// stack has the frames that are neither Go's nor the SDK's.
func stack() (text string) {
	counters := make([]uintptr, 40)
	frames := runtime.CallersFrames(counters[:runtime.Callers(0, counters)])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "wasmill") {
			text += fmt.Sprintf("\n    at %s (%s:%d)", frame.Function, frame.File, frame.Line)
		}
	}
	return text
}
