package room

import (
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/agent"
	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/secret"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/workspace/scan"
)

// shelfDir holds the last run's copies of the user's instructions.
const shelfDir = "instructions"

// seed readies the room's home for the agent, if the command is one. It returns the files that it had to leave.
func (r *Room) seed(p *plan) (skipped []scan.Skip, err error) {
	if p.agent == nil {
		return nil, nil
	}
	leave := func(name, reason string) {
		skipped = append(skipped, scan.Skip{Path: "~/" + name, Reason: reason})
	}
	err = inDir(r.Path(state.HomeDir), func(home *safefs.Dir) error {
		for i, key := range p.keys {
			blanks := policy.Blanks{Project: r.inCopy(p.boundary.Boundary, r.Project.Root), Endpoint: key.endpoint, Account: key.account, Placeholder: secret.Placeholder(r.record.Seed, key.Var)}
			env := map[string]string{}
			for name, value := range key.Env {
				env[name] = blanks.Fill(value)
			}
			env[key.Var] = blanks.Placeholder // a named secret may fill another of its names
			maps.Copy(env, p.env)
			p.env = env

			seeds := key.Seeds
			if i == 0 {
				seeds = slices.Concat(p.agent.Seeds, seeds)
			}
			for _, s := range seeds {
				if obstacle, err := agent.Sow(home, s, blanks); err != nil {
					return err
				} else if obstacle != "" {
					leave(s.Path, obstacle+", so "+p.agent.Name+" may ask questions; mend or remove it in the room")
				}
			}
		}
		if p.policy.Stack == policy.Stranger { // whose code is not to read them
			return nil
		}
		return r.showInstructions(p, home, leave)
	})
	return skipped, err
}

// showInstructions mounts copies of the user's instructions in the room's home.
func (r *Room) showInstructions(p *plan, home *safefs.Dir, leave func(name, reason string)) error {
	shelf := r.Path(shelfDir)
	p.mounts = slices.DeleteFunc(p.mounts, func(m boundary.Mount) bool { return hostpath.Within(m.Source, shelf) }) // a start may be tried twice
	if err := inDir(r.Folder, func(dir *safefs.Dir) error { return errors.Join(dir.RemoveAll(shelfDir), dir.Mkdir(shelfDir, 0o700)) }); err != nil {
		return err
	}
	given := p.mounts
	return inDir(shelf, func(to *safefs.Dir) error {
		for _, name := range p.agent.Shelve(agent.Shelf{To: to, Forbids: p.forbidder(r), Secret: scan.LooksSecret, Left: leave}) {
			m := boundary.Mount{Source: filepath.Join(shelf, name), Target: filepath.Join(r.Home, name)}
			switch {
			case slices.ContainsFunc(given, func(g boundary.Mount) bool {
				return hostpath.Overlap(m.Target, g.Target)
			}):
			case hostpath.Within(m.Target, r.Project.Root) || !canMount(to, home, name):
				leave(name, "the room has something else in its place")
			default:
				p.mounts = append(p.mounts, m)
			}
		}
		return nil
	})
}

// canMount reports whether the room has left no link, and nothing of the other kind, where name is to be mounted.
func canMount(from, home *safefs.Dir, name string) bool {
	source, _ := from.Stat(name)
	if home.MkdirAll(filepath.Dir(name)) != nil {
		return false
	}
	point, err := home.Stat(name)
	return errors.Is(err, fs.ErrNotExist) || err == nil && point.Mode.Type() == source.Mode.Type()
}

// forbidder gives the judge of which of the host's paths can be taken as instructions.
func (p *plan) forbidder(r *Room) func(path string) string {
	private := []string{r.State, config.Dir(r.Home)}
	for _, key := range p.agent.Keys {
		if login := p.agent.Login(key); login != nil {
			private = append(private, login.Path)
		}
	}
	private = append(private, p.settings.DefinedSecrets.Files()...)
	for i := range private {
		private[i] = hostpath.Real(private[i])
	}
	return func(path string) string {
		resolved := hostpath.Real(path)
		switch {
		case p.changeable(r, path):
			return "it is in the project, or a room could have changed it"
		case hostpath.Within(hostpath.Real(r.Home), resolved) || hostpath.Within(r.Project.Root, resolved):
			return "it holds your home folder or the project"
		case scan.LooksSecret(nil, resolved[1:], true), // as a folder, it is judged by name alone
			slices.ContainsFunc(private, func(file string) bool { return hostpath.Overlap(file, resolved) }):
			return "it would show a credential or room's own files"
		}
		return ""
	}
}
