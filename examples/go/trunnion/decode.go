package trunnion

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
)

// decode reads a client's JSON into target. encoding/json alone would fill the field for "size" from
// "Size", which the schema has not checked, so each key of a struct must be spelt as a field's json tag.
func decode(text []byte, target any) error {
	var value any
	if err := json.Unmarshal(text, &value); err != nil {
		return ToolError(err.Error())
	}
	if err := checkKeys(value, reflect.TypeOf(target)); err != nil {
		return err
	}
	if err := json.Unmarshal(text, target); err != nil {
		return ToolError(err.Error())
	}
	return nil
}

func checkKeys(value any, into reflect.Type) error {
	if into == nil {
		return nil
	}
	switch into.Kind() {
	case reflect.Pointer:
		return checkKeys(value, into.Elem())
	case reflect.Slice, reflect.Array:
		items, _ := value.([]any)
		for _, item := range items {
			if err := checkKeys(item, into.Elem()); err != nil {
				return err
			}
		}
	case reflect.Map, reflect.Struct:
		members, _ := value.(map[string]any)
		for key, member := range members {
			memberType := typeOfMember(into, key)
			if memberType == nil {
				return ToolError(fmt.Sprintf("There is no field %.100q.", key))
			}
			if err := checkKeys(member, memberType); err != nil {
				return err
			}
		}
	}
	return nil
}

// typeOfMember gives nil if no field has that tag.
func typeOfMember(container reflect.Type, key string) reflect.Type {
	if container.Kind() == reflect.Map {
		return container.Elem()
	}
	for _, field := range reflect.VisibleFields(container) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "" && name == key && field.IsExported() {
			return field.Type
		}
	}
	return nil
}
