package wasmill

import (
	"fmt"
	"math/big"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"
)

type typeKind int

const (
	booleanType typeKind = iota
	tinyintType
	smallintType
	intType
	bigintType
	floatType
	doubleType
	decimalType
	stringType
	binaryType
	timestampType
	timestampNtzType
	dateType
	dayTimeType
	yearMonthType
	arrayType
	mapType
	structType
)

// kinds has each SQL type's name, its width in bytes, and the Go type that it is read as.
// The first for a Go type is that type's default.
var kinds = [...]struct {
	name   string
	width  int
	goType reflect.Type
}{
	booleanType:      {"BOOLEAN", 0, reflect.TypeFor[bool]()},
	tinyintType:      {"TINYINT", 1, reflect.TypeFor[int8]()},
	smallintType:     {"SMALLINT", 2, reflect.TypeFor[int16]()},
	intType:          {"INT", 4, reflect.TypeFor[int32]()},
	bigintType:       {"BIGINT", 8, reflect.TypeFor[int64]()},
	floatType:        {"FLOAT", 4, reflect.TypeFor[float32]()},
	doubleType:       {"DOUBLE", 8, reflect.TypeFor[float64]()},
	decimalType:      {"DECIMAL", 16, reflect.TypeFor[*big.Rat]()},
	stringType:       {"STRING", 0, reflect.TypeFor[string]()},
	binaryType:       {"BINARY", 0, reflect.TypeFor[[]byte]()},
	timestampType:    {"TIMESTAMP", 8, reflect.TypeFor[time.Time]()},
	timestampNtzType: {"TIMESTAMP_NTZ", 8, reflect.TypeFor[time.Time]()},
	dateType:         {"DATE", 4, reflect.TypeFor[time.Time]()},
	dayTimeType:      {"INTERVAL DAY TO SECOND", 8, reflect.TypeFor[time.Duration]()},
	yearMonthType:    {"INTERVAL YEAR TO MONTH", 4, reflect.TypeFor[int32]()},
	arrayType:        {name: "ARRAY"},
	mapType:          {name: "MAP"},
	structType:       {name: "STRUCT"},
}

// dataType is a SQL type and its Go form. A row is a STRUCT.
type dataType struct {
	kind typeKind
	// path names the column in messages.
	path string
	// nullable says that the Go form can be nil, and pointer that it must be followed to the value.
	nullable, pointer bool
	precision, scale  int
	children          []*dataType
	names             []string
	// fields has each child's place in the Go struct. Without it, the one child is the whole value.
	fields []int
}

var noColumns = &dataType{kind: structType}

func (t *dataType) ddl() string {
	name := kinds[t.kind].name
	switch t.kind {
	case decimalType:
		return fmt.Sprintf("%s(%d,%d)", name, t.precision, t.scale)
	case arrayType:
		return name + "<" + t.children[0].ddl() + ">"
	case mapType:
		return name + "<" + t.children[0].ddl() + "," + t.children[1].ddl() + ">"
	case structType:
		return name + "<" + t.columns() + ">"
	}
	return name
}

// columns is a row's DDL, which is empty for no row at all.
func (t *dataType) columns() string {
	if t == nil {
		return ""
	}
	parts := make([]string, len(t.children))
	for i, child := range t.children {
		parts[i] = "`" + strings.ReplaceAll(t.names[i], "`", "``") + "` " + child.ddl()
	}
	return strings.Join(parts, ", ")
}

// part is where a struct's child is within its Go value.
func (t *dataType) part(value reflect.Value, child int) reflect.Value {
	if t.fields == nil {
		return value
	}
	return value.Field(t.fields[child])
}

func alone(name string, column *dataType) *dataType {
	return &dataType{kind: structType, children: []*dataType{column}, names: []string{name}}
}

func isRecord(goType reflect.Type) bool {
	return goType.Kind() == reflect.Struct && goType != kinds[timestampType].goType
}

func record[T any]() *dataType {
	goType := reflect.TypeFor[T]()
	if !isRecord(goType) {
		panic(fmt.Sprintf("a row must be a struct, and %v is not", goType))
	}
	return typeOf(goType, "", "", nil)
}

// recordOrColumn is the row for a struct, or else a row of one column that stands for its value.
func recordOrColumn[T any](name string) *dataType {
	if isRecord(reflect.TypeFor[T]()) {
		return record[T]()
	}
	return alone(name, typeOf(reflect.TypeFor[T](), name, "", nil))
}

// typeOf panics on a type that SQL lacks. The sql tag applies to the leaves of a slice or a map's values.
func typeOf(goType reflect.Type, path, sql string, within []reflect.Type) *dataType {
	if slices.Contains(within, goType) {
		panic(fmt.Sprintf("%v contains itself, which no SQL type can; flatten it", goType))
	}
	within = append(within, goType)
	if leaf := leafOf(goType, path, sql); leaf != nil {
		return leaf
	}
	switch goType.Kind() {
	case reflect.Pointer:
		if t := typeOf(goType.Elem(), path, sql, within); !t.nullable {
			t.nullable, t.pointer = true, true
			return t
		}
	case reflect.Slice:
		element := typeOf(goType.Elem(), path+"[]", sql, within)
		return &dataType{kind: arrayType, path: path, nullable: true, children: []*dataType{element}}
	case reflect.Map:
		key, value := typeOf(goType.Key(), path+"[]", "", within), typeOf(goType.Elem(), path+"[]", sql, within)
		// A pointer for a key could be nil, or equal to another but for its address.
		if !key.nullable {
			return &dataType{kind: mapType, path: path, nullable: true, children: []*dataType{key, value}}
		}
	case reflect.Struct:
		t := &dataType{kind: structType, path: path, fields: []int{}}
		for field, name := range namedFields(goType) {
			child := typeOf(field.Type, strings.TrimPrefix(path+"."+name, "."), field.Tag.Get("sql"), within)
			t.children, t.names = append(t.children, child), append(t.names, name)
			t.fields = append(t.fields, field.Index[0])
		}
		if len(t.fields) > 0 || goType.NumField() == 0 {
			return t
		}
	}
	panic(fmt.Sprintf("`%s` is a %v, which has no SQL type; use bool, a signed integer, a float, string, "+
		"[]byte, time.Time, time.Duration, *big.Rat, a slice, a map, or a struct with exported fields", path, goType))
}

func leafOf(goType reflect.Type, path, sql string) *dataType {
	plain := goType
	if goType.Kind() == reflect.Int {
		plain = kinds[bigintType].goType
	}
	// A named type, such as `type Cents int64`, counts as the type below it.
	isNamed := plain.Kind() <= reflect.Float64 || plain.Kind() == reflect.String
	var choices []string
	for _, kind := range kinds[:arrayType] {
		if kind.goType == plain {
			choices = append(choices, kind.name)
		}
	}
	for _, kind := range kinds[:arrayType] {
		if len(choices) == 0 && isNamed && kind.goType.Kind() == plain.Kind() {
			choices = append(choices, kind.name)
		}
	}
	if len(choices) == 0 {
		return nil
	}
	if sql == "" {
		sql = choices[0]
	}
	t := (&parser{strings.ToUpper(sql)}).dataType(path)
	if t == nil || !slices.Contains(choices, kinds[t.kind].name) {
		panic(fmt.Sprintf("`%s` cannot have the type %s; choose from %s", path, sql, strings.Join(choices, ", ")))
	}
	t.nullable = t.kind == decimalType || t.kind == binaryType
	return t
}

// namedFields gives a struct's exported fields, but for those tagged `wasmill:"-"`, with their names.
func namedFields(goType reflect.Type) func(func(reflect.StructField, string) bool) {
	return func(yield func(reflect.StructField, string) bool) {
		for i := range goType.NumField() {
			field := goType.Field(i)
			name, _, _ := strings.Cut(field.Tag.Get("wasmill"), ",")
			if name == "" {
				name = snakeCase(field.Name)
			}
			if field.IsExported() && name != "-" && !yield(field, name) {
				return
			}
		}
	}
}

// snakeCase makes user_id of UserID, and http_status of HTTPStatus.
func snakeCase(name string) string {
	var snake []rune
	letters := []rune(name)
	for i, letter := range letters {
		startsWord := i+1 < len(letters) && unicode.IsLower(letters[i+1])
		if i > 0 && unicode.IsUpper(letter) && (!unicode.IsUpper(letters[i-1]) || startsWord) {
			snake = append(snake, '_')
		}
		snake = append(snake, unicode.ToLower(letter))
	}
	return string(snake)
}
