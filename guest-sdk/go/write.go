package wasmill

import (
	"cmp"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"
)

const (
	pageBytes = 1 << 20
	// Measuring a builder goes through all its columns, so it is done only every so many rows.
	rowsBetweenChecks = 64
)

type ownedRows struct {
	table
	owners []byte
}

// builder holds rows on their way to the host, each with the item that owns it. A row is one Go
// value, or for a map's entry two.
type builder struct {
	parts  []*column
	owners []byte
}

func newBuilder(rows ...*dataType) *builder {
	return &builder{parts: newColumns(rows)}
}

func newColumns(types []*dataType) []*column {
	columns := make([]*column, len(types))
	for i, t := range types {
		columns[i] = &column{dataType: t, parts: newColumns(t.children)}
		if t.hasOffsets() {
			columns[i].offsets = make([]byte, 4)
		}
	}
	return columns
}

func (b *builder) length() int { return len(b.owners) / 4 }

func (b *builder) endsWith(owner int) bool {
	return b.length() > 0 && word(b.owners, b.length()-1) == owner
}

func (b *builder) isFull() bool {
	return b.length()%rowsBetweenChecks == 0 && size(b.parts) >= pageBytes
}

func size(columns []*column) (total int) {
	for _, c := range columns {
		total += len(c.offsets) + len(c.values) + size(c.parts)
	}
	return total
}

// add takes the zero reflect.Value for NULLs. It panics, having added nothing, if a value is unfit.
func (b *builder) add(owner int, values ...reflect.Value) {
	for i, part := range b.parts {
		if err := part.addFields(values[i]); err != nil {
			b.truncate(b.length())
			panic(err)
		}
	}
	b.owners = littleEndian.AppendUint32(b.owners, uint32(owner))
}

func (b *builder) truncate(length int) {
	b.owners = b.owners[:4*length]
	for _, part := range b.parts {
		part.truncate(length)
	}
}

// take empties the builder. The buffers are its own, and so are good until the next add.
func (b *builder) take() ownedRows {
	rows := ownedRows{table{rows: b.length()}, b.owners}
	for _, part := range b.parts {
		rows.buffers = appendBuffers(rows.buffers, part.parts)
	}
	b.truncate(0)
	return rows
}

func appendBuffers(buffers [][]byte, columns []*column) [][]byte {
	for _, c := range columns {
		buffers = append(buffers, c.validity)
		if c.hasOffsets() {
			buffers = append(buffers, c.offsets)
		}
		if c.kind < arrayType {
			buffers = append(buffers, c.values)
		}
		buffers = appendBuffers(buffers, c.parts)
	}
	return buffers
}

func (c *column) truncate(length int) {
	c.length = length
	c.validity = c.validity[:min(len(c.validity), (length+7)/8)]
	inner, bytes := length, length*kinds[c.kind].width
	if c.hasOffsets() {
		c.offsets = c.offsets[:4*length+4]
		inner, bytes = word(c.offsets, length), word(c.offsets, length)
	} else if c.kind == booleanType {
		bytes = (length + 7) / 8
	}
	c.values = c.values[:min(len(c.values), bytes)]
	for _, part := range c.parts {
		part.truncate(inner)
	}
}

func appendBit(bits []byte, i int, isSet bool) []byte {
	if i>>3 == len(bits) {
		bits = append(bits, 0)
	}
	bits[i>>3] &^= 1 << (i & 7)
	if isSet {
		bits[i>>3] |= 1 << (i & 7)
	}
	return bits
}

func (c *column) addFields(value reflect.Value) error {
	for place, part := range c.parts {
		field := value
		if value.IsValid() {
			field = c.part(value, place)
		}
		if err := part.add(field); err != nil {
			return err
		}
	}
	return nil
}

func (c *column) add(value reflect.Value) (err error) {
	if value.IsValid() && c.nullable && value.IsNil() {
		value = reflect.Value{}
	} else if value.IsValid() && c.pointer {
		value = value.Elem()
	}
	c.validity = appendBit(c.validity, c.length, value.IsValid())
	switch {
	case c.kind == structType:
		err = c.addFields(value)
	case c.kind == booleanType:
		c.values = appendBit(c.values, c.length, value.IsValid() && value.Bool())
	case value.IsValid():
		err = c.addValue(value)
	default:
		c.values = append(c.values, make([]byte, kinds[c.kind].width)...)
	}
	if c.kind == arrayType || c.kind == mapType {
		c.offsets = littleEndian.AppendUint32(c.offsets, uint32(c.parts[0].length))
	} else if c.hasOffsets() {
		c.offsets = littleEndian.AppendUint32(c.offsets, uint32(len(c.values)))
	}
	c.length++
	return err
}

func (c *column) addValue(value reflect.Value) (err error) {
	switch c.kind {
	case floatType:
		c.addInteger(int64(math.Float32bits(float32(value.Float()))))
	case doubleType:
		c.addInteger(int64(math.Float64bits(value.Float())))
	case decimalType:
		return c.addDecimal(value.Interface().(*big.Rat))
	case stringType:
		if !utf8.ValidString(value.String()) {
			return unfitf("`%s` is STRING and cannot hold %.40q, which is not UTF-8", c.path, value.String())
		}
		c.values = append(c.values, value.String()...)
	case binaryType:
		c.values = append(c.values, value.Bytes()...)
	case dateType, timestampType, timestampNtzType:
		return c.addTime(value.Interface().(time.Time))
	case dayTimeType:
		c.addInteger(time.Duration(value.Int()).Microseconds())
	case arrayType:
		for i := 0; i < value.Len() && err == nil; i++ {
			err = c.parts[0].add(value.Index(i))
		}
	case mapType:
		// Go shuffles a map's entries, and a batch that is run again must give the same rows.
		for _, key := range slices.SortedFunc(value.Seq(), compareKeys) {
			if err = cmp.Or(c.parts[0].add(key), c.parts[1].add(value.MapIndex(key))); err != nil {
				break
			}
		}
	default:
		c.addInteger(value.Int())
	}
	return err
}

func compareKeys(a, b reflect.Value) int {
	switch {
	case a.Kind() == reflect.String:
		return cmp.Compare(a.String(), b.String())
	case a.CanInt():
		return cmp.Compare(a.Int(), b.Int())
	}
	return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
}

func (c *column) addInteger(number int64) {
	end := len(c.values) + kinds[c.kind].width
	c.values = littleEndian.AppendUint64(c.values, uint64(number))[:end]
}

// addTime takes a DATE and a TIMESTAMP_NTZ from the clock in the time's own zone.
func (c *column) addTime(instant time.Time) error {
	if _, offset := instant.Zone(); c.kind != timestampType {
		instant = instant.Add(time.Duration(offset) * time.Second)
	}
	if !time.UnixMicro(instant.UnixMicro()).Equal(instant.Truncate(time.Microsecond)) {
		return unfitf("`%s` is %s and cannot hold %v", c.path, c.ddl(), instant)
	}
	if c.kind == dateType {
		c.addInteger(instant.Truncate(secondsPerDay*time.Second).Unix() / secondsPerDay)
	} else {
		c.addInteger(instant.UnixMicro())
	}
	return nil
}

// addDecimal rounds half away from zero.
func (c *column) addDecimal(number *big.Rat) error {
	scaled := new(big.Rat).Mul(number, new(big.Rat).SetInt(powerOfTen(c.scale)))
	whole, _ := new(big.Int).SetString(scaled.FloatString(0), 10)
	if whole.CmpAbs(powerOfTen(c.precision)) >= 0 {
		return unfitf("`%s` is %s and cannot hold %.60s", c.path, c.ddl(), number.FloatString(c.scale))
	}
	low := new(big.Int).And(whole, new(big.Int).SetUint64(math.MaxUint64))
	c.values = littleEndian.AppendUint64(c.values, low.Uint64())
	c.values = littleEndian.AppendUint64(c.values, uint64(whole.Rsh(whole, 64).Int64()))
	return nil
}
