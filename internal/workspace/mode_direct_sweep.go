package workspace

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/callout"
	"github.com/agent-room/room/internal/hostpath"
)

// sweep ends a direct run. It looks through all of the project, ignored folders too, for what the room
// may have left that no diff shows.
func (w *Workspace) sweep(ctx context.Context, project *roomScan, until int64) error {
	l, err := scanner{root: w.host, reserved: w.project.reserved, size: len(w.Files)}.scan(ctx, ".")
	if err != nil {
		return err
	}
	for name := range l.unread { // the room may have locked a folder to keep this out of it
		if info, _ := w.host.Stat(name); info.Mode.IsDir() && info.Mode&0o500 != 0o500 && after(info.Ctime, w.Since) && w.host.Chmod(name, info.Mode|0o500) == nil {
			return w.sweep(ctx, project, until)
		}
		if info, _ := w.host.Stat(parent(name)); info.Mode&0o100 == 0 && after(info.Ctime, w.Since) && w.host.Chmod(parent(name), info.Mode|0o500) == nil {
			return w.sweep(ctx, project, until)
		}
	}
	if err := w.noteTouched(l, project, until); err != nil {
		return err
	}
	var unlisted []Change
	for name, it := range l.items {
		if isPlainWorkTreeFile(project, name) {
			continue
		}
		_, listed := project.items[name]
		if (!listed || project.unwatched(name)) && !it.Mode.IsDir() && after(it.Ctime, w.Since) && it.Ctime < until && !hasPart(name, packageFolders) {
			unlisted = append(unlisted, Change{Path: name})
		}
	}
	for name, e := range w.Files {
		if _, present := l.items[name]; e.Ignored && !present {
			w.Direct.Ignored++
		}
	}
	found, err := w.findCallOuts(ctx, unlisted, nil, nil, nil)
	for _, c := range found {
		if c.Reason += " (no diff shows it, and undo leaves it)"; !slices.Contains(w.Direct.CallOuts, c) {
			w.Direct.CallOuts = append(w.Direct.CallOuts, c)
		}
	}
	for _, name := range sortedKeys(l.unread) {
		if info, _ := w.host.Stat(name); info.Mode.IsDir() && !covered(w.Hidden, name) {
			w.Direct.Notes = append(w.Direct.Notes, Skip{name, "it cannot be searched, so look in it for a .git that the room has made"})
		}
	}
	if err != nil {
		return err
	}
	return w.disarm(l.reserved, until)
}

// disarm renames each .git that has appeared during the run. The user's git would obey its settings and
// hooks, and a room started there would be given whatever repository it points at.
func (w *Workspace) disarm(reserved []string, until int64) error {
	slices.Sort(reserved)
	for _, name := range reserved {
		if id := w.identify(name); id.Inode == 0 || w.Direct.Repositories[id] || id.Born >= until || strings.HasPrefix(path.Base(name), stagingPrefix) || w.isUsersWorkTree(name) {
			continue
		}
		aside := name + asideSuffix
		for _, err := w.host.Stat(aside); err == nil; _, err = w.host.Stat(aside) {
			aside += "+"
		}
		if folder, _ := w.host.Stat(parent(name)); folder.Mode&0o200 == 0 {
			_ = w.host.Chmod(parent(name), folder.Mode|0o200) // or the rename says why not
		}
		if err := w.host.Rename(name, w.host, aside); err != nil {
			return fmt.Errorf("%s appeared during the run, git would obey it, and it cannot be moved aside: %w; remove it", name, err)
		}
		if w.workTreeFolders()[parent(name)] { // the next start gives it back
			continue
		}
		w.Direct.Notes = append(w.Direct.Notes, Skip{name, "it appeared during the run and git would obey it, so it is now " + aside + "; if you trust it, rename it back"})
	}
	return nil
}

// isUsersWorkTree reports whether a .git is one that the project's own repository, which the room cannot write, vouches for.
func (w *Workspace) isUsersWorkTree(name string) bool {
	file := filepath.Join(w.project.Root, name)
	target := readPointer(filepath.Dir(file), ".git", "gitdir: ")
	if info, _ := w.host.Stat(name); !info.Mode.IsRegular() || path.Base(name) != ".git" || target == "" || !hostpath.Within(target, w.project.commonDir) {
		return false
	}
	return readPointer(target, "gitdir", "") == file || w.Git.Submodules[parent(name)]
}

// isPlainWorkTreeFile reports whether a path is in a linked work tree below .claude/worktrees, and is no call-out by its
// name there. No program runs what is in that folder, and .claude would otherwise make a call-out of every file.
func isPlainWorkTreeFile(l *roomScan, name string) bool {
	for dir := range l.workTrees {
		if inside, ok := strings.CutPrefix(name, dir+"/"); ok {
			return parent(dir) == ".claude/worktrees" && callout.File(inside) == ""
		}
	}
	return false
}
