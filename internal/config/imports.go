package config

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/text"
)

// ImportsKey is the key of the tables that room import writes.
const ImportsKey = "mcp"

// An Import is what the user has granted one MCP server, in an [mcp.NAME] table.
type Import struct {
	Definition string   `toml:"definition"` // a digest of the server's definition, for which alone the rest holds
	Allow      []string `toml:"allow"`
	Secrets    []string `toml:"secrets"` // a named secret for each of its tokens, in their order
	Plain      []string `toml:"plain"`   // the parts of the definition that the user has said are no secrets
}

// Imports are those of the user's file, by name.
type Imports map[string]Import

func (imports Imports) check() error {
	for _, name := range slices.Sorted(maps.Keys(imports)) {
		if _, err := policy.ParseRules(imports[name].Allow); err != nil {
			return under("[mcp."+text.Line(name)+"]: allow", err)
		}
	}
	return nil
}

// A Table gives values to some keys of the table [Section.Name]. Name has to be a bare key.
type Table struct {
	Section, Name string
	Pairs         []Pair
}

// A Pair is a key and its value as TOML.
type Pair struct{ key, value string }

// TextPair returns key = "value".
func TextPair(key, value string) Pair { return Pair{key, quote(value)} }

// ListPair returns key = ["item", ...].
func ListPair(key string, items []string) Pair {
	var quoted []string
	for _, item := range items {
		quoted = append(quoted, quote(item))
	}
	return Pair{key, "[" + strings.Join(quoted, ", ") + "]"}
}

func quote(value string) string {
	var b strings.Builder
	for _, r := range value {
		if r < ' ' || r == 0x7f || r == '"' || r == '\\' || r == '\u00a0' {
			fmt.Fprintf(&b, `\u%04x`, r)
		} else {
			b.WriteRune(r)
		}
	}
	return `"` + b.String() + `"`
}

// WithTables gives the file's bytes with the tables' keys set. A table that the file lacks goes at its end. All else stays as
// it was saved, as with WithRules.
func (f File) WithTables(tables []Table) ([]byte, error) {
	return f.edit(func(content string) (string, error) {
		for _, t := range tables {
			for _, pair := range t.Pairs {
				content = withPair(content, t, pair)
			}
		}
		return content, nil
	})
}

// edit returns the file's bytes after a change to its text, if they are still valid.
func (f File) edit(change func(content string) (string, error)) ([]byte, error) {
	content, err := f.content()
	if err != nil {
		return nil, err
	}
	encoding := text.EncodingOf(f.Data)
	if !bytes.Equal(encoding.Encode(content), f.Data) {
		return nil, errors.New(f.Path + " is in an encoding that room cannot write; save it as UTF-8")
	}
	if content, err = change(content); err != nil {
		return nil, err
	}
	edited := File{Data: encoding.Encode(content), schema: f.schema, isProject: f.isProject}
	if _, err := edited.parse("/"); err != nil {
		return nil, fmt.Errorf("%s is left as it is, since with that added: %w", f.Path, err)
	}
	return edited.Data, nil
}

func withPair(content string, t Table, pair Pair) string {
	l := list{content: content, plain: plainOffsets(content)}
	line := pair.key + " = " + pair.value
	end := -1 // of the table's last line
	var p unstable.Parser
	p.Reset([]byte(l.plain))
	for inTable := false; p.NextExpression(); {
		switch e := p.Expression(); {
		case e.Kind != unstable.KeyValue:
			if inTable = slices.Equal(keyParts(e), []string{t.Section, t.Name}); inTable {
				end = l.nextLine(int(firstKey(e).Raw.Offset))
			}
		case inTable && string(firstKey(e).Data) == pair.key:
			return content[:e.Raw.Offset] + line + content[e.Raw.Offset+e.Raw.Length:]
		case inTable:
			end = l.nextLine(int(e.Raw.Offset + e.Raw.Length))
		}
	}
	if end < 0 {
		end = len(content)
		line = "[" + t.Section + "." + t.Name + "]" + l.lineEnd() + line
		if content != "" {
			line = l.lineEnd() + line
		}
	}
	if l.lineStart(end) != end {
		line = l.lineEnd() + line
	}
	return content[:end] + line + l.lineEnd() + content[end:]
}

func keyParts(expression *unstable.Node) (parts []string) {
	for key := expression.Key(); key.Next(); {
		parts = append(parts, string(key.Node().Data))
	}
	return parts
}
