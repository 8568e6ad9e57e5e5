package config

import (
	"fmt"
	"reflect"
	"slices"
)

// A Schema lists the keys that a file can have at its top.
type Schema []Key

// A Key is a name at the top of a file, and the form of its value.
type Key struct {
	Name string
	Kind Kind
}

// A Kind is the form of a value.
type Kind int

// The kinds. The spaces around a text or an item are dropped, unless its kind says otherwise.
const (
	Text         Kind = iota + 1
	Number            // with or without quotes
	Switch            // true or false
	Texts             // a list of text
	SparseTexts       // a list of text, whose empty items are dropped
	Assignments       // a list of NAME or NAME=VALUE, in which a VALUE keeps its spaces
	Ports             // a list of numbers, with or without quotes
	SecretTables      // the [secrets.NAME] tables, which only SecretsKey can be
	ImportTables      // the [mcp.NAME] tables, which only ImportsKey can be
)

// SecretsKey is the key of the named secrets.
const SecretsKey = "secrets"

// A number can be written with or without quotes.
type number string

// goType returns the type that a value of the kind would be decoded into.
func (k Kind) goType() reflect.Type {
	switch k {
	case Number:
		return reflect.TypeFor[number]()
	case Switch:
		return reflect.TypeFor[bool]()
	case Texts, SparseTexts, Assignments:
		return reflect.TypeFor[[]string]()
	case Ports:
		return reflect.TypeFor[[]number]()
	case SecretTables:
		return reflect.TypeFor[map[string]secretTable]()
	case ImportTables:
		return reflect.TypeFor[Imports]()
	}
	return reflect.TypeFor[string]()
}

// goType returns the struct that a whole file would be decoded into.
func (s Schema) goType() reflect.Type {
	fields := make([]reflect.StructField, len(s))
	for i, key := range s {
		fields[i] = reflect.StructField{
			Name: fmt.Sprint("Key", i),
			Type: key.Kind.goType(),
			Tag:  reflect.StructTag(fmt.Sprintf("toml:%q", key.Name)),
		}
	}
	return reflect.StructOf(fields)
}

// kindOf returns the kind of a key, or 0 if the schema lacks it.
func (s Schema) kindOf(name string) Kind {
	if i := slices.IndexFunc(s, func(key Key) bool { return key.Name == name }); i >= 0 {
		return s[i].Kind
	}
	return 0
}
