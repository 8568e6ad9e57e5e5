package room

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

// A removed room is its own folder, moved in one step to state.RemovedDir/PROJECT-HASH/NAME@NUMBER. Its lock moves with it.
const (
	removalFile   = "removed.json" // written before the move and deleted first: without it, a folder there is rubbish
	removalFormat = 1
)

// How long removed rooms are kept, and how much space all of them get. Those that do not fit go early, but
// never before keptAtLeast is over, so that no removal takes back what the one before it has promised.
const (
	KeptFor     = 14 * 24 * time.Hour
	KeptBytes   = 10e9
	keptAtLeast = 24 * time.Hour
)

// A Removal describes a removed room that can be recovered.
type Removal struct {
	ID      string    `json:"id"` // NAME@NUMBER
	Name    string    `json:"name"`
	Project string    `json:"project"`
	Removed time.Time `json:"removed"`
	Expires time.Time `json:"expires"`
	Disk    int64     `json:"disk"`              // bytes
	Holds   []string  `json:"holds"`             // what is nowhere else, in words
	Problem string    `json:"problem,omitempty"` // why the rest is incomplete

	dir string
	err error // the Problem
}

// removalRecord is what removalFile holds. A room's name is that of its folder.
type removalRecord struct {
	Format  int       `json:"format"`
	Project string    `json:"project"`
	Removed time.Time `json:"removed"`
	Expires time.Time `json:"expires"`
	Disk    int64     `json:"disk"`
	Holds   []string  `json:"holds"`
}

// CutShort reports whether the room goes early for lack of space.
func (m Removal) CutShort() bool { return m.Expires.Before(m.Removed.Add(KeptFor)) }

func (m Removal) number() int {
	n, _ := strconv.Atoi(strings.TrimPrefix(m.ID, m.Name+"@"))
	return n
}

func (m Removal) save() error {
	return writeState(m.dir, removalFile, removalRecord{removalFormat, m.Project, m.Removed, m.Expires, m.Disk, m.Holds})
}

// readRemoval reports false if the folder holds no removed room.
func readRemoval(dir string) (Removal, bool) {
	file := filepath.Join(dir, removalFile)
	data, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return Removal{}, false
	}
	var stored removalRecord
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	m := Removal{ID: filepath.Base(dir), Project: stored.Project, Removed: stored.Removed, Expires: stored.Expires, Disk: stored.Disk, Holds: append([]string{}, stored.Holds...), dir: dir}
	m.Name, _, _ = strings.Cut(m.ID, "@")
	if stored.Format > removalFormat {
		m.err = statefile.CheckFormat(file, stored.Format, removalFormat)
		m.Problem = m.err.Error()
	} else if info, statErr := os.Stat(file); statErr == nil && (err != nil || stored.Expires.IsZero()) { // as after a power cut; the room may be whole
		m.Removed = info.ModTime().UTC()
		m.Expires = m.Removed.Add(KeptFor)
	}
	return m, true
}

// removalsIn lists the removed rooms in the folders, oldest first.
func removalsIn(projects ...string) []Removal {
	removals := []Removal{}
	for _, project := range projects {
		dirs, _ := subfolders(project) // there may be none
		for _, dir := range dirs {
			if m, ok := readRemoval(dir); ok {
				removals = append(removals, m)
			}
		}
	}
	slices.SortStableFunc(removals, func(a, b Removal) int { return cmp.Or(a.Removed.Compare(b.Removed), a.number()-b.number()) })
	return removals
}

func (p Place) projectsWithRemovals() []string {
	projects, _ := subfolders(filepath.Join(p.State, state.RemovedDir)) // there may be none
	return projects
}

// Removals lists the project's removed rooms, oldest first.
func (p Place) Removals() []Removal { return removalsIn(p.RemovedRooms()) }

// AllRemovals lists those of every project.
func (h Host) AllRemovals() ([]Removal, error) {
	p, err := h.User()
	if err != nil {
		return nil, err
	}
	p.ExpireRemovals()
	return removalsIn(p.projectsWithRemovals()...), nil
}

// removalsOf lists the removals that a NAME or a NAME@NUMBER stands for, oldest first.
func (p Place) removalsOf(id string) ([]Removal, error) {
	found := slices.DeleteFunc(p.Removals(), func(m Removal) bool { return m.ID != id && m.Name != id })
	if len(found) == 0 {
		return nil, fmt.Errorf("%s has no removed room %.80q; %s lists those that are kept%s", p.Project.Root, id, p.ProjectCommand("ls", "--removed"), p.adoptionHint())
	}
	return found, nil
}

// ExpireRemovals deletes the removed rooms of every project whose time is over, and what a killed deletion has left.
// What it cannot delete now is left to the next call.
func (p Place) ExpireRemovals() {
	for _, project := range p.projectsWithRemovals() {
		dirs, _ := subfolders(project)
		for _, dir := range dirs {
			if !expired(dir) {
				continue
			}
			if l, err := state.TryAcquire(dir); err == nil {
				if expired(dir) {
					_ = eraseRemoved(dir)
				}
				l.Close()
			}
		}
		tidyRemoved(project)
	}
}

func expired(dir string) bool {
	m, ok := readRemoval(dir)
	return !ok || m.err == nil && time.Now().After(m.Expires)
}

// eraseRemoved deletes a removed room that is locked.
func eraseRemoved(dir string) error {
	if err := os.RemoveAll(filepath.Join(dir, removalFile)); err != nil {
		return err
	}
	defer tidyRemoved(filepath.Dir(dir))
	return state.Erase(dir)
}

// tidyRemoved deletes a project's folder of removed rooms, and the one above it, if they are empty.
func tidyRemoved(project string) {
	_ = os.Remove(project)
	_ = os.Remove(filepath.Dir(project))
}

// withRemoval calls f with a removed room locked. It returns state.ErrNoRoom if that has gone meanwhile.
func withRemoval(ctx context.Context, m Removal, f func(*state.Lock) error) error {
	if m.err != nil {
		return m.err
	}
	l, err := state.Acquire(ctx, m.dir)
	if err != nil {
		return err
	}
	defer l.Close()
	if _, ok := readRemoval(m.dir); !ok {
		return state.ErrNoRoom
	}
	return f(l)
}

// Purge deletes for good the removed rooms of a NAME, or one NAME@NUMBER, and returns their ids.
func (p Place) Purge(ctx context.Context, id string) (purged []string, err error) {
	removals, err := p.removalsOf(id)
	for _, m := range removals {
		if err := withRemoval(ctx, m, func(*state.Lock) error { return eraseRemoved(m.dir) }); err != nil && !errors.Is(err, state.ErrNoRoom) {
			return purged, err
		}
		purged = append(purged, m.ID)
	}
	return purged, err
}

// Kept says what a removal has kept.
type Kept struct {
	Removal
	Displaced []Removal `json:"displaced"` // the older removals that go early to make space
}

// keep moves a locked room that has no unapplied work to the removed ones.
func (r *Room) keep(ctx context.Context, l *state.Lock) (*Kept, error) {
	var remains workspace.Remains
	if err := r.inWorkspace(ctx, l, func(w *workspace.Workspace) (err error) {
		remains, err = w.Slim(ctx)
		return err
	}); err != nil {
		return nil, err
	}
	now := time.Now().UTC()
	m := Removal{Name: r.Name, Project: r.Project.Root, Removed: now, Expires: now.Add(KeptFor), Holds: describeRemains(remains), dir: r.Folder}
	if r.wroteBeside() {
		m.Holds = append(m.Holds, "what it wrote beside the project")
	}
	_ = inDir(r.Path(state.HomeDir), func(home *safefs.Dir) error { dropCaches(home); return nil }) // else they are kept too
	if err := inDir(r.Folder, func(dir *safefs.Dir) error {
		err := errors.Join(dir.RemoveAll(state.StartDir), dir.RemoveAll(state.EngineDir), dir.RemoveAll(shelfDir))
		m.Disk = dir.Usage()
		return err
	}); err != nil {
		return nil, err
	}
	if m.Disk > KeptBytes {
		m.Expires = now.Add(keptAtLeast)
	}
	if err := m.save(); err != nil {
		return nil, err
	}
	if err := r.Where().fileRemoval(&m); err != nil {
		return nil, err
	}
	l.Close() // from here on it is one removal among the others
	r.Where().ExpireRemovals()
	return &Kept{m, r.Where().makeSpace(ctx)}, nil
}

// fileRemoval moves a locked folder to the project's removed rooms, under the next number of its name.
func (p Place) fileRemoval(m *Removal) error {
	number := 0
	for _, other := range p.Removals() {
		if other.Name == m.Name {
			number = max(number, other.number())
		}
	}
	for {
		number++
		id := fmt.Sprintf("%s@%d", m.Name, number)
		to := filepath.Join(p.RemovedRooms(), id)
		err := moveFolder(m.dir, to)
		if err == nil {
			m.ID, m.dir = id, to
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
}

// moveFolder renames a room's folder, and takes the old parent away if that is then empty. It never replaces a room.
func moveFolder(from, to string) (err error) {
	for range 10 { // another command may take an empty parent away
		if err = os.MkdirAll(filepath.Dir(to), 0o700); err == nil {
			err = os.Rename(from, to)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err == nil {
		_ = os.Remove(filepath.Dir(from))
	}
	return err
}

// makeSpace shortens the time of the oldest removals until the rest fit into KeptBytes, and returns them.
func (p Place) makeSpace(ctx context.Context) []Removal {
	displaced := []Removal{}
	for _, m := range overLimit(removalsIn(p.projectsWithRemovals()...), KeptBytes) {
		m.Expires = m.Removed.Add(keptAtLeast)
		if withRemoval(ctx, m, func(*state.Lock) error { return m.save() }) == nil { // or the next removal tries again
			displaced = append(displaced, m)
		}
	}
	if len(displaced) > 0 {
		p.ExpireRemovals()
	}
	return displaced
}

// overLimit gives the oldest of the removals that have their full time, until the others fit into the limit.
func overLimit(removals []Removal, limit int64) []Removal {
	removals = slices.DeleteFunc(removals, func(m Removal) bool { return m.err != nil || m.CutShort() })
	for i, m := range slices.Backward(removals) {
		if limit -= m.Disk; limit < 0 {
			return removals[:i+1]
		}
	}
	return nil
}

func describeRemains(remains workspace.Remains) (holds []string) {
	if len(remains.Ignored) > 0 {
		holds = append(holds, "ignored work ("+text.List(remains.Ignored)+")")
	}
	if remains.Replaced {
		holds = append(holds, "files that apply replaced")
	}
	if remains.Snapshots > 0 {
		holds = append(holds, text.Count(remains.Snapshots, "snapshot"))
	}
	if remains.Disk {
		holds = append(holds, "its machine's disk")
	}
	return append(holds, "its home folder")
}
