package agent

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/boundary"
	"github.com/agent-room/room/internal/config"
	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/secret"
)

// StagingDir is the folder, in a room's own, that holds the last copies of the user's instructions, in a folder for each agent.
const StagingDir = "instructions"

// A Room is what an agent's variables and seed files say of the room.
type Room struct {
	Project string // the path at which the room has the project
	Seed    string // from which the placeholders of its secrets are derived
}

func (r Room) blanks(key chosenKey) policy.Blanks {
	placeholder := policy.AgentsPlaceholder(secret.Placeholder(r.Seed, key.Var), key.owner)
	return policy.Blanks{Project: r.Project, Endpoint: key.endpoint, Account: key.account, Placeholder: placeholder}
}

// An Addition is merged into one of the agent's files in the room's home at a start, and is taken out again by the first
// start that lacks it.
type Addition struct {
	Path   string // from the home folder; the file is TOML if its name ends in .toml, and otherwise JSON
	Values table  // anything that encoding/json can write
}

// An Omission is a file that the agent goes without, by its path from the home folder.
type Omission struct{ Name, Reason string }

// KeyEnv returns the variables that give the agent the placeholders of its keys. They yield to those of the Contribution.
func (s Setup) KeyEnv(room Room) map[string]string {
	env := map[string]string{}
	for _, key := range slices.Backward(s.keys) { // so that the first key wins
		blanks := room.blanks(key)
		for name, value := range key.Env {
			env[name] = blanks.Fill(value)
		}
		env[key.Var] = blanks.Placeholder // the secret's own variable may be another of the key's names
	}
	return env
}

// SeedHome merges the preset's seed files into the room's home, so that the agent starts without asking questions.
func (s Setup) SeedHome(home *safefs.Dir, room Room) ([]Omission, error) {
	var omitted []Omission
	for i, key := range s.keys {
		seeds := key.Seeds
		if i == 0 {
			seeds = slices.Concat(s.agent.Seeds, seeds)
		}
		for _, seed := range seeds {
			obstacle, err := mergeSeed(home, seed, room.blanks(key))
			if err != nil {
				return nil, err
			}
			if obstacle != "" {
				omitted = append(omitted, Omission{seed.Path, obstacle + ", so " + s.agent.Name + " may ask questions; mend or remove it in the room"})
			}
		}
	}
	if s.additions == nil {
		return omitted, nil
	}
	for _, addition := range s.additions(room) {
		seed, err := addition.seed()
		if err != nil {
			return nil, err
		}
		obstacle, err := mergeSeed(home, seed, policy.Blanks{})
		if err != nil {
			return nil, err
		}
		if obstacle != "" {
			omitted = append(omitted, Omission{seed.Path, obstacle + "; mend or remove it in the room"})
		}
	}
	return omitted, nil
}

// Staging says where StageInstructions puts its copies, and what it must keep out of them.
type Staging struct {
	Folder  string           // the room's folder
	Home    *safefs.Dir      // the room's home
	Mounts  []boundary.Mount // the run's other mounts, which take precedence
	Private []string         // the host's files and folders that no room may see
	// LooksSecret reports whether a file looks like a credential. It judges a folder by its name alone, and then dir may be nil.
	LooksSecret func(dir *safefs.Dir, name string, isFolder bool) bool
}

// StageInstructions copies the user's instructions and skills for the agent, and returns the mounts that show the copies in
// the room's home. A mount of the originals would also show what is kept among them, such as a repository's credentials or
// a socket, and all that is put there later.
func (s Setup) StageInstructions(staging Staging) ([]boundary.Mount, []Omission, error) {
	if s.agent == nil {
		return nil, nil, nil
	}
	copies, err := emptyStaging(staging.Folder, s.agent.Name)
	if err != nil {
		return nil, nil, err
	}
	defer copies.Close()
	c := &copier{to: copies, forbids: s.forbidder(staging), looksSecret: staging.LooksSecret}
	var mounts []boundary.Mount
	for _, name := range c.copyInstructions(s.agent) {
		m := boundary.Mount{Source: filepath.Join(staging.Folder, StagingDir, s.agent.Name, name), Target: filepath.Join(s.run.Home, name)}
		switch {
		case slices.ContainsFunc(staging.Mounts, func(other boundary.Mount) bool { return hostpath.Overlap(m.Target, other.Target) }):
		case hostpath.Within(m.Target, s.run.Project) || !canMount(copies, staging.Home, name):
			c.omit(name, "the room has something else in its place")
		default:
			mounts = append(mounts, m)
		}
	}
	return mounts, c.omitted, nil
}

func emptyStaging(folder, agentName string) (*safefs.Dir, error) {
	room, err := safefs.Open(folder)
	if err != nil {
		return nil, err
	}
	defer room.Close()
	own := StagingDir + "/" + agentName
	if err := room.MkdirAll(StagingDir); err != nil {
		return nil, err
	}
	if err := room.RemoveAll(own); err != nil {
		return nil, err
	}
	if err := room.Mkdir(own, 0o700); err != nil {
		return nil, err
	}
	return safefs.Open(filepath.Join(folder, own))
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

// forbidder returns a function that says why a path of the host cannot be taken as instructions, or returns "".
func (s Setup) forbidder(staging Staging) func(path string) string {
	private := slices.Concat(staging.Private, []string{config.Dir(s.run.Home)}, s.agent.loginFiles())
	for i := range private {
		private[i] = hostpath.Real(private[i])
	}
	return func(path string) string {
		resolved := hostpath.Real(path)
		switch {
		case s.run.Writable.Changeable(path):
			return "it is in the project, or a room could have changed it"
		case hostpath.Within(hostpath.Real(s.run.Home), resolved) || hostpath.Within(s.run.Project, resolved):
			return "it holds your home folder or the project"
		case staging.LooksSecret(nil, resolved[1:], true),
			slices.ContainsFunc(private, func(file string) bool { return hostpath.Overlap(file, resolved) }):
			return "it would show a credential or room's own files"
		}
		return ""
	}
}
