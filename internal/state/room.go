// Package state is what rooms keep on disk: where they live, and each room's folder with its record, its lock and its log.
//
// All of a user's rooms are in one folder, $XDG_STATE_HOME/room. It has a folder for each project, which has one for each room.
package state

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/failure"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/statefile"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/store"
)

// Main is the name of the room that each project has unless another is named.
const Main = "main"

// These are the names in a room's folder, beside the workspace's own.
const (
	RecordFile = "room.json" // written last and removed first: a folder without it is no room
	RulesFile  = "rules.json"
	HomeDir    = "home"
	StartDir   = "start"  // files that are made anew for each run
	EngineDir  = "engine" // files that a container engine reads until it has cleared up, which can be after a kill
	lockFile   = "lock"
)

// ErrNoRoom is the error for a room that does not exist.
var ErrNoRoom = errors.New("no such room")

// A Room is a name in a Place, and the folder that holds its files. The room need not exist yet.
type Room struct {
	Place
	Name   string
	Folder string
}

// Named returns the project's room of a name. It does not check the name.
func (p Place) Named(name string) Room {
	return Room{Place: p, Name: name, Folder: filepath.Join(p.Rooms(), name)}
}

// InFolder returns the room whose files are in folder.
func (p Place) InFolder(folder string) Room {
	return Room{Place: p, Name: filepath.Base(folder), Folder: folder}
}

// Find returns the room that the user means by a name.
// A room that was made in a plain folder stays that folder's when a repository appears above it.
func (p Place) Find(name string) (Room, error) {
	if err := text.CheckName("room name", name, name); err != nil {
		return Room{}, err
	}
	plain := p
	plain.Project = git.Project{Root: p.Dir, Writable: p.Project.Writable}
	if r := plain.Named(name); p.Dir != p.Project.Root && r.Exists() {
		return r, nil
	}
	return p.Named(name), nil
}

// Path returns the path of a file in the room's folder.
func (r Room) Path(names ...string) string {
	return filepath.Join(r.Folder, filepath.Join(names...))
}

// Tree returns the folder in which the room's copy of the project is kept.
func (r Room) Tree() string { return store.TreePath(r.Folder) }

// Exists reports whether the room has a record.
func (r Room) Exists() bool {
	_, err := os.Stat(r.Path(RecordFile))
	return err == nil
}

// Command spells out a command line that acts on this room from where the user is.
func (r Room) Command(words ...string) string {
	words = append([]string{"room"}, words...)
	if r.Name != Main {
		words = append(words, "-n", r.Name)
	}
	if r.Given != "" {
		words = append(words, "-C", r.Given)
	}
	for i, word := range words {
		words[i] = text.Shell(word)
	}
	return strings.Join(words, " ")
}

// Running reports whether a supervisor has the room. It first waits until no start or review is under way.
func (r Room) Running(ctx context.Context) (bool, error) {
	if _, err := os.Stat(r.Path(lockFile)); err != nil {
		return false, nil // whatever is wrong shows when the room is made
	}
	var lock *Lock
	err := statefile.Retry(ctx, func() (err error) {
		lock, err = tryAcquireToLook(r.Folder)
		return err
	})
	if errors.Is(err, ErrNoRoom) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer lock.Close()
	return lock.Running(), nil
}

// Empty removes everything but the lock from a room's folder. The caller holds the lock.
func Empty(folder string) error {
	dir, err := safefs.Open(folder)
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := dir.Names()
	if err != nil {
		return err
	}
	for _, name := range append([]string{RecordFile}, names...) {
		if name == lockFile {
			continue
		}
		if err := dir.RemoveAll(name); err != nil {
			return err
		}
	}
	return nil
}

// Erase removes a room's folder. The caller holds the lock.
func Erase(folder string) error {
	if err := Empty(folder); err != nil {
		return err
	}
	err := os.Remove(filepath.Join(folder, lockFile))
	// These two folders stay if another start is already using them.
	_ = os.Remove(folder)
	_ = os.Remove(filepath.Dir(folder))
	return err
}

// EraseUnfinished removes the project's room folders that have no record, which killed starts leave behind.
// What it cannot remove now is left to the next call.
func (p Place) EraseUnfinished() {
	entries, _ := os.ReadDir(p.Rooms())
	for _, entry := range entries {
		r := p.Named(entry.Name())
		if !r.unfinished() {
			continue
		}
		lock, err := TryAcquire(r.Folder)
		if err != nil {
			continue
		}
		if r.unfinished() {
			_ = Erase(r.Folder)
		}
		lock.Close()
	}
}

// unfinished reports whether the room is known to have no record.
func (r Room) unfinished() bool {
	_, err := os.Stat(r.Path(RecordFile))
	return errors.Is(err, fs.ErrNotExist)
}

// Explain adds the fix to an error that a full or unwritable state folder can cause. It returns any other error as it is.
func (p Place) Explain(err error) error {
	switch {
	case errors.Is(err, unix.ENOSPC), errors.Is(err, unix.EDQUOT):
		return failure.Mark(fmt.Errorf("the disk that holds %s is full (no space left); free some, or set XDG_STATE_HOME to another disk", p.State), failure.DiskFull, failure.StateDiskFull)
	case errors.Is(err, unix.EROFS), errors.Is(err, unix.EACCES), errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.EFBIG):
		return fmt.Errorf("%w; check that you can read the project and write to %s, or set XDG_STATE_HOME to another folder", err, p.State)
	}
	return err
}
