package config

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/text"
)

// WithRules gives the file's bytes with rules added to the list under key, and taken out of the list under opposite. All
// else stays as it was saved, comments, line ends and encoding included.
func (f File) WithRules(key, opposite string, rules []string) ([]byte, error) {
	content, err := f.content()
	if err != nil {
		return nil, err
	}
	encoding := text.EncodingOf(f.Data)
	if !bytes.Equal(encoding.Encode(content), f.Data) {
		return nil, fmt.Errorf("%s is in an encoding that room cannot write; save it as UTF-8", f.Path)
	}
	for _, rule := range rules {
		if _, err := policy.ParseRules([]string{rule}); err != nil {
			return nil, err
		} else if !utf8.ValidString(rule) {
			return nil, fmt.Errorf("the rule %.80q is not UTF-8; write each such byte as %%XX", rule)
		}
		rule = Canonical(rule)
		for l := findList(content, opposite); l.index(rule) >= 0; l = findList(content, opposite) {
			content = l.without(l.index(rule))
		}
		if l := findList(content, key); l.index(rule) < 0 {
			content = l.with(key, strconv.Quote(rule))
		}
	}
	edited := File{Data: encoding.Encode(content), schema: f.schema, isProject: f.isProject}
	if _, err := edited.parse("/"); err != nil {
		return nil, fmt.Errorf("%s is left as it is, since with that added: %w", f.Path, err)
	}
	return edited.Data, nil
}

// Canonical gives the one spelling of a valid rule or preset.
func Canonical(rule string) string {
	if rule = strings.TrimSpace(rule); strings.HasPrefix(rule, "@") {
		return rule
	}
	parsed, err := policy.ParseRule(rule)
	if err != nil {
		return rule
	}
	return parsed.String()
}

// A list is where a top-level key's array is in a valid file.
type list struct {
	content string
	plain   string // content with the same offsets, as the parser takes it
	found   bool
	end     int // the closing bracket; without one, where a line can be added
	items   []item
}

type item struct {
	value      string
	start, end int
}

func findList(content, key string) list {
	l := list{content: content, plain: strings.NewReplacer("\r\n", " \n", "\r", "\n", "\u00a0", "  ").Replace(content), end: len(content)}
	var p unstable.Parser
	p.Reset([]byte(l.plain))
	for pairs := 0; p.NextExpression(); pairs++ {
		e := p.Expression()
		if e.Kind != unstable.KeyValue {
			if pairs == 0 {
				l.end = l.aboveComments(int(firstKey(e).Raw.Offset))
			}
			break
		}
		end := int(e.Raw.Offset + e.Raw.Length)
		if l.found = string(firstKey(e).Data) == key; !l.found {
			l.end = l.nextLine(end)
			continue
		}
		for items := e.Value().Children(); items.Next(); {
			raw := items.Node().Raw
			l.items = append(l.items, item{string(items.Node().Data), int(raw.Offset), int(raw.Offset + raw.Length)})
		}
		l.end = end - 1
		break
	}
	return l
}

func (l list) lineStart(offset int) int { return strings.LastIndexByte(l.plain[:offset], '\n') + 1 }

func (l list) nextLine(offset int) int {
	if i := strings.IndexByte(l.plain[offset:], '\n'); i >= 0 {
		return offset + i + 1
	}
	return len(l.plain)
}

// aboveComments gives the start of a line, or of the comments that belong to it. One at the top belongs to the file.
func (l list) aboveComments(offset int) int {
	start := l.lineStart(offset)
	for start > 0 && strings.HasPrefix(strings.TrimSpace(l.plain[l.lineStart(start-1):start]), "#") {
		start = l.lineStart(start - 1)
	}
	return start
}

func (l list) index(rule string) int {
	return slices.IndexFunc(l.items, func(it item) bool { return Canonical(it.value) == rule })
}

// comma finds the one that follows an item, past any comments, or gives -1.
func (l list) comma(it item) int {
	for i := it.end; i < l.end; i++ {
		switch l.plain[i] {
		case ',':
			return i
		case '#':
			i = l.nextLine(i) - 1
		}
	}
	return -1
}

func (l list) lineEnd() string {
	switch {
	case strings.Contains(l.content, "\r\n"):
		return "\r\n"
	case strings.Contains(l.content, "\r"):
		return "\r"
	}
	return "\n"
}

// with adds an item in the list's own layout: on a line of its own if the closing bracket has one.
func (l list) with(key, quoted string) string {
	if !l.found {
		line := key + " = [" + quoted + "]" + l.lineEnd()
		if l.lineStart(l.end) != l.end {
			line = l.lineEnd() + line
		}
		return l.content[:l.end] + line + l.content[l.end:]
	}
	start := l.lineStart(l.end)
	ownLine := strings.TrimSpace(l.plain[start:l.end]) == ""
	switch {
	case len(l.items) == 0 && ownLine:
		return l.content[:start] + "  " + quoted + "," + l.lineEnd() + l.content[start:]
	case len(l.items) == 0:
		return l.content[:l.end] + quoted + l.content[l.end:]
	}
	last := l.items[len(l.items)-1]
	if !ownLine {
		return l.content[:last.end] + ", " + quoted + l.content[last.end:]
	}
	indent, comma := l.plain[l.lineStart(last.start):last.start], ""
	if strings.TrimSpace(indent) != "" {
		indent = "  "
	}
	if l.comma(last) < 0 {
		comma = ","
	}
	return l.content[:last.end] + comma + l.content[last.end:start] + indent + quoted + "," + l.lineEnd() + l.content[start:]
}

// without drops an item and its comma, and its line if that leaves nothing on it.
func (l list) without(i int) string {
	it, between := l.items[i], ""
	start, end := it.start, it.end
	if comma := l.comma(it); comma >= 0 {
		between, end = strings.TrimLeft(l.content[end:comma], " \t"), comma+1
		end += len(l.plain[end:]) - len(strings.TrimLeft(l.content[end:], " \t"))
	} else if i > 0 && strings.Trim(l.plain[l.items[i-1].end:start], ", \t") == "" {
		start = l.items[i-1].end
	}
	if between == "" && strings.TrimSpace(l.plain[l.lineStart(start):start]+l.plain[end:l.nextLine(end)]) == "" {
		start, end = l.lineStart(start), l.nextLine(end)
	}
	return l.content[:start] + between + l.content[end:]
}
