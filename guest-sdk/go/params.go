package wasmill

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
)

type param struct {
	name, typeName string
	required       bool
	target         reflect.Value
}

func (f *Function) listParams() (params []param) {
	if !f.params.IsValid() {
		return nil
	}
	for field, name := range namedFields(f.params.Type()) {
		required := strings.HasSuffix(field.Tag.Get("wasmill"), ",required")
		params = append(params, param{name, paramType(field.Type), required, f.params.FieldByIndex(field.Index)})
	}
	return params
}

func paramType(goType reflect.Type) string {
	switch value := reflect.Zero(goType); {
	case value.Kind() == reflect.Pointer:
		return paramType(goType.Elem())
	case value.Kind() == reflect.String:
		return "string"
	case value.Kind() == reflect.Bool:
		return "boolean"
	case value.CanInt() || value.CanUint():
		return "integer"
	case value.CanFloat():
		return "number"
	}
	return "json"
}

func (f *Function) readParams(text string) error {
	var given map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &given); err != nil {
		return err
	}
	for _, p := range f.listParams() {
		if value, isGiven := given[p.name]; isGiven {
			if err := json.Unmarshal(value, p.target.Addr().Interface()); err != nil {
				return fmt.Errorf("param `%s`: %w", p.name, err)
			}
		}
	}
	for _, v := range f.state {
		if declared := v.declaration(); declared.ttl() != 0 && declared.ttl().Milliseconds() < 1 {
			return fmt.Errorf("the TTL of `%s` is %v; give at least a millisecond", declared.name, declared.ttl())
		}
	}
	return nil
}
