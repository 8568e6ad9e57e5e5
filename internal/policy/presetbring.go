package policy

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
)

// Bring says which of the user's own settings for an agent a room gets. Its lists of settings hold dotted names, each of which
// may have * in it and stands for all that is below it too.
type Bring struct {
	Files []BroughtFile `toml:"files"` // the weakest first

	Take     []string `toml:"take"`     // the settings whose text comes in; one without text needs no entry
	Commands []string `toml:"commands"` // those of them that are commands or paths, whose files come in too
	Guards   []string `toml:"guards"`   // those that can deny something, and so are named at every start if they stay out
	Skip     []string `toml:"skip"`     // those that stay out unnamed, since the room gets them in another way or has no use for them
	Additive []string `toml:"additive"` // the lists that the agent adds up from its files; of any other, the strongest file's counts
	Env      string   `toml:"env"`      // the table that holds variables

	Scripts  []string          `toml:"scripts"`  // like Preset.Instructions, but a file with a credential in it stays out
	Managed  map[string]string `toml:"managed"`  // an organisation's files and folders, each with its place in the room
	Imports  []string          `toml:"imports"`  // the instructions in which @PATH imports a file
	Flags    []string          `toml:"flags"`    // the agent's flags whose value is a file or a plugin that it reads
	Dotfiles []string          `toml:"dotfiles"` // the names with a dot in front that are copied, as plugins need them
}

// A BroughtFile is a file of settings on the host. One outside the home folder is an organisation's.
type BroughtFile struct {
	From    string   `toml:"from"`    // from ~/, / or $VARIABLE; its last part may have * or {a,b} in it
	Project string   `toml:"project"` // in place of From, a file of the project that git ignores, and that the room therefore lacks
	Var     string   `toml:"var"`     // in place of From, a variable that holds settings as JSON
	Flag    string   `toml:"flag"`    // in place of From, the agent's flag whose value is the file, which keeps its place
	Into    string   `toml:"into"`    // its place in the room, or with / at its end its folder there, if that differs
	Take    []string `toml:"take"`    // adds to Bring.Take, and overrules the same entry of Bring.Skip
	Beats   []string `toml:"beats"`   // the project's files that yield to this one on the host, but not to its place in the room
}

func (b Bring) check() error {
	for _, file := range b.Files {
		if err := file.check(); err != nil {
			return err
		}
	}
	for _, name := range slices.Concat(b.Scripts, b.Imports, slices.Sorted(maps.Keys(b.Managed)), slices.Sorted(maps.Values(b.Managed))) {
		if !isPlace(name) || strings.Contains(name, "*") {
			return fmt.Errorf(`[bring]: %.80q is no file or folder; write one like "~/.agent/hooks"`, name)
		}
	}
	for _, name := range slices.Concat(b.Take, b.Commands, b.Guards, b.Skip, b.Additive) {
		if slices.Contains(strings.Split(name, "."), "") {
			return fmt.Errorf(`[bring]: %.80q cannot name a setting; write one like "hooks.*.command"`, name)
		}
	}
	return nil
}

func (f BroughtFile) check() error {
	needsPlace := f.Into != "" || !isPlace(f.From)
	switch {
	case f.Flag != "":
	case f.Project != "" && !fs.ValidPath(f.Project):
		return fmt.Errorf(`[bring]: %.80q is no path in a project; write one like ".agent/local.json"`, f.Project)
	case f.Project == "" && f.Var == "" && !isPlace(f.From) && !strings.HasPrefix(f.From, "$"):
		return fmt.Errorf(`[bring]: from = %.80q does not start with ~/, / or $VARIABLE; write one like "~/.agent/settings.json"`, f.From)
	case needsPlace && !isPlace(strings.TrimSuffix(f.Into, "/")):
		return fmt.Errorf(`[bring]: %.80q needs a place in the room; write one like into = "~/.agent/settings.json"`, f.From+f.Project+f.Var)
	}
	return nil
}

// isPlace reports whether a name is a clean path from ~/ or /.
func isPlace(name string) bool {
	rest, absolute := strings.CutPrefix(name, "/")
	return inHome(name) || absolute && rest != "." && fs.ValidPath(rest)
}
