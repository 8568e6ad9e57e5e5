package policy

import (
	"errors"
	"slices"
	"strings"
)

// An MCPFormat says where an agent's settings define its MCP servers, and what the fields of a definition are called.
// In the dotted names of Tables, Disabled and Enabled, {project} stands for the project's folder.
type MCPFormat struct {
	File     string   `toml:"file"`     // the base name of the files of settings that count; none means all
	Tables   []string `toml:"tables"`   // that hold servers by name, the strongest first; the room's are in the last
	Disabled []string `toml:"disabled"` // lists of the servers that are switched off
	Enabled  []string `toml:"enabled"`  // lists that, if they are set, switch all others off
	Path     string   `toml:"path"`     // the room's file, from its home folder

	Command string   `toml:"command"` // the program, or a list of it and its arguments if there is no Args
	Args    string   `toml:"args"`
	Env     string   `toml:"env"`
	Dir     string   `toml:"dir"`
	URL     []string `toml:"url"`
	Headers string   `toml:"headers"`
	Keeps   []string `toml:"keeps"` // other fields whose text is no secret

	// These fields name variables of the host.
	BearerVar  string `toml:"bearer_var"`  // one that holds a bearer token
	HeaderVars string `toml:"header_vars"` // one for each header
	PassVars   string `toml:"pass_vars"`   // those that the server inherits

	References []string `toml:"references"`  // those of the Reference forms that the agent expands
	FiltersEnv bool     `toml:"filters_env"` // a server inherits only some of the agent's variables
}

// The forms in which a definition can refer to a value elsewhere.
const (
	BracedReference = "${VAR}"
	BareReference   = "$VAR"
	EnvReference    = "{env:VAR}"
	FileReference   = "{file:PATH}"
)

func (f MCPFormat) check() error {
	forms := []string{BracedReference, BareReference, EnvReference, FileReference}
	switch {
	case len(f.Tables) == 0:
		return nil
	case !inHome("~/"+f.Path) || strings.HasPrefix(f.Path, "~"):
		return errors.New(`[mcp]: path is no path from the home folder; write one like ".agent/settings.json"`)
	case strings.ContainsAny(f.Tables[len(f.Tables)-1], ".{"):
		return errors.New(`[mcp]: the last of tables is the room's; give it a plain name, as in "mcpServers"`)
	case f.Command == "" || f.Env == "":
		return errors.New(`[mcp]: name a server's fields, as in command = "command" and env = "env"`)
	case slices.ContainsFunc(f.References, func(form string) bool { return !slices.Contains(forms, form) }):
		return errors.New("[mcp]: references: use only " + strings.Join(forms, ", "))
	}
	return nil
}
