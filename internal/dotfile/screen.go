package dotfile

import (
	"path"
	"slices"
	"strings"
)

// Patterns name settings and all that is below them. Each is names joined by dots, and a name may have * in it.
type Patterns []string

// Cover reports whether a pattern names this setting, or one above it.
func (ps Patterns) Cover(at Path) bool {
	return slices.ContainsFunc(ps, func(pattern string) bool { return compare(pattern, at) == atOrAbove })
}

// Touch reports whether a pattern names this setting, or one above or below it.
func (ps Patterns) Touch(at Path) bool {
	return slices.ContainsFunc(ps, func(pattern string) bool { return compare(pattern, at) != apart })
}

// touching drops the patterns that can say nothing of a setting, so that the items of a long list are not held against them.
func (ps Patterns) touching(at Path) Patterns {
	return slices.DeleteFunc(slices.Clone(ps), func(pattern string) bool { return compare(pattern, at) == apart })
}

// A relation says where a pattern's setting lies, seen from a path.
type relation int

const (
	apart relation = iota
	atOrAbove
	below
)

func compare(pattern string, at Path) relation {
	for _, name := range at {
		if rest, ok := strings.CutPrefix(pattern, name); ok && (rest == "" || rest[0] == '.') { // also a name with dots in it
			pattern = strings.TrimPrefix(rest, ".")
		} else {
			var glob string
			glob, pattern, _ = strings.Cut(pattern, ".")
			if !matches(glob, name) {
				return apart
			}
		}
		if pattern == "" {
			return atOrAbove
		}
	}
	return below
}

func matches(glob, name string) bool {
	if !strings.Contains(glob, "*") {
		return false
	}
	matched, _ := path.Match(glob, strings.ReplaceAll(name, "/", "_")) // to Match, * would stop at a slash
	return matched
}

// A Screen is the rule for which settings may be passed on. A setting passes if it has no text in it, or if Take names it
// and no text in it looks like a credential. An item of a list passes whole or not at all.
type Screen struct {
	Take    Patterns
	Whole   Patterns // a list of texts here is one command, which must not lose a word
	Granted Patterns // these pass whatever they hold
	Skip    Patterns // these never pass, and are not reported, since the caller sees to them
}

// Apply returns the settings that pass, and the paths of the others. A list that has lost an item is among those.
func (s Screen) Apply(settings Table) (passed Table, held []Path) {
	passed, held, _ = s.table(settings, nil)
	return passed, held
}

// table also reports whether the table has lost a field of its own, and not merely an item of a list below it.
func (s Screen) table(t Table, at Path) (passed Table, held []Path, broken bool) {
	for _, f := range t {
		if HasCredential(f.Name) && !s.Granted.Cover(at) && !s.Skip.Cover(at.with(f.Name)) { // a rule may be a field's name
			held, broken = append(held, at), true
			continue
		}
		value, inner, innerBroken := s.value(f.Value, at.with(f.Name))
		if value != nil {
			passed = append(passed, Field{f.Name, value})
		}
		held = append(held, inner...)
		broken = broken || innerBroken
	}
	return passed, held, broken
}

// value returns nil if nothing passes.
func (s Screen) value(value Value, at Path) (passed Value, held []Path, broken bool) {
	granted := s.Granted.Cover(at)
	switch {
	case s.Skip.Cover(at):
		return nil, nil, false
	case !s.Skip.Touch(at) && (granted || !hasText(value)):
		return value, nil, false
	case !s.Take.Touch(at) && !s.Granted.Touch(at) && !s.Skip.Touch(at):
		return nil, []Path{at}, true
	}
	s.Take = s.Take.touching(at)
	s.Skip = s.Skip.touching(at)
	switch v := value.(type) {
	case Table:
		inner, held, broken := s.table(v, at)
		if len(inner) == 0 {
			return nil, held, broken
		}
		return inner, held, broken
	case List:
		return s.list(v, at)
	case Text:
		if !granted && (!s.Take.Cover(at) || HasCredential(at[len(at)-1]+"="+string(v))) {
			return nil, []Path{at}, true
		}
	}
	return value, nil, false
}

func (s Screen) list(items List, at Path) (Value, []Path, bool) {
	if words, ok := commandLine(items); ok && s.Whole.Cover(at) {
		if passed, held, broken := s.value(words, at); passed == nil {
			return nil, held, broken
		}
		return items, nil, false
	}
	passed := List{}
	var held []Path
	for _, item := range items {
		value, inner, broken := s.value(item, at)
		if broken {
			inner = []Path{at}
		} else if value != nil {
			passed = append(passed, value)
		}
		held = append(held, inner...)
	}
	return passed, slices.CompactFunc(held, slices.Equal), false
}

// commandLine joins a list that has only texts.
func commandLine(items List) (Text, bool) {
	var line Text
	for _, item := range items {
		word, ok := item.(Text)
		if !ok {
			return "", false
		}
		line += word + " "
	}
	return line, true
}

// hasText reports whether a value has a text in it, or a field whose name looks like a credential.
func hasText(value Value) bool {
	switch v := value.(type) {
	case Table:
		return slices.ContainsFunc(v, func(f Field) bool { return hasText(f.Value) || HasCredential(f.Name) })
	case List:
		return slices.ContainsFunc(v, hasText)
	case Text:
		return true
	}
	return false
}
