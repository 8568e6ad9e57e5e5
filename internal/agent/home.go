package agent

import (
	"slices"

	"github.com/agent-room/room/internal/boundary"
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
	blanks := key.blanks
	blanks.Project = r.Project
	blanks.Placeholder = policy.AgentsPlaceholder(secret.Placeholder(r.Seed, key.Var), key.owner)
	return blanks
}

// An Addition is merged into one of the agent's files in the room's home at a start, and is taken out again by the first
// start that lacks it.
type Addition struct {
	Path   string // from the home folder; the file is TOML if its name ends in .toml, and otherwise JSON
	Values table  // anything that encoding/json can write
}

// An Omission is a file that the agent goes without, by its path from ~/ or /.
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

// Furnishing says where Furnish puts things, and what it must keep out of them.
type Furnishing struct {
	Room     Room
	Folder   string           // the room's folder
	Home     *safefs.Dir      // the room's home
	Stranger bool             // the room gets the seeds, and nothing of the user's
	NoMounts bool             // the boundary can show a copy only in the home folder
	Mounts   []boundary.Mount // the run's other mounts, which take precedence
	Private  []string         // the host's files and folders that no room may see
	// LooksSecret reports whether a file looks like a credential. It judges a folder by its name alone, and then dir may be nil.
	LooksSecret func(dir *safefs.Dir, name string, isFolder bool) bool
}

// Furnished is what the room needs besides its home, and what the user is to be told.
type Furnished struct {
	Mounts   []boundary.Mount // of read-only copies
	Omitted  []Omission
	Remarks  []string
	Warnings []string // for a user who has asked for quiet too
}

// Furnish gives the room each agent's seeds, and the user's settings, instructions, scripts and plugins for it. Settings are
// merged into files that the agent can go on writing. The rest are copies, of which what several agents read is mounted once.
func (set Set) Furnish(f Furnishing) (Furnished, error) {
	var all Furnished
	for _, s := range set.setups {
		if s.agent == nil {
			continue
		}
		one, err := s.furnish(f)
		if err != nil {
			return Furnished{}, err
		}
		f.Mounts = slices.Concat(f.Mounts, one.Mounts)
		all.Mounts = append(all.Mounts, one.Mounts...)
		all.Remarks = append(all.Remarks, one.Remarks...)
		all.Warnings = append(all.Warnings, one.Warnings...)
		for _, o := range one.Omitted {
			if !slices.Contains(all.Omitted, o) {
				all.Omitted = append(all.Omitted, o)
			}
		}
	}
	return all, nil
}

func (s Setup) furnish(f Furnishing) (Furnished, error) {
	own := ownSettings{home: homeFiles{}}
	forbids := s.forbidder(f)
	var additions []Addition
	if !f.Stranger {
		var err error
		if own, err = s.readOwnSettings(forbids); err != nil {
			return Furnished{}, err
		}
		if s.additions != nil {
			additions = s.additions(f.Room)
		}
	}
	overruled, err := s.seed(own.home, f.Room, additions)
	if err != nil {
		return Furnished{}, err
	}
	last := readLedger(f.Home, s.agent.Name)
	written, unwritten, err := own.home.write(f.Home, last, s.agent.Name)
	if err != nil {
		return Furnished{}, err
	}
	told := notices{Setup: s, before: last.Told, warnings: own.alerts, omitted: unwritten}
	told.heldSettings(own.held)
	told.overruledSettings(overruled)
	told.beatenSettings(own.beaten)
	told.serversLeftOut(s.serversLeftOut)

	var mounts []boundary.Mount
	if !f.Stranger {
		st, err := s.openStager(f, forbids)
		if err != nil {
			return Furnished{}, err
		}
		defer st.copies.Close()
		if err := st.stageAll(own); err != nil {
			return Furnished{}, err
		}
		mounts = st.mounts
		told.omittedFiles(st.omitted)
	}
	ledger{Files: written, Told: told.told}.save(f.Home, s.agent.Name)
	return Furnished{Mounts: mounts, Omitted: told.omitted, Remarks: told.remarks, Warnings: told.warnings}, nil
}
