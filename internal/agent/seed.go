package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/agent-room/room/internal/dotfile"
	"github.com/agent-room/room/internal/policy"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/text"
)

// A homeFile is all that a start puts in one of the agent's files of settings in the room's home.
type homeFile struct {
	format dotfile.Format
	values dotfile.Table
	users  bool // some of the values are the user's own, so the run cannot go without them
}

// homeFiles are by their paths from the home folder.
type homeFiles map[string]homeFile

// everyList has a seed or an addition take nothing from a list of the user's.
var everyList = dotfile.Patterns{"*"}

// lay puts values on top of what a file has so far, and joins the lists that additive names.
func (files homeFiles) lay(name string, format dotfile.Format, values dotfile.Table, additive dotfile.Patterns) {
	file := files[name]
	file.format = format
	file.values, _ = dotfile.Join(file.values, values, additive)
	files[name] = file
}

// seed lays the additions and the preset's seeds over the user's settings, so that the agent starts without asking questions.
// It returns the user's settings that the seeds have overruled.
func (s Setup) seed(files homeFiles, room Room, additions []Addition) (overruled []heldSetting, err error) {
	users := maps.Clone(files)
	for _, addition := range additions {
		data, err := json.Marshal(addition.Values)
		if err != nil {
			return nil, err
		}
		values, err := dotfile.JSON.Parse(string(data))
		if err != nil {
			return nil, fmt.Errorf("the settings for ~/%s: %w", addition.Path, err)
		}
		files.lay(addition.Path, dotfile.FormatOf(addition.Path), values, everyList)
	}
	for i, key := range s.keys {
		seeds := key.Seeds
		if i == 0 {
			seeds = slices.Concat(s.agent.Seeds, seeds)
		}
		for _, seed := range seeds {
			if seed.Unless != "" && users[seed.Path].values.Get(seed.Unless) != nil {
				continue
			}
			format, template := formatOf(seed)
			values, err := format.Parse(room.blanks(key).Fill(template))
			if err != nil {
				return nil, fmt.Errorf("the seed for ~/%s: %w", seed.Path, err)
			}
			files.lay(seed.Path, format, values, everyList)
			_, replaced := dotfile.Join(users[seed.Path].values, values, everyList)
			for _, at := range replaced {
				overruled = append(overruled, heldSetting{file: "~/" + seed.Path, at: at})
			}
		}
	}
	return overruled, nil
}

func formatOf(seed policy.Seed) (format dotfile.Format, template string) {
	if seed.TOML != "" {
		return dotfile.TOML, seed.TOML
	}
	return dotfile.JSON, seed.JSON
}

// A ledger says what the last start put in a room's home for one agent. It is kept in that home, so that it follows snapshots and
// forks. A room that edits it can only change settings of its own.
type ledger struct {
	Files map[string]ledgerEntry `json:"files"`
	Told  []string               `json:"told"` // what the user has been told once
}

type ledgerEntry struct {
	Format dotfile.Format `json:"format"`
	Leaves []dotfile.Path `json:"leaves"`
}

const (
	maxLedger      = 1 << 20
	maxLedgerFiles = 256
)

func ledgerName(agentName string) string { return ".room-settings/" + agentName + ".json" }

// readLedger gives an empty ledger in place of one that is missing or damaged.
func readLedger(home *safefs.Dir, agentName string) ledger {
	var l ledger
	data, err := home.ReadFile(ledgerName(agentName), maxLedger)
	if err != nil || json.Unmarshal(data, &l) != nil || len(l.Files) > maxLedgerFiles {
		return ledger{}
	}
	maps.DeleteFunc(l.Files, func(name string, _ ledgerEntry) bool { return !fs.ValidPath(name) })
	return l
}

// save does nothing if the room has put something in the ledger's way. Settings that the user removes then stay in that room.
func (l ledger) save(home *safefs.Dir, agentName string) {
	if data, err := json.Marshal(l); err == nil {
		_ = home.WriteFile(ledgerName(agentName), data)
	}
}

// write brings the files in the room's home up to date, and keeps what the agent has stored in them. It returns the ledger's new
// entries, and the files that it had to leave alone.
func (files homeFiles) write(home *safefs.Dir, last ledger, agentName string) (map[string]ledgerEntry, []Omission, error) {
	files = maps.Clone(files)
	for name, entry := range last.Files {
		if _, given := files[name]; !given {
			files[name] = homeFile{format: entry.Format}
		}
	}
	entries := map[string]ledgerEntry{}
	var omitted []Omission
	for _, name := range slices.Sorted(maps.Keys(files)) {
		file := files[name]
		obstacle, err := file.update(home, name, last.Files[name].Leaves)
		switch {
		case err != nil:
			return nil, nil, err
		case len(file.values) == 0:
			continue
		case obstacle != "" && file.users:
			aside, err := file.replace(home, name)
			if err != nil {
				return nil, nil, fmt.Errorf("cannot put your settings for %s in the room's ~/%s: %s; mend or remove it in the room", agentName, name, reason(err))
			}
			omitted = append(omitted, Omission{"~/" + name, obstacle + ", so your settings replace it; it is now ~/" + aside})
		case obstacle != "":
			omitted = append(omitted, Omission{"~/" + name, obstacle + ", so " + agentName + " may ask questions; mend or remove it in the room"})
		}
		entries[name] = ledgerEntry{file.format, file.values.Leaves()}
	}
	return entries, omitted, nil
}

// update merges the values into the room's file. If it has to leave that alone, since the room has put something else in its
// place, it says why. Writing loses comments, so a file that lacks nothing stays as it is.
func (f homeFile) update(home *safefs.Dir, name string, before []dotfile.Path) (obstacle string, err error) {
	largest := int64(16 << 20)
	if f.format == dotfile.TOML {
		largest = maxSettings
	}
	data, err := home.ReadFile(name, largest)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Sprint("the room's own cannot be read: ", cmp.Or(errors.Unwrap(err), err)), nil
	}
	old, err := f.format.Parse(text.TrimBOM(string(data)))
	if err != nil {
		return "it is not a " + string(f.format) + " file", nil //nolint:nilerr // it is the room's doing
	}
	updated := dotfile.Update(old, f.values, before)
	if f.format.Same(old, updated) {
		return "", nil
	}
	if data, err = f.format.Encode(updated); err == nil {
		err = home.WriteFile(name, data)
	}
	if errors.Is(err, fs.ErrPermission) {
		return "the room's own cannot be written", nil
	}
	return "", err
}

// replace writes the file anew, and returns the new name of what was in its way.
func (f homeFile) replace(home *safefs.Dir, name string) (aside string, err error) {
	if aside, err = setAside(home, name); err != nil {
		return "", err
	}
	data, err := f.format.Encode(f.values)
	if err != nil {
		return "", err
	}
	return aside, home.WriteFile(name, data)
}

// setAside renames what the room has at a name in its home, or in the place of a folder above it.
func setAside(home *safefs.Dir, name string) (aside string, err error) {
	inTheWay := name
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		if info, err := home.Stat(folder); err == nil && !info.Mode.IsDir() {
			inTheWay = folder
		}
	}
	aside = inTheWay + ".old"
	if err := home.RemoveAll(aside); err != nil {
		return "", err
	}
	return aside, home.Replace(inTheWay, aside)
}
