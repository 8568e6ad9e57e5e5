package policy

import (
	"errors"
	"io/fs"
	"strings"
)

// Sessions says how an agent is asked to resume a session, and where it keeps them: in Files, or in a Database.
type Sessions struct {
	Resume []string `toml:"resume"` // the flags or subcommands that a session's id follows
	Latest []string `toml:"latest"` // the flags, or the words in an id's place, that mean the folder's latest session
	Picker bool     `toml:"picker"` // with no id, the agent shows a list; otherwise it takes the latest

	Files  string `toml:"files"`  // a glob of transcripts, each with a JSON record a line
	Beside bool   `toml:"beside"` // a folder with the transcript's name, less its extension, belongs to it
	Marker string `toml:"marker"` // in place of Folder, the file that names the folder; it is in the glob's first *
	// These are dotted fields of the records. Several can be joined by |.
	ID     string `toml:"id"`
	Folder string `toml:"folder"` // in which the session was started
	Name   string `toml:"name"`   // which the user can give in place of the id
	Title  string `toml:"title"`
	Skip   string `toml:"skip"` // set in a transcript that is no session of the user's, such as a subagent's

	// Only the agent can read its Database. The lists are arguments for it.
	Database string   `toml:"database"`
	List     []string `toml:"list"`   // prints a JSON list of id, folder, title and updated, in milliseconds
	Export   []string `toml:"export"` // prints the session whose id follows
	Import   []string `toml:"import"` // reads the file whose path follows
}

func (s Sessions) check() error {
	inHome := func(name string) bool { return strings.HasPrefix(name, "~/") && fs.ValidPath(name[len("~/"):]) }
	hasFiles := inHome(s.Files) && strings.Contains(s.Files, "/*/") && s.ID != "" && (s.Folder == "") != (s.Marker == "")
	hasDatabase := inHome(s.Database) && len(s.List) > 0 && len(s.Export) > 0 && len(s.Import) > 0
	switch {
	case len(s.Resume) == 0 && s.Files == "" && s.Database == "":
		return nil
	case len(s.Resume) == 0 || hasFiles == hasDatabase || s.Files != "" && s.Database != "":
		return errors.New(`[sessions]: it is not whole; give resume, and either files like "~/.agent/*/*.jsonl" with id and folder, or database with list, export and import`)
	}
	return nil
}
