package room

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/wire"
	"github.com/agent-room/room/internal/workspace"
)

// An agentPlan is what a run has from the preset of its command.
type agentPlan struct {
	preset *policy.Preset
	key    string // the variable of the preset's key, if it has one
}

// joinCommand gives what to execute for a command that joins the running room, whose plan p is.
func (p *plan) joinCommand(_ *Room, argv []string) ([]string, error) {
	preset, err := policy.PresetFor(argv[0])
	switch {
	case preset == nil:
		return argv, err
	case p.preset == nil || p.preset.Name != preset.Name:
		return nil, fmt.Errorf("the room was not started with %s's key and routes, and joining adds none; stop it first, or use another room with -n NAME", preset.Name)
	}
	return preset.Command(append([]string{p.argv[0]}, argv[1:]...)), nil
}

// readPreset applies the preset that the command's name chooses, if any.
func (p *plan) readPreset(r *Room, o Options) (err error) {
	if p.preset, err = policy.PresetFor(p.argv[0]); p.preset == nil {
		return err
	}
	if err := p.showInstall(r.Place); err != nil {
		return err
	}
	p.argv = p.preset.Command(p.argv)
	maps.Copy(p.env, p.preset.Env)

	// A key for a company's gateway must not go to the vendor instead.
	endpoint := os.Getenv(p.preset.Endpoint.Var)
	if endpoint != "" {
		p.env[p.preset.Endpoint.Var] = endpoint
	}
	routes := p.preset.RoutesAt(cmp.Or(endpoint, p.preset.Endpoint.Default))
	var names []string
	for _, key := range p.preset.Keys { // a named secret that fills a key's variable says more than the preset can
		if slices.ContainsFunc(p.wanted, func(s config.Secret) bool { return s.Var == key.Var && slices.Contains(o.Secrets, s.Name) }) {
			p.key = key.Var
			return nil
		}
	}
	for _, key := range p.preset.Keys {
		if names = append(names, key.Var); strings.TrimSpace(os.Getenv(key.Var)) == "" {
			continue
		}
		grant, err := policy.NewGrant(key.Var, key, routes)
		if err != nil {
			return fmt.Errorf("%s: %w", p.preset.Endpoint.Var, err)
		}
		p.key = key.Var
		return p.wantVariable(r, o, grant)
	}
	return fmt.Errorf("%s needs a key, and a login on the host does not reach a room; export %s, and the room will get a placeholder for it", p.preset.Name, strings.Join(names, " or "))
}

// showInstall gives the room a read-only view of the command, and of its interpreter if it has one.
func (p *plan) showInstall(place Place) error {
	command := p.argv[0]
	if strings.Contains(command, "/") {
		command = place.absolute(command)
	}
	file, err := exec.LookPath(command)
	if err != nil {
		return &wire.Failure{Status: wire.StatusNotFound, Message: fmt.Sprintf("%s: command not found; install it, or put its folder on PATH", p.argv[0])}
	}
	// What is in the project is in the room already, and a link there must not choose what is mounted.
	inProject := func(file string) bool {
		return workspace.Within(file, place.Project.Root) || workspace.Within(realPath(filepath.Dir(file)), place.Project.Root)
	}
	if inProject(file) {
		return nil
	}
	p.argv = append([]string{p.preset.Name}, p.argv[1:]...)
	p.show(place, p.preset.Name, realPath(file))
	if name := envInterpreter(file); name != "" {
		if file, err := exec.LookPath(name); err == nil && !inProject(file) {
			p.show(place, name, realPath(file))
		}
	}
	return nil
}

func (p *plan) show(place Place, name, file string) {
	p.links[name] = file
	view := file
	for dir := filepath.Dir(file); dir != "/"; dir = filepath.Dir(dir) {
		if slices.ContainsFunc(p.preset.Install, func(glob string) bool {
			return dir == place.absolute(glob) || doublestar.MatchUnvalidated(glob, dir[1:])
		}) {
			view = dir
		}
	}
	if workspace.Within(view, place.home) || !inSystem(view) && !workspace.Within(view, place.Project.Root) {
		p.mounts = append(p.mounts, boundary.Mount{Source: view, Target: view})
	}
}

// envInterpreter gives NAME if the file starts with #!/usr/bin/env NAME.
func envInterpreter(file string) string {
	f, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer f.Close()
	head := make([]byte, 128)
	n, _ := f.Read(head)
	line, _, _ := strings.Cut(string(head[:n]), "\n")
	if words := strings.Fields(line); len(words) == 2 && words[0] == "#!/usr/bin/env" && !strings.Contains(words[1], "/") {
		return words[1]
	}
	return ""
}

// seed merges the preset's settings into the room's home, keeping what the agent has stored there.
// It returns the files that it had to leave alone.
func (r *Room) seed(p *plan) (skipped []workspace.Skip, err error) {
	if p.preset == nil {
		return nil, nil
	}
	quote := func(s string) string {
		data, _ := json.Marshal(s)
		return string(data)
	}
	placeholder := secret.Placeholder(r.record.Seed, p.key)
	fill := strings.NewReplacer("{project}", quote(r.Project.Root), "{placeholder_tail}", quote(placeholder[len(placeholder)-20:]))
	err = inDir(filepath.Join(r.dir, homeDir), func(home *safefs.Dir) error {
		for _, s := range p.preset.Seeds {
			const largest = 16 << 20
			old, err := home.ReadFile(s.Path, largest)
			if err != nil && !errors.Is(err, fs.ErrNotExist) || len(old) > 0 && !json.Valid(old) {
				skipped = append(skipped, workspace.Skip{Path: "~/" + s.Path, Reason: "it is not a JSON file, so " + p.preset.Name + " may ask questions"})
				continue
			}
			if merged := mergeJSON(old, []byte(fill.Replace(s.JSON))); !bytes.Equal(merged, old) {
				if err := home.WriteFile(s.Path, merged); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return skipped, err
}

// mergeJSON lays over on top of base, object by object.
func mergeJSON(base, over json.RawMessage) json.RawMessage {
	var baseFields, overFields map[string]json.RawMessage
	if json.Unmarshal(base, &baseFields) != nil || json.Unmarshal(over, &overFields) != nil || baseFields == nil {
		return over
	}
	for name, value := range overFields {
		baseFields[name] = mergeJSON(baseFields[name], value)
	}
	merged, _ := json.Marshal(baseFields) // every part is valid already
	return merged
}
