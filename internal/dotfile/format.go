package dotfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
)

// A Format is a way to write settings down.
type Format string

// The formats. JSON is read with comments and trailing commas too, and written without.
const (
	JSON Format = "JSON"
	TOML Format = "TOML"
)

const (
	deepest       = 32        // writing deeper tables would take quadratic room
	maxLenientLen = 512 << 10 // the parser of JSON with comments recurses without a limit
)

var errTooDeep = fmt.Errorf("it is nested over %d levels deep", deepest)

// FormatOf tells a file's format by its name.
func FormatOf(name string) Format {
	if strings.HasSuffix(name, ".toml") {
		return TOML
	}
	return JSON
}

// Parse reads a file's content, which may be empty. Its errors quote nothing of the file, which may hold a key.
func (f Format) Parse(content string) (Table, error) {
	if f == TOML {
		return parseTOML(content)
	}
	return parseJSON(content)
}

func parseJSON(content string) (Table, error) {
	data := []byte(content + "\n")
	if len(data) > maxLenientLen && !json.Valid(data) {
		return nil, fmt.Errorf("it is not plain JSON, and has over %d KiB", maxLenientLen>>10)
	}
	parsed, err := hujson.Parse(data)
	if err != nil {
		if _, err := hujson.Parse([]byte(content + "\n{}")); err == nil { // nothing but comments
			return nil, nil
		}
		line := 1
		_, _ = fmt.Sscanf(err.Error(), "hujson: line %d", &line)
		return nil, fmt.Errorf("line %d is not JSON", min(line, strings.Count(content, "\n")+1))
	}
	value, err := fromJSON(parsed, 0)
	table, isTable := value.(Table)
	if err == nil && !isTable {
		err = errors.New("it is not a JSON object")
	}
	return table, err
}

func fromJSON(parsed hujson.Value, depth int) (Value, error) {
	if depth > deepest {
		return nil, errTooDeep
	}
	switch v := parsed.Value.(type) {
	case *hujson.Object:
		table := make(Table, 0, len(v.Members))
		places := make(map[string]int, len(v.Members))
		for _, member := range v.Members {
			name := member.Name.Value.(hujson.Literal).String()
			value, err := fromJSON(member.Value, depth+1)
			if err != nil {
				return nil, err
			}
			if i, repeated := places[name]; repeated { // the last counts, as in JavaScript
				table[i].Value = value
				continue
			}
			places[name] = len(table)
			table = append(table, Field{name, value})
		}
		return table, nil
	case *hujson.Array:
		return convertList(v.Elements, depth, fromJSON)
	}
	literal := parsed.Value.(hujson.Literal)
	if literal.Kind() == '"' {
		return Text(literal.String()), nil
	}
	return Literal(literal), nil
}

func convertList[T any](items []T, depth int, convert func(T, int) (Value, error)) (Value, error) {
	list := make(List, len(items))
	for i, item := range items {
		var err error
		if list[i], err = convert(item, depth+1); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func parseTOML(content string) (Table, error) {
	parsed := map[string]any{}
	err := toml.Unmarshal([]byte(content), &parsed)
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return nil, fmt.Errorf("line %d is not TOML", line)
	} else if err != nil {
		return nil, errors.New("it is not TOML")
	}
	value, err := fromTOML(parsed, 0)
	table, _ := value.(Table)
	return table, err
}

// fromTOML sorts fields by name, since their order has no meaning in TOML.
func fromTOML(parsed any, depth int) (Value, error) {
	if depth > deepest {
		return nil, errTooDeep
	}
	switch v := parsed.(type) {
	case map[string]any:
		table := make(Table, 0, len(v))
		for _, name := range slices.Sorted(maps.Keys(v)) {
			value, err := fromTOML(v[name], depth+1)
			if err != nil {
				return nil, err
			}
			table = append(table, Field{name, value})
		}
		return table, nil
	case []any:
		return convertList(v, depth, fromTOML)
	case string:
		return Text(v), nil
	}
	line, err := toml.Marshal(map[string]any{"v": parsed})
	return Literal(strings.TrimSpace(strings.TrimPrefix(string(line), "v ="))), err
}

// Encode returns the content of a file that holds a table.
func (f Format) Encode(t Table) ([]byte, error) {
	if f == TOML {
		return toml.Marshal(decoded(t))
	}
	var indented bytes.Buffer
	err := json.Indent(&indented, append(appendJSON(nil, t), '\n'), "", "  ")
	return indented.Bytes(), err
}

// Map returns the table as a decoder gives it, in maps and slices. A null is nil.
func (t Table) Map() map[string]any { return decoded(t).(map[string]any) }

func decoded(value Value) any {
	switch v := value.(type) {
	case Table:
		fields := make(map[string]any, len(v))
		for _, f := range v {
			fields[f.Name] = decoded(f.Value)
		}
		return fields
	case List:
		items := make([]any, len(v))
		for i, item := range v {
			items[i] = decoded(item)
		}
		return items
	case Text:
		return string(v)
	}
	var line struct{ V any }
	_ = toml.Unmarshal([]byte("V = "+value.(Literal)), &line) // TOML spells all as JSON does, but has no null
	return line.V
}

func appendJSON(out []byte, value Value) []byte {
	switch v := value.(type) {
	case Table:
		out = append(out, '{')
		for i, f := range v {
			if i > 0 {
				out = append(out, ',')
			}
			out = append(appendJSON(out, Text(f.Name)), ':')
			out = appendJSON(out, f.Value)
		}
		return append(out, '}')
	case List:
		out = append(out, '[')
		for i, item := range v {
			if i > 0 {
				out = append(out, ',')
			}
			out = appendJSON(out, item)
		}
		return append(out, ']')
	case Text:
		return append(out, hujson.String(string(v))...)
	}
	return append(out, value.(Literal)...)
}

// Same reports whether two tables mean the same in this format.
func (f Format) Same(a, b Table) bool {
	if f == TOML {
		return reflect.DeepEqual(decoded(a), decoded(b))
	}
	return Equal(a, b)
}
