// Package removed keeps removed rooms for a while, so that they can be recovered.
//
// A removed room is the room's own folder, moved in one step to state.RemovedDir/PROJECT-HASH/NAME@NUMBER. Its lock
// moves with it.
package removed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/statefile"
)

// A Room describes a removed room that can be recovered.
type Room struct {
	ID      string    `json:"id"` // NAME@NUMBER
	Name    string    `json:"name"`
	Project string    `json:"project"`
	Removed time.Time `json:"removed"`
	Expires time.Time `json:"expires"`
	Disk    int64     `json:"disk"`              // bytes
	Holds   []string  `json:"holds"`             // what is nowhere else, in words
	Problem string    `json:"problem,omitempty"` // why the rest is incomplete
	Folder  string    `json:"-"`

	newer error // set if a later release has removed it; such a room is listed and never touched
}

// recordFile is written before a room's folder is moved, and deleted first. A folder without it is rubbish.
const recordFile = "removed.json"

// A record is what recordFile holds. The room's name is that of its folder.
type record struct {
	Format  int       `json:"format"`
	Project string    `json:"project"`
	Removed time.Time `json:"removed"`
	Expires time.Time `json:"expires"`
	Disk    int64     `json:"disk"`
	Holds   []string  `json:"holds"`
}

var records = statefile.Schema[record]{Format: 1, FormatOptional: true}

func (r Room) save() error {
	return records.Write(filepath.Join(r.Folder, recordFile), record{records.Format, r.Project, r.Removed, r.Expires, r.Disk, r.Holds})
}

func (r Room) number() int {
	n, _ := strconv.Atoi(strings.TrimPrefix(r.ID, r.Name+"@"))
	return n
}

// read describes the removed room in a folder, and reports whether there is one.
func read(folder string) (Room, bool) {
	file := filepath.Join(folder, recordFile)
	stored, err := records.Read(file)
	if errors.Is(err, fs.ErrNotExist) {
		return Room{}, false
	}
	r := Room{
		ID:      filepath.Base(folder),
		Project: stored.Project,
		Removed: stored.Removed,
		Expires: stored.Expires,
		Disk:    stored.Disk,
		Holds:   append([]string{}, stored.Holds...),
		Folder:  folder,
	}
	r.Name, _, _ = strings.Cut(r.ID, "@")
	switch {
	case errors.Is(err, statefile.ErrNewer):
		r.newer = err
		r.Problem = err.Error()
	case err != nil, stored.Expires.IsZero(): // a power cut can damage the record and leave the room whole
		if info, err := os.Stat(file); err == nil {
			r.Removed = info.ModTime().UTC()
			r.Expires = r.Removed.Add(KeptFor)
		}
	}
	return r, true
}

// List returns the project's removed rooms, the oldest first.
func List(p state.Place) []Room { return listIn(p.RemovedRooms()) }

// ListAll returns the removed rooms of every project, the oldest first.
func ListAll(p state.Place) []Room { return listIn(projectFolders(p)...) }

func projectFolders(p state.Place) []string {
	projects, _ := state.Subfolders(filepath.Join(p.State, state.RemovedDir)) // what cannot be read cannot be recovered
	return projects
}

func listIn(projects ...string) []Room {
	rooms := []Room{}
	for _, project := range projects {
		folders, _ := state.Subfolders(project)
		for _, folder := range folders {
			if r, ok := read(folder); ok {
				rooms = append(rooms, r)
			}
		}
	}
	slices.SortStableFunc(rooms, func(a, b Room) int { return cmp.Or(a.Removed.Compare(b.Removed), a.number()-b.number()) })
	return rooms
}

// Add moves a room to its project's removed rooms. disk is the room's size, and holds says what only the room has.
// The caller holds the room's lock, and calls MakeSpace once it has released that.
func Add(room state.Room, disk int64, holds []string) (Room, error) {
	now := time.Now().UTC()
	r := Room{Name: room.Name, Removed: now, Expires: now.Add(KeptFor), Disk: disk, Holds: holds, Folder: room.Folder}
	if disk > KeptBytes {
		r.Expires = now.Add(keptAtLeast)
	}
	return r.MoveTo(room.Place)
}

// MoveTo files the room among the removed rooms of a project, under the next number of its name. The caller holds its lock.
func (r Room) MoveTo(p state.Place) (Room, error) {
	r.Project = p.Project.Root
	if err := r.save(); err != nil {
		return Room{}, err
	}
	last := 0
	for _, other := range List(p) {
		if other.Name == r.Name {
			last = max(last, other.number())
		}
	}
	from := r.Folder
	for number := last + 1; ; number++ {
		r.ID = fmt.Sprintf("%s@%d", r.Name, number)
		r.Folder = filepath.Join(p.RemovedRooms(), r.ID)
		if err := state.MoveFolder(from, r.Folder); !errors.Is(err, fs.ErrExist) {
			return r, err
		}
	}
}

// Lock waits for the room's lock. It fails with state.ErrNoRoom if the room has been recovered or deleted meanwhile.
func (r Room) Lock(ctx context.Context) (*state.Lock, error) {
	if r.newer != nil {
		return nil, r.newer
	}
	lock, err := state.Acquire(ctx, r.Folder)
	if err != nil {
		return nil, err
	}
	if _, ok := read(r.Folder); !ok {
		lock.Close()
		return nil, state.ErrNoRoom
	}
	return lock, nil
}

// Forget clears what the removal has left, once the room has been moved back to folder.
func (r Room) Forget(folder string) {
	tidy(filepath.Dir(r.Folder))
	_ = os.Remove(filepath.Join(folder, recordFile)) // in a room that is not removed, it means nothing
}

// Purge deletes the room for good. It is no error if the room has gone already.
func (r Room) Purge(ctx context.Context) error {
	lock, err := r.Lock(ctx)
	if errors.Is(err, state.ErrNoRoom) {
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Close()
	return erase(r.Folder)
}

// erase deletes a removed room's folder. The caller holds its lock.
func erase(folder string) error {
	if err := os.RemoveAll(filepath.Join(folder, recordFile)); err != nil {
		return err
	}
	defer tidy(filepath.Dir(folder))
	return state.Erase(folder)
}

// Tidy deletes the project's folder of removed rooms if it is empty, as a recovery that was cut short can leave it.
func Tidy(p state.Place) { tidy(p.RemovedRooms()) }

func tidy(project string) {
	_ = os.Remove(project)
	_ = os.Remove(filepath.Dir(project))
}
