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

// decode gives errors that name a line and quote no value, since a key may have been pasted there. Of a project's
// secrets it notes only where they start.
func decode(content string, schema Schema, project bool) ([]Entry, map[string]secretTable, error) {
	data := []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(content))
	s := shape{schema: schema, top: schema.goType(), project: project}
	if err := s.check(data); err != nil {
		return nil, nil, err
	}
	var tables struct {
		Secrets map[string]secretTable `toml:"secrets"`
	}
	var err error
	if project {
		err = toml.Unmarshal(data, &struct{}{})
	} else {
		err = toml.Unmarshal(data, &tables)
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		next := `write TOML, with plain quotes around text, as in allow = ["example.com"]`
		if strings.Contains(bad.Error(), "already") {
			next = "keep one of the two"
		}
		err = fmt.Errorf("line %d: %.200s; %s", line, strings.TrimPrefix(bad.Error(), "toml: "), next)
	}
	return s.entries, tables.Secrets, err
}

// A shape holds keys and values against the document's types, and notes each setting with its line. The decoder would
// find the same mistakes, but it names Go's types, and loses its place in an inline table.
type shape struct {
	unstable.Parser
	schema  Schema
	top     reflect.Type // of the whole file
	project bool
	entries []Entry

	counted, breaks int // the bytes up to the last node that was placed, and the line breaks in them
}

func (s *shape) check(data []byte) (err error) {
	s.Reset(data)
	for table := s.top; err == nil && s.NextExpression(); { // the decoder reports bad syntax
		e := s.Expression()
		first, isPair := firstKey(e), e.Kind == unstable.KeyValue
		switch {
		case isPair && table == nil:
		case s.project && (!isPair || table == s.top) && string(first.Data) == SecretsKey:
			if s.note(SecretsKey, "", first); !isPair {
				table = nil
			}
		case isPair:
			err = s.checkPair(table, e)
		default:
			if table, _, err = s.follow(s.top, e.Key()); err == nil && table.Kind() != reflect.Struct && table.Kind() != reflect.Map {
				err = s.at(first, "a table stands where there must be "+describe(table))
			}
		}
	}
	return err
}

func firstKey(expression *unstable.Node) *unstable.Node {
	key := expression.Key()
	key.Next()
	return key.Node()
}

func (s *shape) note(key, value string, at *unstable.Node) {
	kind := s.schema.kindOf(key)
	if kind != Assignments || !strings.Contains(value, "=") {
		value = strings.TrimSpace(value)
	}
	noted := func(other Entry) bool { return other.Key == SecretsKey && other.Value == value }
	if kind == SparseTexts && value == "" || key == SecretsKey && slices.ContainsFunc(s.entries, noted) {
		return
	}
	s.entries = append(s.entries, Entry{Key: key, Value: strings.TrimLeft(value, " \t"), Line: s.line(at)})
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
			s.note(SecretsKey, string(part.Data), part)
		case !ok:
			return nil, nil, s.at(part, s.unknownKey(t, string(part.Data)))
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

func fits(t reflect.Type, value *unstable.Node) bool {
	return value.Kind == written[t.Kind()] || t == reflect.TypeFor[number]() && (value.Kind == unstable.Integer || value.Kind == unstable.Float)
}

func (s *shape) checkPair(table reflect.Type, pair *unstable.Node) error {
	t, key, err := s.follow(table, pair.Key())
	if err != nil {
		return err
	}
	value := pair.Value()
	take := func(item *unstable.Node) {
		written := string(item.Data)
		if item.Kind == unstable.Integer {
			written = strings.ReplaceAll(written, "_", "")
		}
		if table == s.top && string(firstKey(pair).Data) != SecretsKey {
			s.note(string(key.Data), written, item)
		}
	}
	ok := fits(t, value)
	if ok && value.Kind != unstable.Array && value.Kind != unstable.InlineTable {
		take(value)
	}
	for items := value.Children(); ok && err == nil && items.Next(); {
		if t.Kind() != reflect.Slice {
			err = s.checkPair(t, items.Node())
		} else if ok = fits(t.Elem(), items.Node()); ok {
			take(items.Node())
		}
	}
	if !ok {
		return s.at(key, fmt.Sprintf("%.80s must be %s", text.Variable(string(key.Data)), describe(t)))
	}
	return err
}

func (s *shape) at(key *unstable.Node, problem string) error {
	return fmt.Errorf("line %d: %s", s.line(key), problem)
}

// line counts on from the last node, so that a long list does not take quadratic time.
func (s *shape) line(n *unstable.Node) int {
	offset := int(n.Raw.Offset)
	if offset < s.counted {
		s.counted, s.breaks = 0, 0
	}
	s.breaks += bytes.Count(s.Data()[s.counted:offset], []byte("\n"))
	s.counted = offset
	return s.breaks + 1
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

func (s *shape) unknownKey(table reflect.Type, key string) string {
	known := slices.Sorted(maps.Keys(fields(table)))
	message := fmt.Sprintf("there is no key %.80q here; ", text.Variable(key))
	if _, misplaced := fields(s.top)[key]; misplaced {
		return message + "move it above the first [table]"
	}
	if table == s.top && slices.Contains([]string{"stack", "secret", "name", "rm"}, key) {
		return message + "only the flag --" + key + " says that"
	}
	if near := text.Nearest(strings.ToLower(key), known); near != "" {
		return message + "did you mean " + near + "?"
	}
	return message + "the keys are " + strings.Join(known, ", ")
}

func describe(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[number]():
		return "a number, or text in quotes"
	case reflect.TypeFor[[]number]():
		return "a list of ports, as in [3000, 8080]"
	}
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
