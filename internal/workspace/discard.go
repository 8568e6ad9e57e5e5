package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agent-room/room/internal/safefs"
)

// IsFull reports whether an error comes from a lack of disk space.
func IsFull(err error) bool { return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) }

// A Discard is a plan to put some paths back as the room was given them.
type Discard struct {
	Files []Difference `json:"discarded"`
	// Dropped holds the commits at which the room's repositories are, where it takes them back to the project's.
	Dropped []string `json:"dropped_commits"`
	// Committed says that the room has commits which stay, and may hold some of what is discarded.
	Committed bool   `json:"commits_stay"`
	Snapshot  string `json:"snapshot,omitempty"` // has what was taken out of a direct room's project
	Left      []Skip `json:"kept"`               // what stays there, since it is the user's

	paths   []string
	differ  *differ
	changes Changes  // of a direct room
	loose   []string // its new files that no diff shows, and that no snapshot can keep
}

// A projectDiscarder is a Mode whose changes are in the project, and have to be discarded there.
type projectDiscarder interface {
	// planProjectDiscard adds to a plan the files that differ at its paths.
	planProjectDiscard(ctx context.Context, plan *Discard) error
	// discardInProject carries out a plan that planProjectDiscard has made.
	discardInProject(ctx context.Context, plan *Discard) error
}

// A discardNoter is a Mode that keeps its own record of the paths in the tree.
type discardNoter interface {
	// noteDiscarded is called when the files at and below the paths have been put back.
	noteDiscarded(paths []string)
}

// resetsGit reports whether a discard also takes back what the room has committed and staged.
func (w *Workspace) resetsGit(paths []string) bool {
	return slices.Contains(paths, ".") && w.From == ""
}

// PlanDiscard finds what differs at and below the paths. Except in a direct room, it needs no disk space.
func (w *Workspace) PlanDiscard(ctx context.Context, paths []string) (*Discard, error) {
	if err := w.refuseRunning(); err != nil {
		return nil, err
	}
	plan := &Discard{Files: []Difference{}, Dropped: []string{}, Left: []Skip{}, paths: paths}
	if len(paths) == 0 {
		return plan, nil
	}
	for _, r := range w.repos() {
		head, refs, _ := w.roomRefs(ctx, r) // a broken .git has no commits
		if tip := resolve(cmp.Or(w.rebasedHead(r), head), refs); r.isNew(tip) && w.resetsGit(paths) {
			plan.Dropped = append(plan.Dropped, tip)
		} else if r.isNew(tip) {
			plan.Committed = plan.Committed || w.mayHaveCommitted(paths)
		}
	}
	if m, ok := w.mode.(projectDiscarder); ok {
		return plan, m.planProjectDiscard(ctx, plan)
	}
	// A sparse tree learns the bases of what the room has removed only when it is compared.
	if w.traits.Sparse {
		if _, err := w.Changes(ctx); err != nil && !IsFull(err) {
			return nil, err
		}
	}
	var err error
	if plan.differ, err = w.newDiffer(paths); err != nil {
		return nil, err
	}
	differences, err := plan.differ.differences(ctx, paths)
	plan.Files = append(plan.Files, differences...)
	return plan, err
}

// mayHaveCommitted reports whether the room's git, or the project's, tracks anything at or below the paths.
func (w *Workspace) mayHaveCommitted(paths []string) bool {
	isSelected := func(name string) bool { return selected(paths, name) }
	return len(w.roomIndexed(isSelected)) > 0 || slices.ContainsFunc(sortedKeys(w.Git.Tracked), isSelected)
}

// Discard carries a plan out. It deletes before it writes, so that it works on a full disk.
func (w *Workspace) Discard(ctx context.Context, plan *Discard) error {
	if len(plan.paths) == 0 {
		return nil
	}
	if m, ok := w.mode.(projectDiscarder); ok {
		return w.retry("discard", m.discardInProject(ctx, plan))
	}
	var based []Difference
	for _, d := range plan.Files {
		if d.base.Base.Kind.isFile() {
			based = append(based, d)
		}
		if err := w.clearAway(d); err != nil {
			return w.retry("discard", err)
		}
	}
	err := w.putBack(ctx, plan, based)
	if IsFull(err) {
		for _, d := range based {
			if same, _, _ := holds(w.tree, d.Path, d.base.Base, noInfo); !same {
				w.tree.Overwrite(d.Path, nil) // and not removed, which would look like a deletion if this failed again
			}
		}
		err = w.putBack(ctx, plan, based)
	}
	if err == nil && w.resetsGit(plan.paths) {
		err = w.resetGit(ctx)
	}
	if err == nil {
		maps.DeleteFunc(w.Unresolved, func(name string, _ content) bool { return selected(plan.paths, name) })
		err = w.save()
	}
	return w.retry("discard", err)
}

// clearAway takes out of the tree what the room has put at a path, unless that is a file which its base will replace.
func (w *Workspace) clearAway(d Difference) error {
	info, err := w.tree.Stat(d.Path)
	if safefs.Absent(err) {
		return nil
	}
	w.makeWritable(parent(d.Path))
	switch {
	case d.mark && info.Mode.IsDir():
		err := w.tree.SetOpaque(d.Path, false)
		w.tree.MarkMerged(d.Path)
		return err
	case d.base.Base.Kind.isFile() && kindOf(info.Mode).isFile():
		return nil
	}
	return w.tree.RemoveAll(d.Path)
}

func (w *Workspace) makeWritable(folder string) {
	if info, _ := w.tree.Stat(folder); info.Mode.IsDir() && info.Mode&0o700 != 0o700 {
		_ = w.tree.Chmod(folder, info.Mode|0o700) // or writing there says why not
	}
}

// putBack gives paths their bases again. It can be repeated.
func (w *Workspace) putBack(ctx context.Context, plan *Discard, based []Difference) error {
	if err := w.write(); err != nil { // which ends the journal of a sync that found the disk full
		return err
	}
	staging, done, err := w.scratch()
	if err != nil {
		return err
	}
	defer done()
	var missing []Difference
	var bases []content
	for _, d := range based {
		if _, given := w.Given[d.Path]; w.traits.Sparse && !given && w.viewLayers().ShowsLower(parent(d.Path)) {
			err = w.forget(d.Path) // the project's shows through
		} else if err = w.copyBase(staging, d, false); errors.Is(err, errUnstable) {
			missing, bases, err = append(missing, d), append(bases, d.base.Base), nil
		}
		if err = cmp.Or(err, context.Cause(ctx)); err != nil {
			return err
		}
	}
	if err := w.fetch(ctx, bases...); err != nil {
		return err
	}
	for _, d := range missing {
		if err := w.putBackChanged(staging, d); err != nil {
			return err
		}
	}
	names := make([]string, len(based))
	for i, d := range based {
		names[i] = d.Path
	}
	return errors.Join(w.tree.Flush(names...), w.putBackFolders(plan))
}

// putBackChanged is for a file that the project has changed since the room was given it.
func (w *Workspace) putBackChanged(staging *safefs.Dir, d Difference) error {
	if w.has(d.base.Base) {
		return w.place(staging, d.Path, d.base.Base, d.base.perm())
	}
	if _, inManifest := w.Files[d.Path]; !inManifest && !covered(w.Hidden, d.Path) && !LooksSecret(w.host, d.Path, false) { // no start looks at it
		if err := w.copyBase(staging, d, true); !errors.Is(err, errUnstable) {
			return err
		}
	}
	return w.forget(d.Path)
}

// copyBase copies the project's file into the tree, with the time of now so that what was built from the room's
// is built again. It returns errUnstable if there is none, or unless anyVersion, if that is not the base.
func (w *Workspace) copyBase(staging *safefs.Dir, d Difference, anyVersion bool) error {
	if same, _, _ := holds(w.host, d.Path, d.base.Base, d.base.Host); !same && !anyVersion {
		return errUnstable
	}
	temporary := rand.Text()
	c, err := duplicate(w.host, d.Path, staging, temporary)
	if passable(err) || err == nil && !anyVersion && c.content != d.base.Base {
		return errUnstable
	} else if err != nil {
		return err
	}
	if err := errors.Join(staging.SetMtime(temporary, time.Now()), w.makeFolder(parent(d.Path))); err != nil {
		return err
	}
	return staging.Rename(temporary, w.tree, d.Path)
}

// makeFolder makes a folder of the tree. Where the room had removed it, the rest of what it held stays removed.
func (w *Workspace) makeFolder(name string) error {
	info, err := w.tree.Stat(name)
	switch {
	case info.Mode.IsDir():
		w.makeWritable(name)
		return nil
	case info.Whiteout():
		return errors.Join(w.tree.Remove(name), w.tree.Mkdir(name, 0o755), w.tree.SetOpaque(name, true))
	case err == nil:
		return Findingf("the room has put a file in place of the folder %s; discard that too", name)
	case name == ".":
		return err
	}
	if err := w.makeFolder(parent(name)); err != nil {
		return err
	}
	return w.tree.Mkdir(name, cmp.Or(w.Files[name].perm(), 0o755)|0o700)
}

// forget takes a file out of the tree and the base, so that the room gets the project's.
func (w *Workspace) forget(name string) error {
	if err := w.intend(name, entry{}); err != nil {
		return err
	}
	delete(w.Files, name)
	return w.tree.RemoveAll(name)
}

// putBackFolders brings back the folders that the room has removed. An ignored one of which nothing is left comes at the next start.
func (w *Workspace) putBackFolders(plan *Discard) error {
	if m, ok := w.mode.(discardNoter); ok {
		m.noteDiscarded(plan.paths)
	}
	for _, name := range sortedKeys(plan.differ.given) {
		e := plan.differ.given[name]
		if e.Base.Kind != folder || !selected(plan.paths, name) || covered(w.Hidden, name) {
			continue
		}
		_, lent := w.Lent[name]
		if entries, _ := w.own().List(name, nil); e.isBulk() && !lent && len(entries) == 0 {
			delete(w.Files, name)
			if err := errors.Join(w.tree.RemoveAll(name), w.removeListing(name)); err != nil {
				return err
			}
		} else if _, err := w.view().Stat(name); err != nil {
			if err := w.makeFolder(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// resetGit puts each repository of the room's back at the project's commit and index, and ends any merge or rebase there.
func (w *Workspace) resetGit(ctx context.Context) error {
	for _, r := range w.repos() {
		git, err := w.tree.Sub(w.gitOf(r))
		if err != nil || r.gitDir == "" {
			continue // the next start makes a missing one
		}
		err = w.resetRepo(ctx, r, git)
		git.Close()
		if err != nil {
			return fmt.Errorf("the files are back, and the room's git is not: %w", err)
		}
	}
	return nil
}

// rebasedHead gives the HEAD that a repository of the room's had before an unfinished rebase of a branch, or "".
func (w *Workspace) rebasedHead(r repo) string {
	for _, folder := range []string{"/rebase-merge", "/rebase-apply"} {
		if ref := readLine(w.tree, w.gitOf(r)+folder+"/head-name"); strings.HasPrefix(ref, branches) {
			return symbolic + ref
		}
	}
	return ""
}

func (w *Workspace) resetRepo(ctx context.Context, r repo, git *safefs.Dir) error {
	if head := w.rebasedHead(r); head != "" {
		if err := git.WriteFile("HEAD", []byte(head+"\n")); err != nil {
			return err
		}
	}
	r.Onto = ""
	for _, name := range []string{"MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "sequencer", "rebase-merge", "rebase-apply"} {
		if err := git.RemoveAll(name); err != nil {
			return err
		}
	}
	if err := w.rewind(ctx, r); err != nil {
		return err
	}
	head, refs, unreadable := w.roomRefs(ctx, r)
	host, err := r.readRefs(ctx)
	if err != nil || unreadable != nil || resolve(head, refs) != host.tip() { // the next start brings the project's index with its commit
		return err
	}
	if err := w.borrowObjects(ctx, r.Project); err != nil {
		return err
	}
	if err := w.keepIndexToCommitted(ctx, r, host); err != nil {
		return err
	}
	if err := w.showCheckout(ctx, r, host); err != nil {
		return err
	}
	return w.checkOut(r, git, head, host.indexFile)
}

// rewind puts a room's git back at the project's commit, if it is at one of its own.
func (w *Workspace) rewind(ctx context.Context, r repo) error {
	head, refs, err := w.roomRefs(ctx, r)
	if err != nil || r.gitDir == "" || !r.isNew(resolve(head, refs)) {
		return nil // a broken .git has nothing to take back
	}
	host, err := r.readRefs(ctx, func(host *repository) error { return r.readStaged(ctx, host) })
	if err = errors.Join(err, w.borrowObjects(ctx, r.Project)); err != nil {
		return err
	}
	if err := w.keepIndexToCommitted(ctx, r, host); err != nil {
		return err
	}
	git, err := w.tree.Sub(r.dotGit())
	if err != nil {
		return err
	}
	defer git.Close()
	next := cloneMap(refs)
	for _, name := range []string{branchOf(head), branchOf(host.head)} {
		if name != "" {
			next[name] = host.refs[name]
		}
	}
	r.Head, r.Refs, r.Staged = host.head, cloneMap(r.Refs), host.stagedEntries()
	r.Last, r.Agreed = "", ""
	r.Refs[branchOf(host.head)] = host.tip()
	delete(r.Refs, "")
	mark(&r.Tips, host.tip())
	if err := w.showCheckout(ctx, r, host); err != nil {
		return err
	}
	return errors.Join(writeRefs(git, refs, next), w.checkOut(r, git, host.head, host.indexFile))
}
