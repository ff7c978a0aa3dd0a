// Package wasmill declares functions for wasmill, over ordinary Go structs. Declare them in init:
//
//	func init() {
//		wasmill.Scalar("shout", func(text string) (string, error) { return text + "!", nil })
//	}
//
//	func main() {}
//
// A struct's exported fields are its columns, named in snake case or by the tag `wasmill:"name"`.
// The tag `sql:"DATE"` chooses among the SQL types that a Go type can stand for. A nil pointer,
// slice or map is NULL. An error or a panic fails the row, or the key, that caused it.
package wasmill

import (
	"iter"
	"reflect"
	"time"
)

// The order is that of function-kind in the WIT.
const (
	scalarKind = iota
	mapKind
	flatMapKind
	foreachKind
	foreachBatchKind
	statefulKind
)

// Row is the input of a sink that takes every column.
type Row map[string]any

// Key holds the values of the query's key columns, in its order.
type Key []any

// Function is a declared function. Its methods add to the declaration.
type Function struct {
	name, doc string
	kind      uint32
	// The input is nil for a sink that takes every column, until the host says which those are.
	input, output, initial *dataType
	params                 reflect.Value
	state                  []Variable
	open                   func() (bool, error)
	close                  func(error) error
	transform              func(rows *column) error
	phases                 [3]func(Key, span) error
}

var functions []*Function

func declare(name string, kind uint32, input, output *dataType) *Function {
	f := &Function{name: name, kind: kind, input: input, output: output}
	functions = append(functions, f)
	return f
}

// Doc describes the function to people.
func (f *Function) Doc(text string) *Function {
	f.doc = text
	return f
}

// Params has the query's params read into the struct that target points to. What a field holds
// beforehand is its default, and the tag `wasmill:",required"` makes a param required.
func (f *Function) Params(target any) *Function {
	value := reflect.ValueOf(target)
	if value.Kind() != reflect.Pointer || value.Elem().Kind() != reflect.Struct {
		panic("the params of " + f.name + " must be a pointer to a struct")
	}
	f.params = value.Elem()
	return f
}

// Open gives a sink a step before a partition's rows in each batch. False skips those rows.
func (f *Function) Open(open func() (bool, error)) *Function {
	f.open = open
	return f
}

// Close gives a sink a step after those rows, which is told the error if the batch failed.
func (f *Function) Close(close func(failure error) error) *Function {
	f.close = close
	return f
}

// Scalar declares a function for SQL. In is its one argument, or a struct with a field for each.
// Where an argument that cannot be nil is NULL, so is the result. The result's SQL type can be
// chosen as by the sql tag.
func Scalar[In, Out any](name string, fn func(In) (Out, error), sql ...string) *Function {
	result := typeOf(reflect.TypeFor[Out](), "result", append(sql, "")[0], nil)
	f := declare(name, scalarKind, recordOrColumn[In]("argument"), alone("result", result))
	read, emit := reader[In](), emitter[Out]()
	f.transform = eachRow(func(rows *column, i int) error {
		if rows.lacksRequired(i) {
			current.emit(reflect.Value{})
			return nil
		}
		out, err := fn(read(rows, i))
		if err == nil {
			emit(out)
		}
		return err
	})
	return f
}

// Map declares a function that gives one row for each row.
func Map[In, Out any](name string, fn func(In) (Out, error)) *Function {
	f := FlatMap(name, func(row In, emit func(Out)) error {
		out, err := fn(row)
		if err == nil {
			emit(out)
		}
		return err
	})
	f.kind = mapKind
	return f
}

// FlatMap declares a function that emits any number of rows for each row.
func FlatMap[In, Out any](name string, fn func(row In, emit func(Out)) error) *Function {
	f := declare(name, flatMapKind, record[In](), record[Out]())
	read, emit := reader[In](), emitter[Out]()
	f.transform = eachRow(func(rows *column, i int) error { return fn(read(rows, i), emit) })
	return f
}

// Foreach declares a sink that is given a row at a time. In is a struct, or Row.
func Foreach[In any](name string, fn func(In) error) *Function {
	f := declare(name, foreachKind, sinkInput[In](), noColumns)
	read := reader[In]()
	f.transform = eachRow(func(rows *column, i int) error { return fn(read(rows, i)) })
	return f
}

// ForeachBatch declares a sink that is given many rows at once. A batch may arrive in several
// such slices. In is a struct, or Row.
func ForeachBatch[In any](name string, fn func([]In) error) *Function {
	f := declare(name, foreachBatchKind, sinkInput[In](), noColumns)
	read := reader[In]()
	f.transform = func(rows *column) error {
		readable := make([]In, 0, rows.length)
		current.each(rows.length, func(i int) error {
			readable = append(readable, read(rows, i))
			return nil
		})
		if len(readable) == 0 {
			return nil
		}
		return fn(readable)
	}
	return f
}

// Handlers make up a stateful function. Only OnRows is required.
type Handlers[In, Out any] struct {
	// State lists the variables that the handlers use.
	State []Variable
	// OnRows is called once for each key that has rows in a batch. They can be ranged over once.
	OnRows  func(key Key, rows iter.Seq[In], emit func(Out)) error
	OnTimer func(key Key, expiry time.Time, emit func(Out)) error
	// OnInitial is made by Initial.
	OnInitial InitialHandler
}

// InitialHandler takes the rows of the step's initialState table.
type InitialHandler struct {
	row    *dataType
	handle func(Key, span) error
}

// Initial makes a handler that is called for each row of the step's initialState table.
func Initial[T any](fn func(key Key, row T) error) InitialHandler {
	return InitialHandler{record[T](), eachOfKey(fn)}
}

// Stateful declares a function for transformWithState.
func Stateful[In, Out any](name string, handlers Handlers[In, Out]) *Function {
	f := declare(name, statefulKind, record[In](), record[Out]())
	f.state, f.initial = handlers.State, handlers.OnInitial.row
	read, emit := reader[In](), emitter[Out]()
	f.phases[initialPhase] = handlers.OnInitial.handle
	f.phases[inputPhase] = func(key Key, rows span) error {
		return handlers.OnRows(key, rowsOf(&rows, read), emit)
	}
	f.phases[timersPhase] = eachOfKey(func(key Key, expiry int64) error {
		if handlers.OnTimer == nil {
			return unfit("a timer fired, but the function has no OnTimer")
		}
		return handlers.OnTimer(key, fromMillis(expiry), emit)
	})
	return f
}

func sinkInput[In any]() *dataType {
	if reflect.TypeFor[In]() == reflect.TypeFor[Row]() {
		return nil
	}
	return record[In]()
}
