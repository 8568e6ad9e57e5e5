package settings

import (
	"fmt"
	"slices"

	"github.com/agent-room/room/internal/config"
)

// A Flag is a setting as it was typed on the command line. The Value of a switch is "true" or "false".
type Flag struct{ Name, Value string }

// String spells the flag as one argument.
func (f Flag) String() string { return "--" + f.Name + "=" + f.Value }

// Flags are the settings of one command line. A flag that is no List is in it at most once.
type Flags []Flag

// Arguments spells the flags for a command line.
func (flags Flags) Arguments() []string {
	var arguments []string
	for _, f := range flags {
		arguments = append(arguments, f.String())
	}
	return arguments
}

// Get returns the last value of a flag, and whether the flag was given.
func (flags Flags) Get(name string) (value string, given bool) {
	for _, f := range slices.Backward(flags) {
		if f.Name == name {
			return f.Value, true
		}
	}
	return "", false
}

// Check refuses a flag that is no setting, and an empty value where that would pass for no flag at all.
func (flags Flags) Check() error {
	for _, f := range flags {
		r := rowOfFlag(f.Name)
		if r == nil {
			return fmt.Errorf("there is no flag --%.80s; drop it", f.Name)
		}
		if f.Value == "" && r.ifEmpty != "" {
			return fmt.Errorf("--%s is empty; %s", f.Name, r.ifEmpty)
		}
	}
	return nil
}

// parse returns a Value for each of the flags, which have passed Check.
func (flags Flags) parse(in Input, secrets config.Secrets) []Value {
	var values []Value
	for _, f := range flags {
		r := rowOfFlag(f.Name)
		v := Value{Key: r.key, Text: f.Value, Origin: FromFlag, row: r}
		values = append(values, v.parse(in, secrets))
	}
	return values
}

// A FlagSpec is what a command line needs in order to offer a setting.
type FlagSpec struct {
	Name        string
	Help        string
	Shape       Shape
	OnByDefault bool // of a Switch
	Hidden      bool
	Choices     func() []string // what a shell completes; may be nil
	Lookup      Lookup
}

// A Lookup names a store of the user's in which the values of a flag are found.
type Lookup int

// The stores. The zero value is none.
const (
	SecretNames Lookup = iota + 1
	ImageNames
)

// FlagSpecs lists the settings that have a flag.
func FlagSpecs() []FlagSpec {
	usual := defaults(Room{}, "")
	var specs []FlagSpec
	for _, r := range table {
		if r.flag == "" {
			continue
		}
		specs = append(specs, FlagSpec{
			Name:        r.flag,
			Help:        r.help,
			Shape:       r.field.shape(),
			OnByDefault: r.field.show(&usual) == "true",
			Hidden:      r.hidden,
			Choices:     r.choices,
			Lookup:      r.lookup,
		})
	}
	return specs
}
