// Package dotfile reads, screens and merges the settings files of other programs, whose shape it does not know. It touches no file.
//
// A table keeps the order of its fields, since some programs let the last rule that matches win.
package dotfile

import (
	"slices"
	"strings"
)

// A Value is a Table, a List, a Text or a Literal. None is changed once it has been made.
type Value interface{ isValue() }

// A Table is a JSON object or a TOML table. No two of its fields have the same name.
type Table []Field

// A Field is a name in a table, and its value.
type Field struct {
	Name  string
	Value Value
}

// A List is an array.
type List []Value

// A Text is a string.
type Text string

// A Literal is a number, true, false or null as JSON spells it, or a date or a number that only TOML has.
type Literal string

func (Table) isValue()   {}
func (List) isValue()    {}
func (Text) isValue()    {}
func (Literal) isValue() {}

// A Path is the names that lead to a setting. The items of a list share its path.
type Path []string

func (p Path) String() string { return strings.Join(p, ".") }

// with returns the path of a field below p, and shares no memory with p.
func (p Path) with(name string) Path { return append(slices.Clip(p), name) }

func (t Table) index(name string) int {
	return slices.IndexFunc(t, func(f Field) bool { return f.Name == name })
}

// Get returns the value of a field, or nil.
func (t Table) Get(name string) Value {
	if i := t.index(name); i >= 0 {
		return t[i].Value
	}
	return nil
}

// Leaves returns the path of every value that is no table, and of every empty table.
func (t Table) Leaves() []Path {
	var leaves []Path
	for _, f := range t {
		inner, _ := f.Value.(Table)
		if len(inner) == 0 {
			leaves = append(leaves, Path{f.Name})
		}
		for _, leaf := range inner.Leaves() {
			leaves = append(leaves, append(Path{f.Name}, leaf...))
		}
	}
	return leaves
}

// MapTexts returns the table with each text, at any depth, replaced by what f gives for it.
func (t Table) MapTexts(f func(at Path, text string) string) Table {
	return mapTexts(t, nil, f).(Table)
}

func mapTexts(value Value, at Path, f func(Path, string) string) Value {
	switch v := value.(type) {
	case Table:
		mapped := make(Table, len(v))
		for i, field := range v {
			mapped[i] = Field{field.Name, mapTexts(field.Value, at.with(field.Name), f)}
		}
		return mapped
	case List:
		mapped := make(List, len(v))
		for i, item := range v {
			mapped[i] = mapTexts(item, at, f)
		}
		return mapped
	case Text:
		return Text(f(at, string(v)))
	}
	return value
}
