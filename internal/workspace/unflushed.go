package workspace

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"
)

// Records are flushed as they are written, and so is all that an apply, an undo, a snapshot or a fork depends on. What
// a sync copies is not, since that would take longer than the copying. It is marked, and checked once the filesystem has been
// mounted anew, which is the only sign of a power cut that there is: see repairAfterPowerCut.
//
// A mark is a symbolic link. A filesystem keeps that as it keeps names, so it reaches the disk before what it stands for.
const (
	copiesMark = "unflushed"     // the room's files, the store and the borrowed objects
	gitMark    = "unflushed-git" // what git has written in a run
)

// An unflushed is what a mark says.
type unflushed struct {
	mounting string // of the state's filesystem, when the mark was made
	since    int64  // no file with an earlier change time is meant
}

func (w *Workspace) mounting() string {
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(w.state.Mounting())))
}

// begun gives a time that is earlier than the change time of all that this operation writes.
func (w *Workspace) begun() int64 {
	const coarsest = 3 * time.Second // of the clocks that filesystems have
	return w.opened.Add(-coarsest).UnixNano()
}

func (w *Workspace) markText() string { return fmt.Sprint(w.mounting(), " ", w.begun()) }

// replaceLink makes a symbolic link in the state, in one step with removing the old one.
func (w *Workspace) replaceLink(name, text string) error {
	temporary := name + ".new"
	if err := errors.Join(w.state.RemoveAll(temporary), w.state.Symlink(text, temporary)); err != nil {
		return err
	}
	return w.state.Rename(temporary, w.state, name)
}

// markUnflushed makes a mark, unless it is there.
func (w *Workspace) markUnflushed(mark string) error {
	if _, err := w.state.Stat(mark); err == nil {
		return nil
	}
	err := w.state.Symlink(w.markText(), mark)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// staleMark reads a mark, and reports whether the power may have failed since it was made.
func (w *Workspace) staleMark(mark string) (u unflushed, stale bool) {
	text, err := w.state.Readlink(mark)
	if err != nil || w.config.Running { // a start has looked, and the power has been on since
		return u, false
	}
	u = parseMark(text)
	return u, u.mounting != w.mounting()
}

func parseMark(text string) (u unflushed) {
	_, _ = fmt.Sscan(text, &u.mounting, &u.since) // or everything is checked
	return u
}

// JustCopied lists the files that this operation may have copied into a copy's tree, ignored ones aside.
func (w *Workspace) JustCopied() (names []string) {
	if w.traits.SharesFiles {
		return nil
	}
	begun := w.begun()
	for name, e := range w.Files {
		if e.watched() && max(e.Room.Ctime, e.Room.Mtime) >= begun {
			names = append(names, name)
		}
	}
	return names
}

// flushBelow flushes all that is in some folders of the state, and then the state's own list of names.
func (w *Workspace) flushBelow(folders ...string) error {
	var names []string
	for len(folders) > 0 {
		dir := folders[0]
		folders, names = folders[1:], append(names, dir)
		entries, _ := w.state.Glance(dir) // what cannot be listed has not been copied either
		for _, e := range entries {
			if name := path.Join(dir, e.Name); e.Mode.IsDir() {
				folders = append(folders, name)
			} else {
				names = append(names, name)
			}
		}
	}
	return errors.Join(w.state.Flush(names...), w.state.Flush("."))
}

// flushForUndo flushes what it takes to undo some steps, before they are carried out: the contents on both sides of each, the
// room's own file, the copies of what is replaced, and the records. The project may be on another disk than these.
func (w *Workspace) flushForUndo(steps []*effect) error {
	applies, err := w.readApplies()
	if err != nil {
		return err
	}
	if n := len(applies); n > 0 && applies[n-1].Begun { // which also has the steps that change no file
		steps = slices.Concat(steps, applies[n-1].Steps)
	}
	names := map[string]bool{baseDir: true}
	for _, s := range steps {
		names[treeDir+"/"+s.Path] = true
		for _, c := range []content{s.Before, s.After, s.Old.Base, s.New.Base} {
			if c.Kind.isFile() {
				names[c.stored()] = true
			}
		}
	}
	newest := ""
	copies, _ := w.state.Glance(replacedDir) // there may be none
	for _, e := range copies {
		newest = max(newest, replacedDir+"/"+e.Name)
	}
	if newest == "" {
		return errors.Join(w.state.Flush(sortedKeys(names)...), w.state.Flush("."))
	}
	return errors.Join(w.state.Flush(sortedKeys(names)...), w.flushBelow(newest))
}

// contents lists those that a snapshot needs.
func (s *snapshot) contents() []content {
	contents := slices.Clone(s.Bases)
	for _, it := range s.Items {
		contents = append(contents, it.Content)
	}
	return contents
}

// flushKept flushes those of the contents that snapshots hold themselves.
func (w *Workspace) flushKept(contents []content) error {
	needed := map[string]bool{}
	for _, c := range contents {
		needed[c.id()] = true
	}
	kept, err := w.state.Glance(keptDir)
	var names []string
	for _, e := range kept {
		if needed[e.Name] {
			names = append(names, keptDir+"/"+e.Name)
		}
	}
	return errors.Join(err, w.state.Flush(names...))
}
