package mcp

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/agent-room/room/internal/dotfile"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/text"
)

// A Host is the user's machine, and where on it they are working.
type Host struct {
	Home, Project, Dir string
	Writable           hostpath.Writable
	InWindows          func(path string) bool // under WSL, the path leads to a part of Windows that a room may not reach
}

// A Layer is one file of the user's own settings for an agent.
type Layer struct {
	File   string
	Values Table
}

// Read returns the servers that the layers define for the project and do not switch off, by name. The layers are in order,
// the strongest first.
func Read(h Host, preset *policy.Preset, layers []Layer) []Server {
	format := preset.MCP
	layers = slices.DeleteFunc(slices.Clone(layers), func(l Layer) bool { return format.File != "" && filepath.Base(l.File) != format.File })
	found := map[string]reader{}
	for _, f := range slices.Backward(h.find(layers, format.Tables)) {
		definitions, _ := f.value.(Table)
		for name, value := range definitions {
			fields, _ := value.(Table)
			r := reader{Host: h, file: f.file, fields: Table{}, server: Server{Name: name, Project: f.project, agent: preset.Name, format: format}}
			if weaker, has := found[name]; has && !definesServer(format, fields) { // it only adjusts the weaker one
				r = weaker
			}
			maps.Copy(r.fields, fields)
			found[name] = r
		}
	}
	disabled, enabled := names(h.find(layers, format.Disabled)), names(h.find(layers, format.Enabled))
	var servers []Server
	for _, name := range slices.Sorted(maps.Keys(found)) {
		r := found[name]
		off := r.fields["enabled"] == false || slices.Contains(disabled, name) || len(enabled) > 0 && !slices.Contains(enabled, name)
		if !off && definesServer(format, r.fields) {
			servers = append(servers, r.read())
		}
	}
	return servers
}

func definesServer(format policy.MCPFormat, fields Table) bool {
	return fields[format.Command] != nil || slices.ContainsFunc(format.URL, func(key string) bool { return fields[key] != nil })
}

// A finding is the value at a dotted name in one layer.
type finding struct {
	value   any
	file    string
	project string // what {project} stood for, if the name has it
}

// find looks dotted names up in every layer, and returns the strongest first.
func (h Host) find(layers []Layer, names []string) (found []finding) {
	for _, l := range layers {
		for _, name := range names {
			projects := []string{""}
			if strings.Contains(name, "{project}") {
				projects = slices.Compact([]string{h.Dir, h.Project})
			}
			for _, project := range projects {
				var value any = l.Values
				for key := range strings.SplitSeq(name, ".") {
					table, _ := value.(Table)
					value = table[strings.ReplaceAll(key, "{project}", project)]
				}
				if value != nil {
					found = append(found, finding{value, l.File, project})
				}
			}
		}
	}
	return found
}

func names(lists []finding) (all []string) {
	for _, list := range lists {
		items, _ := list.value.([]any)
		for _, item := range items {
			all = append(all, fmt.Sprint(item))
		}
	}
	return all
}

// A reader takes the fields of one definition apart. It removes each field that it has understood.
type reader struct {
	Host
	file   string
	fields Table
	server Server
}

func (r *reader) read() Server {
	f := r.server.format
	r.readCommand(slices.Concat(r.texts(f.Command), r.texts(f.Args)))
	for _, dir := range r.texts(f.Dir) {
		r.add(r.expand(part{place: inDir, key: f.Dir, label: f.Dir}, dir))
	}
	for _, key := range f.URL {
		for _, address := range r.texts(key) {
			r.add(r.expand(part{place: inURL, key: key, label: "address"}, address))
		}
	}
	r.eachPair(f.Env, func(name, value string) { r.add(r.expand(part{place: inEnv, key: name, label: name}, value)) })
	for _, name := range r.texts(f.PassVars) {
		if os.Getenv(name) != "" || namesSecret(name) {
			r.add(fromVariable(part{place: inEnv, key: name, label: name}, name))
		}
	}
	r.eachPair(f.Headers, func(name, value string) { r.add(r.expand(part{place: inHeader, key: name, label: name}, value)) })
	r.eachPair(f.HeaderVars, func(name, variable string) {
		r.add(fromVariable(part{place: inHeader, key: name, label: name}, variable))
	})
	for _, variable := range r.texts(f.BearerVar) {
		r.add(fromVariable(part{place: inHeader, key: "Authorization", label: "Authorization", prefix: "Bearer "}, variable))
	}
	for _, key := range slices.Sorted(maps.Keys(r.fields)) {
		isKept := slices.Contains(f.Keeps, key) && !dotfile.HasCredential(fmt.Sprint(r.fields[key]))
		if !isKept && !isSwitchOrCount(key, r.fields[key]) {
			r.refuse(key)
		}
	}
	if len(r.server.at(inURL))+min(len(r.server.at(inCommand)), 1) != 1 {
		r.server.obstacle = "it needs either one command or one address; correct it in the agent's settings"
	}
	r.server.options = r.fields
	return r.server
}

func isSwitchOrCount(key string, value any) bool {
	switch value.(type) {
	case nil, bool:
		return true
	case int64, float64:
		return !namesSecret(key)
	}
	return false
}

func (r *reader) refuse(key string) {
	r.server.obstacle = cmp.Or(r.server.obstacle, fmt.Sprintf("room cannot tell whether its field %.40q holds a secret; remove that, or add the server in the room", text.Variable(key)))
}

func (r *reader) take(key string) any {
	value := r.fields[key]
	delete(r.fields, key)
	return value
}

// texts takes a field that is text or a list of text.
func (r *reader) texts(key string) (texts []string) {
	value := r.take(key)
	items, isList := value.([]any)
	if !isList && value != nil {
		items = []any{value}
	}
	for _, item := range items {
		if s, ok := item.(string); ok {
			texts = append(texts, s)
		} else {
			r.refuse(key)
		}
	}
	return texts
}

// eachPair takes a field that is a table of text, and visits its pairs by name.
func (r *reader) eachPair(key string, visit func(name, value string)) {
	value := r.take(key)
	pairs, isTable := value.(Table)
	if !isTable && value != nil {
		r.refuse(key)
	}
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		if s, ok := pairs[name].(string); ok {
			visit(name, s)
		} else {
			r.refuse(key)
		}
	}
}

func (r *reader) readCommand(words []string) {
	flag := "" // that the next word may be the value of
	for i, word := range words {
		p := part{place: inCommand, key: flag, label: fmt.Sprint("argument-", i)}
		flag = ""
		if name, value, assigns := strings.Cut(word, "="); isFlag(name) && assigns {
			p.key, p.prefix, word = name, name+"=", value
		} else if isFlag(word) {
			p.key, flag = "", word
		}
		if strings.HasPrefix(p.key, "--") && !slices.Contains(labels(r.server.parts), p.key) {
			p.label = p.key
		}
		r.add(r.expand(p, word))
	}
}

// add judges a part, and adds it to the server.
func (r *reader) add(p part) {
	if p.place == inEnv && slices.Contains(roomVariables, p.key) { // the room has its own
		return
	}
	if p.class != token {
		p.class = r.judge(p, r.server.at(inCommand))
	}
	r.server.parts = append(r.server.parts, p)
}

func fromVariable(p part, name string) part {
	p.from = secret.Source{Kind: secret.Env, Ref: name}
	p.value = secret.New(os.Getenv(name))
	if namesSecret(name) || p.value.Reveal() == "" {
		p.class = token
	}
	return p
}

// referencePatterns match each form of reference. The first group is what it names, and the second is a default.
var referencePatterns = map[string]string{
	policy.BracedReference: `\$\{(\w+)(?::-([^}]*))?\}`,
	policy.BareReference:   `\$([A-Za-z_]\w*)()`,
	policy.EnvReference:    `\{env:(\w+)()\}`,
	policy.FileReference:   `\{file:([^}]+)()\}`,
}

// expand gives a part the value that the agent would on the host. It is a token if it refers to a file or to a secret's variable.
func (r *reader) expand(p part, written string) part {
	if words := strings.FieldsFunc(written, isBlank); len(words) > 1 && isOneOf(schemes, words[0]) {
		p.prefix += words[0] + " "
		p.class = token
		written = strings.Join(words[1:], " ")
	}
	value := written
	for _, form := range r.server.format.References {
		if !strings.ContainsAny(value, "${") {
			break
		}
		pattern := regexp.MustCompile(referencePatterns[form])
		value = pattern.ReplaceAllStringFunc(value, func(reference string) string {
			groups := pattern.FindStringSubmatch(reference)
			referred := fromVariable(part{}, groups[1])
			if form == policy.FileReference {
				referred = r.fromFile(groups[1])
			} else if groups[2] != "" && referred.value.Reveal() == "" {
				return groups[2]
			}
			if reference == written {
				p.from = referred.from
			}
			p.class = max(p.class, referred.class)
			return referred.value.Reveal()
		})
	}
	p.value = secret.New(value)
	return p
}

// isBlank also matches the no-break and zero-width spaces that come along when a token is copied from a web page.
func isBlank(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

func (r *reader) fromFile(name string) part {
	path := hostpath.Absolute(name, filepath.Dir(r.file), r.Home)
	p := part{class: token, from: secret.Source{Kind: secret.File, Ref: path}}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || r.Writable.Changeable(path) {
		return p
	}
	if file, err := os.Open(path); err == nil {
		defer file.Close()
		p.value, _ = secret.Read(file) // a token with no value keeps its server out
	}
	return p
}
