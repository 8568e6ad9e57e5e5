package settings

import (
	"slices"
	"time"
)

// A Command has the settings that a command which joins a running room chooses for itself. It has one field for each row
// whose join is ownValue, which ResolveCommand fills and package room applies.
type Command struct {
	Env       map[string]string
	Timeout   time.Duration
	Clipboard *bool // nil means that of the run
}

// ResolveCommand reads the flags that hold for a joining command alone. It reads no file, since the run has done that.
func ResolveCommand(flags Flags, lookupEnv func(string) (string, bool)) (Command, error) {
	if err := flags.Check(); err != nil {
		return Command{}, err
	}
	own := slices.DeleteFunc(slices.Clone(flags), func(f Flag) bool { return !f.isOwn() })
	values := own.parse(Input{LookupEnv: lookupEnv}, nil)
	if err := firstMistake(values); err != nil {
		return Command{}, err
	}
	s := merge(Settings{}, values)
	c := Command{Env: s.Env, Timeout: s.Timeout}
	if _, given := own.Get("clipboard"); given {
		c.Clipboard = &s.Clipboard
	}
	return c, nil
}

// isOwn reports whether a flag holds for a joining command alone.
func (f Flag) isOwn() bool {
	r := rowOfFlag(f.Name)
	return r != nil && r.join == ownValue
}

// Shared returns the flags that a joining command has to have in common with the run: all that ResolveCommand does not read.
func (flags Flags) Shared() Flags { return slices.DeleteFunc(slices.Clone(flags), Flag.isOwn) }

// Conflict names the first of a joining command's flags that the run does not have, or returns "". The flags were typed in
// dir. One that would narrow the room counts too, since it would not hold.
func (s Settings) Conflict(flags Flags, dir string) string {
	flags = flags.Shared()
	for _, f := range flags {
		switch r := rowOfFlag(f.Name); {
		case r == nil:
			return "--" + f.Name
		case r.join == needsOn && f.Value == "false":
		case s.has(r, f.Value):
		case r.join == needsOn:
			return "--" + f.Name
		default:
			return "another --" + f.Name
		}
	}
	for _, f := range flags {
		if r := rowOfFlag(f.Name); dir != s.Sources.dir && r.isRelative(f.Value) {
			return "a relative --mount, --hide or --include from another folder"
		}
	}
	return ""
}

func (r *row) isRelative(text string) bool { return r.relative != nil && r.relative(text) }

// has reports whether a flag with this text would ask for nothing but what the run has.
func (s Settings) has(r *row, text string) bool {
	if r.covers != nil {
		return r.covers(s, text)
	}
	if text != "" && text == r.field.show(&s) {
		return true
	}
	switch r.field.shape() {
	case Switch:
		return false
	case Single:
		v, ok := s.Sources.last(r.key)
		return ok && v.Text == text
	}
	return slices.ContainsFunc(s.Sources.holding(r.key), func(v Value) bool {
		meansTheSame := v.Origin == FromFlag || r.join == repeatsValue && !r.isRelative(text)
		return v.Text == text && meansTheSame
	})
}
