package workspace

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
)

const asideSuffix = "-from-room"

// sweep ends a direct run. It looks through all of the project, ignored folders too, for what the room
// may have left that no diff shows.
func (w *Workspace) sweep(ctx context.Context, project *roomScan, until int64) error {
	l, err := scanner{root: w.host, reserved: w.project.reserved, size: len(w.Files)}.scan(ctx, ".")
	if err != nil {
		return err
	}
	var unlisted []Change
	for name, it := range l.items {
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
	found, err := w.callOuts(ctx, unlisted, nil, nil)
	for _, c := range found[min(len(found), len(w.Direct.CallOuts)):] { // which come first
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
		info, err := w.host.Stat(name)
		if err != nil || slices.Contains(w.Direct.Repositories, name) ||
			strings.HasPrefix(path.Base(name), stagingPrefix) || info.Ctime >= until && w.host.Born(name) >= until {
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
		w.Direct.Notes = append(w.Direct.Notes, Skip{name, "it appeared during the run and git would obey it, so it is now " + aside + "; if you trust it, rename it back"})
	}
	return nil
}
