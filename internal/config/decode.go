package config

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/agent-room/room/internal/text"
)

// decode gives errors that name a line and quote no value, since a key may have been pasted there.
func decode(content string) (document, error) {
	var d document
	data := []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(content))
	if err := checkShape(data); err != nil {
		return d, err
	}
	err := toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(&d)
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		err = fmt.Errorf(`line %d: %s; write TOML, with plain quotes around text, as in allow = ["example.com"]`, line, strings.TrimPrefix(bad.Error(), "toml: "))
	}
	return d, err
}

// A shape holds keys and values against the document's types. The decoder would find the same mistakes, but
// it names Go's types, and loses its place in an inline table.
type shape struct{ unstable.Parser }

func checkShape(data []byte) (err error) {
	var s shape
	s.Reset(data)
	top := reflect.TypeFor[document]()
	for table := top; err == nil && s.NextExpression(); { // the decoder reports bad syntax
		if e := s.Expression(); e.Kind == unstable.KeyValue {
			err = s.checkPair(table, e)
		} else {
			table, _, err = s.follow(top, e.Key())
		}
	}
	return err
}

// follow gives the type at the end of a dotted key, and the key's last part.
func (s *shape) follow(t reflect.Type, key unstable.Iterator) (_ reflect.Type, part *unstable.Node, _ error) {
	for key.Next() {
		if t.Kind() != reflect.Struct && t.Kind() != reflect.Map {
			return nil, nil, s.at(key.Node(), "a table stands where there must be "+describe(t))
		}
		part = key.Node()
		switch next, ok := fields(t)[string(part.Data)]; {
		case t.Kind() == reflect.Map:
			t = t.Elem()
		case !ok:
			return nil, nil, s.at(part, unknownKey(t, string(part.Data)))
		case next.Kind() == reflect.Pointer:
			t = next.Elem()
		default:
			t = next
		}
	}
	return t, part, nil
}

var written = map[reflect.Kind]unstable.Kind{
	reflect.String: unstable.String, reflect.Int64: unstable.Integer, reflect.Bool: unstable.Bool,
	reflect.Slice: unstable.Array, reflect.Struct: unstable.InlineTable, reflect.Map: unstable.InlineTable,
}

func (s *shape) checkPair(table reflect.Type, pair *unstable.Node) error {
	t, key, err := s.follow(table, pair.Key())
	if err != nil {
		return err
	}
	fits := pair.Value().Kind == written[t.Kind()]
	for items := pair.Value().Children(); fits && err == nil && items.Next(); {
		if t.Kind() == reflect.Slice {
			fits = items.Node().Kind == unstable.String
		} else {
			err = s.checkPair(t, items.Node())
		}
	}
	if !fits {
		return s.at(key, fmt.Sprintf("%.80s must be %s", text.Variable(string(key.Data)), describe(t)))
	}
	return err
}

func (s *shape) at(key *unstable.Node, problem string) error {
	return fmt.Errorf("line %d: %s", s.Shape(key.Raw).Start.Line, problem)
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

func unknownKey(table reflect.Type, key string) string {
	known := slices.Sorted(maps.Keys(fields(table)))
	message := fmt.Sprintf("there is no key %.80q here; ", text.Variable(key))
	if _, top := fields(reflect.TypeFor[document]())[key]; top {
		return message + "move it above the first [table]"
	}
	if near := text.Nearest(strings.ToLower(key), known); near != "" {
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
