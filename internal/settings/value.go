package settings

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/text"
)

// An Origin is where a value comes from.
type Origin string

// The origins. Each beats those before it.
const (
	FromDefault Origin = "default"
	FromUser    Origin = "user"
	FromProject Origin = "project"
	FromRoom    Origin = "room" // room allow and room deny, and what was fixed when the room was made
	FromFlag    Origin = "flag"
)

// A Value is one value of a setting, or one item of its list, with where it comes from and whether it holds.
type Value struct {
	Key     string `json:"key"`
	Text    string `json:"value"` // as it was written; a secret's is its name
	Line    int    `json:"line,omitempty"`
	Origin  Origin `json:"origin"`
	File    string `json:"file,omitempty"`
	LeftOut string `json:"left_out,omitempty"` // why it does not hold

	row      *row
	parsed   *Settings // only the row's field is set, and only to this value
	mistake  error     // from the parser; it stops a run only if the value holds
	announce bool      // each run says that the value is left out
}

// parse returns v with its text parsed by its row.
func (v Value) parse(in Input, secrets config.Secrets) Value {
	v.parsed = new(Settings)
	v.mistake = v.row.field.parse(raw{Value: v, in: in, secrets: secrets}, v.parsed)
	return v
}

// Location names a file's value as FILE:LINE.
func (v Value) Location() string { return fmt.Sprintf("%s:%d", v.File, v.Line) }

// locate puts the file, line and key of a file's value in front of an error.
func (v Value) locate(err error) error {
	return fmt.Errorf("%s: line %d: %s: %w", v.File, v.Line, v.Key, err)
}

func (v Value) holds() bool { return v.LeftOut == "" }

// Sources are the values that a run's settings were made of, with those that were left out.
type Sources struct {
	UserFile    string // its path, whether or not it exists
	ProjectFile string // likewise; empty under the stranger stack, which does not read it
	Trust       Trust
	Values      []Value // in order of precedence, the weakest first

	dir string // in which the flags were typed
}

// holding returns the values of one setting that hold.
func (s Sources) holding(key string) []Value {
	var values []Value
	for _, v := range s.Values {
		if v.Key == key && v.holds() {
			values = append(values, v)
		}
	}
	return values
}

// last returns the strongest value of a setting that holds, if there is one.
func (s Sources) last(key string) (Value, bool) {
	values := s.holding(key)
	if len(values) == 0 {
		return Value{}, false
	}
	return values[len(values)-1], true
}

// hasFlag reports whether a setting was given on the command line.
func (s Sources) hasFlag(key string) bool {
	v, _ := s.last(key)
	return v.Origin == FromFlag
}

// Withheld lists the keys that the project's file would get if it were trusted.
func (s Sources) Withheld() []string {
	var keys []string
	for _, v := range s.Values {
		if v.LeftOut == notTrusted && !slices.Contains(keys, v.Key) {
			keys = append(keys, v.Key)
		}
	}
	return keys
}

// Remarks returns what a run says of the values that were left out. A project's file gets one remark for each reason,
// however long it is.
func (s Settings) Remarks(p Place) []string {
	var remarks []string
	if keys := s.Sources.Withheld(); len(keys) > 0 {
		state := "is not trusted"
		if s.Sources.Trust == Changed {
			state = "has changed since you trusted it"
		}
		remarks = append(remarks, fmt.Sprintf("%s %s, so it only denies and hides (left out: %s); to review it: %s",
			config.ProjectFile, state, text.List(keys), p.Command("trust")))
	}
	saidOfProject := map[string]bool{}
	for _, v := range s.Sources.Values {
		if !v.announce || v.Origin == FromProject && saidOfProject[v.LeftOut] {
			continue
		}
		saidOfProject[v.LeftOut] = v.Origin == FromProject
		remarks = append(remarks, fmt.Sprintf("the configuration's %s is left out: %s (%s:%d)", v.describe(), v.LeftOut, filepath.Base(v.File), v.Line))
	}
	return remarks
}

// describe names a value in a sentence.
func (v Value) describe() string {
	switch v.Key {
	case KeyAllow:
		return fmt.Sprintf("rule %.80q", v.Text)
	case config.SecretsKey:
		return "table of secrets"
	case config.ImportsKey:
		return "table of an MCP server"
	}
	return fmt.Sprintf("%s %.80q", v.Key, v.Text)
}
