package agent

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
)

// hostSettings are what the agent on the host would start with.
type hostSettings struct {
	agent *agent
	run   Run
	own   layers // only these can say where a key goes
	all   layers // with the project's
}

// A Setting is a value and its origin. It has no Name if nothing sets it.
type Setting struct {
	Name   string
	File   string   // none for a variable of the shell's, or a flag
	Values []string // one, or the items of a list, or the names in a table
}

// Value is the first of the values, or "".
func (s Setting) Value() string { return cmp.Or(s.Values...) }

// String names the setting and leaves out its value, which may be a secret.
func (s Setting) String() string {
	if s.File == "" {
		return s.Name
	}
	return s.Name + " in " + s.File
}

// A layer is one file of settings, or one flag.
type layer struct {
	policy.SettingsSource
	file     string
	values   table
	projects bool // it is the project's, and not the user's own
}

// layers are in order, the strongest first.
type layers []layer

// readSettings reads all that the preset names. One that cannot be read is an error, since it could name another service.
func (a *agent) readSettings(run Run) (*hostSettings, error) {
	s := &hostSettings{agent: a, run: run}
	for _, source := range a.Settings {
		found, err := s.read(source)
		if err != nil {
			return nil, err
		}
		s.all = append(s.all, found...)
	}
	s.own = slices.DeleteFunc(slices.Clone(s.all), func(l layer) bool { return l.projects })
	return s, nil
}

func (s *hostSettings) read(source policy.SettingsSource) (layers, error) {
	arguments := flagValues(s.run.Command[1:], source.Flags)
	argument := cmp.Or(arguments...)
	switch {
	case source.Flags != nil && argument == "":
		return nil, nil
	case source.Assigns:
		return assignments(source, arguments), nil
	case source.Sets != "":
		return layers{{SettingsSource: source, values: nested(source.Sets, argument)}}, nil
	case strings.HasPrefix(argument, "{"):
		values, err := parseJSON(argument)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; correct it", source.Flags[0], err)
		}
		return layers{{SettingsSource: source, values: values}}, nil
	case source.Var != "":
		values, err := parseJSON(os.Getenv(source.Var))
		if err != nil {
			return nil, fmt.Errorf("%s: %w; correct it, or unset it", source.Var, err)
		}
		return layers{{SettingsSource: source, values: values}}, nil
	}
	var found layers
	for _, path := range s.projectPaths(source) {
		l, err := s.readFiles(source, []string{path}, true)
		if err != nil {
			return nil, err
		}
		found = append(found, l...)
	}
	for _, name := range source.Files {
		paths, err := s.paths(name, argument)
		if err != nil {
			return nil, err
		}
		if l, err := s.readFiles(source, paths, false); len(l) > 0 || err != nil {
			return append(found, l...), err
		}
	}
	return found, nil
}

func (s *hostSettings) readFiles(source policy.SettingsSource, paths []string, projects bool) (found layers, err error) {
	for _, path := range paths {
		if _, err := os.Lstat(path); safefs.Absent(err) {
			continue
		}
		l := layer{SettingsSource: source, file: path, projects: projects || s.run.Writable.Changeable(path)}
		l.values, err = readSettings(path, !l.projects)
		switch variable := s.agent.Endpoint.Var; {
		case err == nil:
		case !l.projects || variable == "":
			return nil, s.unreadable(path, err)
		case strings.TrimSpace(os.Getenv(variable)) == "": // or else the user has said which service is meant
			return nil, fmt.Errorf("%w, or export %s with the address that your key is for", s.unreadable(path, err), variable)
		}
		if l.values != nil {
			found = append(found, l)
		}
	}
	return found, nil
}

func (s *hostSettings) unreadable(path string, err error) error {
	return fmt.Errorf("cannot tell which service you use %s with, since %s cannot be read: %s; mend it, or move it away", s.agent.Name, path, reason(err))
}

// projectPaths lists the places of a project's own settings, the nearest first. The home folder's are the user's.
func (s *hostSettings) projectPaths(source policy.SettingsSource) (paths []string) {
	for dir := s.run.Dir; ; dir = filepath.Dir(dir) {
		if !sameFolder(dir, s.agent.home) {
			for _, name := range source.Project {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
		if dir == filepath.Dir(dir) || dir == s.run.Project && !source.Above {
			return paths
		}
	}
}

func sameFolder(a, b string) bool {
	infoA, _ := os.Stat(a)
	infoB, _ := os.Stat(b)
	return os.SameFile(infoA, infoB)
}

// paths says where one of a source's files is on the host. Of several that * or {a,b} matches, the last by name is the strongest.
func (s *hostSettings) paths(name, argument string) ([]string, error) {
	pattern := filepath.Base(name)
	if rest, ok := strings.CutPrefix(name, "$"); ok {
		variable, _, _ := strings.Cut(rest, "/")
		if os.Getenv(variable) == "" {
			return nil, nil
		}
		name = os.Getenv(variable) + rest[len(variable):]
	} else if strings.HasPrefix(name, "~/") {
		if variable := s.agent.movedRelatively(name); variable != "" {
			return nil, fmt.Errorf("cannot tell where %s has its settings, since %s is a relative path; export the full one", s.agent.Name, variable)
		}
		name = s.agent.onHost(name)
	}
	if name = strings.ReplaceAll(name, "{}", argument); !filepath.IsAbs(name) {
		name = filepath.Join(s.run.Dir, name)
	}
	if !strings.ContainsAny(pattern, "*,") {
		return []string{name}, nil
	}
	folder := filepath.Dir(name)
	entries, err := os.ReadDir(folder)
	if err != nil && !safefs.Absent(err) {
		return nil, s.unreadable(folder, err)
	}
	var paths []string
	for _, entry := range slices.Backward(entries) {
		if doublestar.MatchUnvalidated(pattern, entry.Name()) && !hidden(entry.Name()) {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths, nil
}

// flagValues gives the values of the flags, the last first.
func flagValues(args, flags []string) (values []string) {
	for i, arg := range args {
		if arg == "--" {
			break
		}
		for _, flag := range flags {
			switch rest, ok := strings.CutPrefix(arg, flag); {
			case !ok:
			case rest == "" && i+1 < len(args):
				values = append(values, strings.TrimSpace(args[i+1]))
			case strings.HasPrefix(rest, "=") || len(flag) == len("-x"):
				values = append(values, strings.TrimSpace(strings.TrimPrefix(rest, "=")))
			}
		}
	}
	slices.Reverse(values)
	return values
}

// assignments gives a layer for each NAME=VALUE. A value that is not TOML is text.
func assignments(source policy.SettingsSource, arguments []string) (found layers) {
	for _, argument := range arguments {
		values, err := parseTOML(argument)
		if err != nil {
			name, value, _ := strings.Cut(argument, "=")
			values = nested(strings.TrimSpace(name), strings.Trim(value, ` "'`))
		}
		found = append(found, layer{SettingsSource: source, values: values})
	}
	return found
}

// nested makes the table in which a dotted name has a value.
func nested(name string, value any) table {
	first, rest, deeper := strings.Cut(name, ".")
	if deeper {
		value = nested(rest, value)
	}
	return table{first: value}
}

// get looks up a name as presets write it: $VARIABLE, a dotted field, or several with | between them, of which the
// first that has a value counts. If none has, it gives one that is set and empty.
func (ls layers) get(names string) (empty Setting) {
	for name := range strings.SplitSeq(names, "|") {
		var setting Setting
		if variable, ok := strings.CutPrefix(strings.TrimSpace(name), "$"); ok {
			setting = ls.variable(variable)
		} else {
			setting = ls.field(strings.TrimSpace(name))
		}
		if setting.Value() != "" {
			return setting
		} else if setting.Name != "" {
			empty = setting
		}
	}
	return empty
}

// variable lets an exported value overrule the project's, so that users have a way to settle what a project cannot.
func (ls layers) variable(name string) Setting {
	exported := strings.TrimSpace(os.Getenv(name))
	for _, l := range ls {
		if exported != "" && (l.Yields || l.projects) {
			continue
		}
		if values := valuesAt(l.variables(), []string{name}); values != nil {
			return Setting{name, l.file, values}
		}
	}
	if exported == "" {
		return Setting{}
	}
	return Setting{Name: name, Values: []string{exported}}
}

// variables gives the layer's table of variables, or nil.
func (l layer) variables() any {
	if l.Env != "" {
		return l.values[l.Env]
	} else if filepath.Ext(l.file) == ".env" {
		return l.values
	}
	return nil
}

// field looks up a dotted name. A part in braces stands for the value of the setting that it names.
func (ls layers) field(name string) Setting {
	path := strings.Split(name, ".")
	for i, part := range path {
		if other, ok := strings.CutPrefix(part, "{"); ok {
			path[i] = ls.field(strings.TrimSuffix(other, "}")).Value()
		}
	}
	if slices.Contains(path, "") {
		return Setting{}
	}
	for _, l := range ls {
		if values := valuesAt(l.values, path); values != nil {
			return l.expand(Setting{strings.Join(path, "."), l.file, values})
		}
	}
	return Setting{}
}

// valuesAt follows a path, in which * is any name and a number is a place in a list. It gives nil if nothing is there.
func valuesAt(value any, path []string) (values []string) {
	switch v := value.(type) {
	case nil:
	case table:
		if len(path) > 0 && path[0] != "*" {
			return valuesAt(v[path[0]], path[1:])
		}
		names := slices.Sorted(maps.Keys(v))
		if len(path) == 0 {
			return names
		}
		for _, name := range names {
			values = append(values, valuesAt(v[name], path[1:])...)
		}
	case []any:
		for i, item := range v {
			if len(path) == 0 {
				values = append(values, valuesAt(item, nil)...)
			} else if path[0] == strconv.Itoa(i) {
				return valuesAt(item, path[1:])
			}
		}
	default:
		if len(path) == 0 {
			return []string{strings.TrimSpace(fmt.Sprint(v))}
		}
	}
	return values
}

// expand replaces {env:NAME} and {file:PATH}, if the layer is the user's own and has such references. One that leads
// nowhere gives "". The file that held a value becomes its origin.
func (l layer) expand(s Setting) Setting {
	if !l.Expands || l.projects {
		return s
	}
	for i, rest := range s.Values {
		s.Values[i] = ""
		for rest != "" {
			before, reference, opened := strings.Cut(rest, "{")
			reference, rest, _ = strings.Cut(reference, "}")
			var value string
			switch kind, name, _ := strings.Cut(reference, ":"); {
			case !opened:
			case kind == "env":
				value = os.Getenv(name)
			case kind == "file":
				s.File = l.locate(name)
				value, _ = readText(s.File, maxSettings)
			default:
				value = "{" + reference + "}"
			}
			s.Values[i] += before + strings.TrimSpace(value)
		}
	}
	return s
}

// locate gives the full path of a file that the layer refers to.
func (l layer) locate(name string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		home, _ := os.UserHomeDir() // without one, no room starts
		return filepath.Join(home, rest)
	} else if filepath.IsAbs(name) {
		return name
	}
	path, _ := filepath.Abs(filepath.Join(filepath.Dir(l.file), name))
	return path
}
