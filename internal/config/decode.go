package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/agent-room/room/internal/text"
)

// decode gives errors that name a line and quote no value, since a key may have been pasted there.
func decode(content string) (document, error) {
	var d document
	content = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(content)
	err := toml.NewDecoder(strings.NewReader(content)).DisallowUnknownFields().Decode(&d)
	if missing, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := missing.Errors[0].Position()
		return d, fmt.Errorf("line %d: %s", line, unknownKey(missing.Errors[0].Key()))
	}
	bad, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return d, err
	}
	line, _ := bad.Position()
	problem := strings.TrimPrefix(bad.Error(), "toml: ")
	if kind, rest := follow(bad.Key()); len(rest) == 0 && len(bad.Key()) > 0 && strings.HasPrefix(problem, "cannot ") {
		return d, fmt.Errorf("line %d: %s must be %s", line, bad.Key()[len(bad.Key())-1], describe(kind))
	}
	return d, fmt.Errorf(`line %d: %s; write TOML, with plain quotes around text, as in allow = ["example.com"]`, line, problem)
}

// follow walks a dotted key through the document's types, as far as it is known.
func follow(key toml.Key) (t reflect.Type, unknown toml.Key) {
	for t = reflect.TypeFor[document](); len(key) > 0; key = key[1:] {
		switch next, ok := fields(t)[strings.ToLower(key[0])]; {
		case t.Kind() == reflect.Map:
			t = t.Elem()
		case !ok:
			return t, key
		case next.Kind() == reflect.Pointer:
			t = next.Elem()
		default:
			t = next
		}
	}
	return t, nil
}

func fields(t reflect.Type) map[string]reflect.Type {
	all := map[string]reflect.Type{}
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			all[field.Tag.Get("toml")] = field.Type
		}
	}
	return all
}

func unknownKey(key toml.Key) string {
	t, unknown := follow(key)
	if len(unknown) == 0 {
		return "there is no such key here; see docs/secrets.md"
	}
	known := slices.Sorted(maps.Keys(fields(t)))
	message := fmt.Sprintf("there is no key %.80q here; ", text.Variable(unknown[0]))
	if _, top := fields(reflect.TypeFor[document]())[unknown[0]]; top {
		return message + "move it above the first [table]"
	}
	if near := text.Nearest(unknown[0], known); near != "" {
		return message + "did you mean " + near + "?"
	}
	return message + "the keys are " + strings.Join(known, ", ")
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Slice:
		return `a list of text, as in ["one", "two"]`
	case reflect.String:
		return "text in quotes"
	case reflect.Int64:
		return "a whole number, with no quotes"
	case reflect.Bool:
		return "true or false, with no quotes"
	}
	return "a table, as in [secrets.NAME] or { key = value }"
}
