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

// namedTables are the [KEY.NAME] tables of the user's file.
type namedTables struct {
	Secrets map[string]secretTable `toml:"secrets"`
	Imports Imports                `toml:"mcp"`
}

func hasNamedTables(key string) bool { return key == SecretsKey || key == ImportsKey }

// decode returns a file's entries, and its named tables. A project's secrets are not read: they give one entry.
// An error names a line and quotes no value, since a key may have been pasted there.
func decode(content string, schema Schema, isProject bool) ([]Entry, namedTables, error) {
	data := []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(content))
	w := walker{schema: schema, top: schema.goType(), isProject: isProject}
	if err := w.walk(data); err != nil {
		return nil, namedTables{}, err
	}
	// The decoder finds what the walker does not: bad syntax, and a key that is given twice.
	var document namedTables
	var err error
	if isProject {
		err = toml.Unmarshal(data, &struct{}{})
	} else {
		err = toml.Unmarshal(data, &document)
	}
	return w.entries, document, explainSyntax(err)
}

// explainSyntax gives an error of the TOML decoder its line and a next step.
func explainSyntax(err error) error {
	bad, ok := errors.AsType[*toml.DecodeError](err)
	if !ok {
		return err
	}
	line, _ := bad.Position()
	next := `write TOML, with plain quotes around text, as in allow = ["example.com"]`
	if strings.Contains(bad.Error(), "already") { // the decoder has no error type for a repeated key
		next = "keep one of the two"
	}
	return fmt.Errorf("line %d: %.200s; %s", line, strings.TrimPrefix(bad.Error(), "toml: "), next)
}

// A walker checks a file's keys and values against the Go types that they stand for, and collects the entries with their
// lines. The decoder would find the same mistakes, but it names Go's types, and loses its place in an inline table.
type walker struct {
	parser    unstable.Parser
	schema    Schema
	top       reflect.Type // of the whole file
	isProject bool
	entries   []Entry

	counted int // the offset of the last node whose line was asked for
	breaks  int // the line breaks before that offset
}

// walk goes through the file's pairs and table headers. It stops without an error at bad syntax.
func (w *walker) walk(data []byte) error {
	w.parser.Reset(data)
	table := w.top // that the next pair is in; nil in a project's secrets
	for w.parser.NextExpression() {
		var err error
		if e := w.parser.Expression(); e.Kind != unstable.KeyValue {
			table, err = w.header(e)
		} else if table == w.top && w.isProjectSecrets(e) {
			w.add(SecretsKey, "", firstKey(e))
		} else if table != nil {
			err = w.pair(table, e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isProjectSecrets reports whether an expression at the top of a file is about the secrets of a project.
func (w *walker) isProjectSecrets(e *unstable.Node) bool {
	return w.isProject && string(firstKey(e).Data) == SecretsKey
}

// header returns the type of the table that a [header] opens, or nil for a project's secrets.
func (w *walker) header(e *unstable.Node) (reflect.Type, error) {
	if w.isProjectSecrets(e) {
		w.add(SecretsKey, "", firstKey(e))
		return nil, nil
	}
	table, _, err := w.follow(w.top, e.Key())
	if err != nil {
		return nil, err
	}
	if !isTable(table) {
		return nil, w.notTable(firstKey(e), table)
	}
	return table, nil
}

// pair checks one key = value of a table, and collects its entries if that is the file's top.
func (w *walker) pair(table reflect.Type, pair *unstable.Node) error {
	t, key, err := w.follow(table, pair.Key())
	if err != nil {
		return err
	}
	value := pair.Value()
	if !fits(t, value) {
		return w.wrongKind(key, t)
	}
	isEntry := table == w.top && !hasNamedTables(string(firstKey(pair).Data))
	switch items := value.Children(); value.Kind {
	case unstable.InlineTable:
		for items.Next() {
			if err := w.pair(t, items.Node()); err != nil {
				return err
			}
		}
	case unstable.Array:
		for items.Next() {
			if !fits(t.Elem(), items.Node()) {
				return w.wrongKind(key, t)
			}
			if isEntry {
				w.add(string(key.Data), textOf(items.Node()), items.Node())
			}
		}
	default:
		if isEntry {
			w.add(string(key.Data), textOf(value), value)
		}
	}
	return nil
}

// follow returns the type at the end of a dotted key that starts in the table t, and the key's last part.
// It collects an entry for each secret that the key names.
func (w *walker) follow(t reflect.Type, key unstable.Iterator) (reflect.Type, *unstable.Node, error) {
	var part *unstable.Node
	for key.Next() {
		part = key.Node()
		if !isTable(t) {
			return nil, nil, w.notTable(part, t)
		}
		switch next, known := fields(t)[string(part.Data)]; {
		case t == reflect.TypeFor[Imports]():
			w.add(ImportsKey, string(part.Data), part)
			t = t.Elem()
		case t.Kind() == reflect.Map: // the only other map is that of the secrets
			w.add(SecretsKey, string(part.Data), part)
			t = t.Elem()
		case !known:
			return nil, nil, w.unknownKey(t, part)
		case next.Kind() == reflect.Pointer:
			t = next.Elem()
		default:
			t = next
		}
	}
	return t, part, nil
}

// add collects an entry, trimmed as its kind says. A secret gets one entry, however often it is named.
func (w *walker) add(key, value string, at *unstable.Node) {
	kind := w.schema.kindOf(key)
	if kind == Assignments && strings.Contains(value, "=") {
		value = strings.TrimLeft(value, " \t")
	} else {
		value = strings.TrimSpace(value)
	}
	if kind == SparseTexts && value == "" {
		return
	}
	same := func(other Entry) bool { return other.Key == key && other.Value == value }
	if hasNamedTables(key) && slices.ContainsFunc(w.entries, same) {
		return
	}
	w.entries = append(w.entries, Entry{Key: key, Value: value, Line: w.line(at)})
}

// line returns the line of a node. It counts on from the last one, so that a long list does not take quadratic time.
func (w *walker) line(n *unstable.Node) int {
	offset := int(n.Raw.Offset)
	if offset < w.counted {
		w.counted, w.breaks = 0, 0
	}
	w.breaks += bytes.Count(w.parser.Data()[w.counted:offset], []byte("\n"))
	w.counted = offset
	return w.breaks + 1
}

func (w *walker) notTable(key *unstable.Node, want reflect.Type) error {
	return fmt.Errorf("line %d: a table stands where there must be %s", w.line(key), describe(want))
}

func (w *walker) wrongKind(key *unstable.Node, want reflect.Type) error {
	return fmt.Errorf("line %d: %.80s must be %s", w.line(key), text.Variable(string(key.Data)), describe(want))
}

// flagsTakenForKeys are the flags that people most often look for in a file.
var flagsTakenForKeys = []string{"stack", "name", "rm"}

func (w *walker) unknownKey(table reflect.Type, node *unstable.Node) error {
	key := string(node.Data)
	known := slices.Sorted(maps.Keys(fields(table)))
	var next string
	switch near := text.Nearest(strings.ToLower(key), known); {
	case w.schema.kindOf(key) != 0:
		next = "move it above the first [table]"
	case table == w.top && key == "secret":
		next = `pass --secret, or add projects = ["FOLDER"] to the secret's table in your own file`
	case table == w.top && slices.Contains(flagsTakenForKeys, key):
		next = "only the flag --" + key + " says that"
	case near != "":
		next = "did you mean " + near + "?"
	default:
		next = "the keys are " + strings.Join(known, ", ")
	}
	return fmt.Errorf("line %d: there is no key %.80q here; %s", w.line(node), text.Variable(key), next)
}

func firstKey(expression *unstable.Node) *unstable.Node {
	key := expression.Key()
	key.Next()
	return key.Node()
}

// textOf returns a value as a flag would take it.
func textOf(value *unstable.Node) string {
	if value.Kind == unstable.Integer {
		return strings.ReplaceAll(string(value.Data), "_", "")
	}
	return string(value.Data)
}

func isTable(t reflect.Type) bool { return t.Kind() == reflect.Struct || t.Kind() == reflect.Map }

// tomlKinds says how a value of each of Go's kinds is written.
var tomlKinds = map[reflect.Kind]unstable.Kind{
	reflect.String: unstable.String,
	reflect.Int64:  unstable.Integer,
	reflect.Bool:   unstable.Bool,
	reflect.Slice:  unstable.Array,
	reflect.Struct: unstable.InlineTable,
	reflect.Map:    unstable.InlineTable,
}

// fits reports whether a value is written as the type t needs. It does not look into a list or a table.
func fits(t reflect.Type, value *unstable.Node) bool {
	if t == reflect.TypeFor[number]() && (value.Kind == unstable.Integer || value.Kind == unstable.Float) {
		return true
	}
	return value.Kind == tomlKinds[t.Kind()]
}

// fields returns the types of a struct's fields by their keys. Any other type has none.
func fields(t reflect.Type) map[string]reflect.Type {
	all := map[string]reflect.Type{}
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			all[field.Tag.Get("toml")] = field.Type
		}
	}
	return all
}

// describe says how a value of the type t is written, in the user's words.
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
