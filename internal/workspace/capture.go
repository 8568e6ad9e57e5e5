package workspace

import (
	"cmp"
	"context"
	"crypto/sha1"
	"maps"
	"slices"
	"time"

	"github.com/agent-room/room/internal/safefs"
)

// An overlay records no base at its start. It takes one from the project when it first sees that the
// room has covered a path, and then only if the project's file is older than that run. For a newer one
// the room may have started from either version, so the base is the commit's, or there is none and
// apply finds a conflict.

// A sighting is what is known of a path in an overlay's tree.
type sighting struct {
	Since   int64 // when the run began in which it appeared
	Taken   bool  // the manifest has the base of all that it covers
	Ignored bool  // what it covers is ignored
}

// claim finds what the room ignores and the project does not: tracked files, and those that only the
// room's own rules match. It reports whether there is any that is new, for which the room must be listed again.
func (w *Workspace) claim(ctx context.Context, room *roomScan) (found bool, err error) {
	paths := map[string]bool{}
	for name := range room.items {
		if _, seen := w.Overlay.Seen[name]; !seen && !room.entered[name] && room.unwatched(name) {
			paths[name] = true
		}
	}
	if len(paths) == 0 {
		return false, nil
	}
	l, committed, err := w.scanAround(ctx, paths, false)
	if err != nil {
		return false, err
	}
	for name := range paths {
		_, inCommit := committed[name]
		if it, present := l.items[name]; inCommit || l.entered[name] || present && !it.ignored && !covered(w.Hidden, name) {
			mark(&w.Overlay.Claimed, name)
			found, w.learned = true, true
		}
	}
	return found, nil
}

// scanAround lists the project on the way to some paths, and with below what it does not ignore under
// them. It also gives their files in the commit, which count whatever is ignored.
func (w *Workspace) scanAround(ctx context.Context, paths map[string]bool, below bool) (*listing, map[string]blob, error) {
	committed, err := w.committed(ctx, sortedKeys(paths))
	if err != nil {
		return nil, nil, err
	}
	onTheWay := map[string]bool{}
	for _, name := range slices.Concat(sortedKeys(paths), sortedKeys(committed)) {
		addParents(onTheWay, name)
	}
	l, err := scanner{
		root: w.host, reserved: w.project.reserved, excludes: w.Git.Excludes, submodules: w.Git.Submodules,
		enter: func(name string, ignored bool) bool {
			return onTheWay[name] || below && !ignored && covered(paths, name)
		},
	}.scan(ctx, ".")
	return l, committed, err
}

// capture gives a base to what the room has newly covered, and takes the whiteouts out of the listing.
func (w *Workspace) capture(ctx context.Context, l *roomScan) error {
	tops := map[string]int64{}
	for name := range l.items {
		since, taken := w.Since, false
		for dir := name; dir != "."; dir = parent(dir) {
			seen := w.Overlay.Seen[dir]
			since, taken = min(since, cmp.Or(seen.Since, since)), taken || seen.Taken
		}
		switch _, seen := w.Overlay.Seen[name]; {
		case taken || l.entered[name] && !w.tree.Opaque(name):
		case !l.entered[name] && l.unwatched(name):
			w.Overlay.Seen[name], w.learned = sighting{Since: since, Ignored: true}, w.learned || !seen
		default:
			tops[name] = since
		}
	}
	if len(tops) > 0 {
		if err := w.takeBases(ctx, l, tops); err != nil {
			return err
		}
	}
	maps.DeleteFunc(l.items, func(_ string, it item) bool { return it.Whiteout() })
	return nil
}

func (w *Workspace) takeBases(ctx context.Context, room *roomScan, tops map[string]int64) error {
	isTop := map[string]bool{}
	for name := range tops {
		isTop[name] = true
	}
	l, committed, err := w.scanAround(ctx, isTop, true)
	if err != nil {
		return err
	}
	sinceOf := func(name string) int64 {
		for !isTop[name] {
			name = parent(name)
		}
		return tops[name]
	}
	late := map[string]bool{}
	for name, it := range l.items {
		_, inCommit := committed[name]
		_, based := w.Files[name]
		if based || !covered(isTop, name) || !kindOf(it.Mode).isFile() || covered(w.Hidden, name) || it.ignored && !inCommit && (!room.hasFile(name) || room.unwatched(name)) {
			continue
		}
		base, info, err := read(w.host, name)
		e := entry{Base: base, Host: settled(info), InGit: base.Size > 0 && committed[name].id == base.id()}
		if err != nil || l.changedSince(name, info, sinceOf(name)) || !e.InGit && w.keepBase(w.host, name, base) != nil {
			// If it is the commit's version now, the user may have dropped an edit that the room's version has.
			if late[name] = true; e.InGit && room.hasFile(name) {
				delete(committed, name)
			}
		} else {
			w.Files[name] = e
		}
	}
	for name := range committed { // the user may have deleted it after the room changed it
		if _, present := l.items[name]; !present && room.hasFile(name) && !w.Files[name].watched() {
			dir, _ := w.nearestFolder(name)
			if info, _ := w.host.Stat(dir); after(info.Ctime, sinceOf(name)) {
				late[name] = true
			}
		}
	}
	for name := range late {
		if sinceOf(name) != w.Since { // the commit may be newer than the room's file too
			delete(committed, name)
		}
	}
	if err := w.takeLateBases(ctx, room, late, committed); err != nil {
		return err
	}
	for name, since := range tops {
		w.Overlay.Seen[name], w.learned = sighting{Since: since, Taken: true, Ignored: l.items[name].ignored && !l.entered[name] && !w.Files[name].watched()}, true
	}
	return nil
}

func (w *Workspace) takeLateBases(ctx context.Context, room *roomScan, late map[string]bool, committed map[string]blob) error {
	var ids []string
	for name := range late {
		if b, ok := committed[name]; ok {
			ids = append(ids, b.id)
		}
	}
	contents := map[string]content{}
	if err := w.fetchBlobs(ctx, ids, func(id string, c content) { contents[id] = c }); err != nil {
		return err
	}
	for name := range late {
		if c, ok := contents[committed[name].id]; ok {
			c.Kind = committed[name].kind
			w.Files[name] = entry{Base: c}
		} else if _, touched := room.items[name]; touched { // a deletion needs some base, to be a conflict and not nothing
			w.Files[name] = entry{Base: content{Kind: plain, Hash: sha1.Sum([]byte("unknown"))}}
		}
	}
	return nil
}

// changedSince reports whether a file may have changed, or been moved here with a folder, since a time.
func (l *listing) changedSince(name string, info safefs.Info, since int64) bool {
	for dir := parent(name); dir != "."; dir = parent(dir) {
		if it := l.items[dir]; after(it.Ctime, since) && it.Ctime != it.Mtime {
			return true
		}
	}
	return after(info.Ctime, since)
}

// after allows for a filesystem that keeps only whole seconds.
func after(fileTime, since int64) bool {
	if fileTime%int64(time.Second) == 0 {
		fileTime += 2 * int64(time.Second)
	}
	return fileTime >= since
}

// committed lists the files at and below the paths in the commits that the room last took from the project.
func (w *Workspace) committed(ctx context.Context, paths []string) (map[string]blob, error) {
	files := map[string]blob{}
	return files, w.eachRepo(paths, func(r repo, paths []string) error {
		if r.tip() == "" {
			return nil
		}
		b, err := w.openBare("blobs", r.hashSize())
		if err != nil {
			return err
		}
		changes, err := b.compare(ctx, "", r.tip(), paths...)
		for _, c := range changes {
			if file := parseBlob(c.New); file.kind.isFile() {
				files[r.at+c.Path] = file
			}
		}
		return err
	})
}
