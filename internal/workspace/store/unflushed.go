package store

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"

	"github.com/agent-room/room/internal/safefs"
)

// Records are flushed as they are written, and so is all that an apply, an undo, a snapshot or a fork depends on. What
// a sync copies is not, since that would take longer than the copying. It is marked, and checked once the filesystem has been
// mounted anew, which is the only sign of a power cut that there is: see repair.AfterPowerCut.
//
// A mark is a symbolic link. A filesystem keeps that as it keeps names, so it reaches the disk before what it stands for.
const (
	CopiesMark = "unflushed"     // the room's files, the store and the borrowed objects
	GitMark    = "unflushed-git" // what git has written in a run
)

// A Mark says when files began to be written without a flush.
type Mark struct {
	Mounting string // of the state's filesystem, when the mark was made
	Since    int64  // no file with an earlier change time is meant
}

// Unflushed makes and reads the marks of files that may not have reached the disk.
type Unflushed struct{ w *Workspace }

// Unflushed returns the room's marks of unflushed files.
func (w *Workspace) Unflushed() Unflushed { return Unflushed{w} }

// MountID identifies the present mount of the state's filesystem. It changes when that is mounted anew.
func (un Unflushed) MountID() string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(safefs.Mounting(un.w.State))))
}

// Begun gives a time that is earlier than the change time of all that this operation writes.
func (un Unflushed) Begun() int64 {
	const coarsest = 3 * time.Second // of the clocks that filesystems have
	return un.w.opened.Add(-coarsest).UnixNano()
}

// MarkText returns the target for a mark that this operation makes.
func (un Unflushed) MarkText() string {
	return fmt.Sprint(un.MountID(), " ", un.Begun())
}

// Mark makes a mark, unless it is there.
func (un Unflushed) Mark(mark string) error {
	if _, err := un.w.State.Stat(mark); err == nil {
		return nil
	}
	err := un.w.State.Symlink(un.MarkText(), mark)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// Stale reads a mark, and reports whether the power may have failed since it was made.
func (un Unflushed) Stale(mark string) (u Mark, stale bool) {
	text, err := un.w.State.Readlink(mark)
	if err != nil || un.w.Config.Running { // a start has looked, and the power has been on since
		return u, false
	}
	u = ParseMark(text)
	return u, u.Mounting != un.MountID()
}

// ParseMark reads a mark's target. What it cannot read stays zero, which makes the mark stale and every file recent.
func ParseMark(text string) (u Mark) {
	_, _ = fmt.Sscan(text, &u.Mounting, &u.Since)
	return u
}

// JustCopied lists the files that this operation may have copied into a copy's tree, ignored ones aside.
func JustCopied(w *Workspace) (names []string) {
	if w.Traits.SharesFiles {
		return nil
	}
	begun := w.Unflushed().Begun()
	for name, e := range w.Files {
		if e.Watched() && max(e.Room.Ctime, e.Room.Mtime) >= begun {
			names = append(names, name)
		}
	}
	return names
}

// FlushBelow flushes all that is in some folders of the state, and then the state's own list of names.
func (w *Workspace) FlushBelow(folders ...string) error {
	var names []string
	for len(folders) > 0 {
		dir := folders[0]
		folders = folders[1:]
		names = append(names, dir)
		entries, _ := w.State.Glance(dir) // what cannot be listed has not been copied either
		for _, e := range entries {
			if name := path.Join(dir, e.Name); e.Mode.IsDir() {
				folders = append(folders, name)
			} else {
				names = append(names, name)
			}
		}
	}
	return errors.Join(w.State.Flush(names...), w.State.Flush("."))
}
