package wasmill

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"time"
)

const secondsPerDay = 86_400

var littleEndian = binary.LittleEndian

// unfit is a failure that the SDK finds, and that needs no stack. It is returned or panicked with.
type unfit string

func (u unfit) Error() string { return string(u) }

func unfitf(format string, arguments ...any) unfit { return unfit(fmt.Sprintf(format, arguments...)) }

type table struct {
	rows    int
	buffers [][]byte
}

// column is Arrow buffers of one type, being read or being built.
type column struct {
	*dataType
	length                    int
	validity, offsets, values []byte
	// text is the values of a STRING, so that reading one allocates nothing.
	text  string
	parts []*column
}

// open gives the table's next columns, as one STRUCT that has no validity of its own.
func (t *table) open(row *dataType) *column {
	c := &column{dataType: row, length: t.rows}
	if t.rows > 0 {
		t.openParts(c)
	}
	return c
}

func (t *table) openParts(parent *column) {
	next := func() []byte {
		buffer := t.buffers[0]
		t.buffers = t.buffers[1:]
		return buffer
	}
	for _, child := range parent.children {
		c := &column{dataType: child, validity: next()}
		if c.hasOffsets() {
			c.offsets = next()
		}
		if c.kind < arrayType {
			c.values = next()
		}
		if c.kind == stringType {
			c.text = string(c.values)
		}
		t.openParts(c)
		parent.parts = append(parent.parts, c)
	}
}

func (t *dataType) hasOffsets() bool {
	return t.kind == stringType || t.kind == binaryType || t.kind == arrayType || t.kind == mapType
}

func bit(bits []byte, i int) bool { return bits[i>>3]>>(i&7)&1 == 1 }

func word(numbers []byte, i int) int { return int(littleEndian.Uint32(numbers[4*i:])) }

func (c *column) isNull(i int) bool { return len(c.validity) > 0 && !bit(c.validity, i) }

// lacksRequired says whether a row has NULL in a column whose Go form cannot be nil.
func (c *column) lacksRequired(i int) bool {
	return slices.ContainsFunc(c.parts, func(part *column) bool { return !part.nullable && part.isNull(i) })
}

func (c *column) bounds(i int) (start, end int) { return word(c.offsets, i), word(c.offsets, i+1) }

func (c *column) integer(i int) int64 {
	switch kinds[c.kind].width {
	case 1:
		return int64(int8(c.values[i]))
	case 2:
		return int64(int16(littleEndian.Uint16(c.values[2*i:])))
	case 4:
		return int64(int32(word(c.values, i)))
	}
	return int64(littleEndian.Uint64(c.values[8*i:]))
}

// reader makes a function that reads a row as a T.
func reader[T any]() func(rows *column, i int) T {
	var row, zero T
	target := reflect.ValueOf(&row).Elem()
	_, isDynamic := any(row).(Row)
	return func(rows *column, i int) T {
		if isDynamic {
			return rows.dynamic(i).(T)
		}
		row = zero
		rows.readFields(i, target)
		return row
	}
}

func (c *column) readFields(i int, target reflect.Value) {
	for place, part := range c.parts {
		part.read(i, c.part(target, place))
	}
}

// read fills a target that holds its zero value.
func (c *column) read(i int, target reflect.Value) {
	if c.isNull(i) {
		if !c.nullable {
			panic(unfitf("`%s` is NULL; make it a pointer, or filter such rows out", c.path))
		}
		return
	}
	if c.pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	switch c.kind {
	case booleanType:
		target.SetBool(bit(c.values, i))
	case floatType:
		target.SetFloat(float64(math.Float32frombits(uint32(c.integer(i)))))
	case doubleType:
		target.SetFloat(math.Float64frombits(uint64(c.integer(i))))
	case decimalType:
		target.Set(reflect.ValueOf(c.decimal(i)))
	case stringType:
		start, end := c.bounds(i)
		target.SetString(c.text[start:end])
	case binaryType:
		start, end := c.bounds(i)
		target.SetBytes(bytes.Clone(c.values[start:end]))
	case dateType:
		*target.Addr().Interface().(*time.Time) = time.Unix(c.integer(i)*secondsPerDay, 0).UTC()
	case timestampType, timestampNtzType:
		*target.Addr().Interface().(*time.Time) = time.UnixMicro(c.integer(i)).UTC()
	case dayTimeType:
		micros := c.integer(i)
		if micros*1000/1000 != micros {
			panic(unfitf("cannot read `%s`: %d microseconds is too long for a Duration", c.path, micros))
		}
		target.SetInt(micros * 1000)
	case arrayType:
		start, end := c.bounds(i)
		target.Set(reflect.MakeSlice(target.Type(), end-start, end-start))
		for inner := start; inner < end; inner++ {
			c.parts[0].read(inner, target.Index(inner-start))
		}
	case mapType:
		start, end := c.bounds(i)
		target.Set(reflect.MakeMapWithSize(target.Type(), end-start))
		for inner := start; inner < end; inner++ {
			key, value := reflect.New(target.Type().Key()).Elem(), reflect.New(target.Type().Elem()).Elem()
			c.parts[0].read(inner, key)
			c.parts[1].read(inner, value)
			target.SetMapIndex(key, value)
		}
	case structType:
		c.readFields(i, target)
	default:
		target.SetInt(c.integer(i))
	}
}

func (c *column) decimal(i int) *big.Rat {
	whole := big.NewInt(int64(littleEndian.Uint64(c.values[16*i+8:])))
	whole.Lsh(whole, 64).Add(whole, new(big.Int).SetUint64(littleEndian.Uint64(c.values[16*i:])))
	return new(big.Rat).SetFrac(whole, powerOfTen(c.scale))
}

func powerOfTen(exponent int) *big.Int {
	return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(exponent)), nil)
}

// dynamic reads a value whose type the function did not declare. An ARRAY is a []any, a STRUCT and
// a MAP with STRING keys are a Row, and any other MAP is a [][2]any.
func (c *column) dynamic(i int) any {
	if c.isNull(i) {
		return nil
	}
	switch c.kind {
	case stringType:
		start, end := c.bounds(i)
		return c.text[start:end]
	case arrayType:
		return c.parts[0].dynamics(c.bounds(i))
	case mapType:
		keys, values := c.parts[0].dynamics(c.bounds(i)), c.parts[1].dynamics(c.bounds(i))
		row, pairs := Row{}, make([][2]any, len(keys))
		for entry, key := range keys {
			name, _ := key.(string)
			row[name], pairs[entry] = values[entry], [2]any{key, values[entry]}
		}
		if c.parts[0].kind == stringType {
			return row
		}
		return pairs
	case structType:
		row := make(Row, len(c.parts))
		for place, part := range c.parts {
			row[c.names[place]] = part.dynamic(i)
		}
		return row
	}
	value := reflect.New(kinds[c.kind].goType).Elem()
	c.read(i, value)
	return value.Interface()
}

func (c *column) dynamics(start, end int) []any {
	values := make([]any, end-start)
	for i := range values {
		values[i] = c.dynamic(start + i)
	}
	return values
}
