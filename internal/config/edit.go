package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/agent-room/room/internal/policy"
)

// WithRules gives the file's bytes with rules added to the list under key, and taken out of the list under opposite. All
// else stays as it was saved, comments, line ends and encoding included.
func (f File) WithRules(key, opposite string, rules []string) ([]byte, error) {
	return f.edit(func(content string) (string, error) { return withRules(content, key, opposite, rules) })
}

func withRules(content, key, opposite string, rules []string) (string, error) {
	for _, rule := range rules {
		if _, err := policy.ParseRules([]string{rule}); err != nil {
			return "", err
		}
		if !utf8.ValidString(rule) {
			return "", fmt.Errorf("the rule %.80q is not UTF-8; write each such byte as %%XX", rule)
		}
		rule = Canonical(rule)
		content = withoutRule(content, opposite, rule)
		if l := findList(content, key); l.index(rule) < 0 {
			content = l.with(key, strconv.Quote(rule))
		}
	}
	return content, nil
}

// WithoutRules returns the file's content without some rules in the list of a key.
func (f File) WithoutRules(key string, rules []string) ([]byte, error) {
	return f.edit(func(content string) (string, error) {
		for _, rule := range rules {
			content = withoutRule(content, key, Canonical(rule))
		}
		return content, nil
	})
}

func withoutRule(content, key, rule string) string {
	for l := findList(content, key); l.index(rule) >= 0; l = findList(content, key) {
		content = l.without(l.index(rule))
	}
	return content
}

// Canonical gives the one spelling of a valid rule or preset.
func Canonical(rule string) string {
	rule = strings.TrimSpace(rule)
	if strings.HasPrefix(rule, "@") {
		return rule
	}
	parsed, err := policy.ParseRule(rule)
	if err != nil {
		return rule
	}
	return parsed.String()
}

// A list locates the array of a top-level key in the content of a valid file. Its methods return edited content.
type list struct {
	content string
	plain   string // content with plain line ends and spaces, as the parser needs it, and the same offsets
	found   bool
	end     int // the offset of the closing bracket; if the key is not found, where a line can be added
	items   []item
}

// An item is one value of a list, with the offsets of its quotes.
type item struct {
	value      string
	start, end int
}

// plainOffsets gives content the line ends and spaces that the parser needs, and keeps every offset.
func plainOffsets(content string) string {
	return strings.NewReplacer("\r\n", " \n", "\r", "\n", "\u00a0", "  ").Replace(content)
}

func findList(content, key string) list {
	l := list{content: content, plain: plainOffsets(content), end: len(content)}
	var p unstable.Parser
	p.Reset([]byte(l.plain))
	for pairs := 0; p.NextExpression(); pairs++ {
		e := p.Expression()
		if e.Kind != unstable.KeyValue { // the first table ends the top-level keys
			if pairs == 0 {
				l.end = l.aboveComments(int(firstKey(e).Raw.Offset))
			}
			break
		}
		end := int(e.Raw.Offset + e.Raw.Length)
		if string(firstKey(e).Data) != key {
			l.end = l.nextLine(end)
			continue
		}
		for items := e.Value().Children(); items.Next(); {
			raw := items.Node().Raw
			l.items = append(l.items, item{string(items.Node().Data), int(raw.Offset), int(raw.Offset + raw.Length)})
		}
		l.found = true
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

// aboveComments returns the start of the line at offset, or of the comment lines right above it.
func (l list) aboveComments(offset int) int {
	start := l.lineStart(offset)
	for start > 0 && strings.HasPrefix(strings.TrimSpace(l.plain[l.lineStart(start-1):start]), "#") {
		start = l.lineStart(start - 1)
	}
	return start
}

// index finds the item that is a canonical rule, however it is spelled, or returns -1.
func (l list) index(rule string) int {
	return slices.IndexFunc(l.items, func(it item) bool { return Canonical(it.value) == rule })
}

// comma returns the offset of the comma that follows an item, past any comments, or -1.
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

// lineEnd returns the line end that the file uses.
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
	indent := l.plain[l.lineStart(last.start):last.start]
	if strings.TrimSpace(indent) != "" {
		indent = "  "
	}
	comma := ""
	if l.comma(last) < 0 {
		comma = ","
	}
	return l.content[:last.end] + comma + l.content[last.end:start] + indent + quoted + "," + l.lineEnd() + l.content[start:]
}

// without drops an item and its comma, and its line if that leaves nothing on it.
func (l list) without(i int) string {
	it := l.items[i]
	between := "" // a comment between the item and its comma, which stays
	start, end := it.start, it.end
	if comma := l.comma(it); comma >= 0 {
		between = strings.TrimLeft(l.content[end:comma], " \t")
		end = comma + 1
		end += len(l.plain[end:]) - len(strings.TrimLeft(l.content[end:], " \t"))
	} else if i > 0 && strings.Trim(l.plain[l.items[i-1].end:start], ", \t") == "" {
		start = l.items[i-1].end
	}
	if between == "" && strings.TrimSpace(l.plain[l.lineStart(start):start]+l.plain[end:l.nextLine(end)]) == "" {
		start, end = l.lineStart(start), l.nextLine(end)
	}
	return l.content[:start] + between + l.content[end:]
}
