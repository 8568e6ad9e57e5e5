package workspace

import (
	"cmp"
	"context"
	"crypto/sha1"
	"errors"
	"maps"
	"slices"

	"github.com/agent-room/room/internal/safefs"
)

// An overlay takes a base when it first sees that the room has covered a path. That is the project's file if it is older
// than the run, and otherwise what the run's start has recorded: see startFiles. Where neither tells, apply finds a conflict.

// unknownBase is no file's content, so nothing merges from it.
var unknownBase = content{Kind: plain, Hash: sha1.Sum([]byte("unknown"))}

func (w overlayMode) captureListed(ctx context.Context, l *roomScan) (relist bool, err error) {
	if relist, err = w.claim(ctx, l); relist || err != nil {
		return relist, err
	}
	return false, w.capture(ctx, l)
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
	late := map[string]content{} // what the project has now, where that is newer than the run
	for name, it := range l.items {
		_, inCommit := committed[name]
		_, based := w.Files[name]
		if based || !covered(isTop, name) || !kindOf(it.Mode).isFile() || covered(w.Hidden, name) || it.ignored && !inCommit && (!room.hasFile(name) || room.unwatched(name)) {
			continue
		}
		base, info, err := read(w.host, name)
		e := entry{Base: base, Host: settled(info), InGit: base.Size > 0 && committed[name].id == base.id()}
		if err != nil || changedSince(l, name, info, sinceOf(name)) || !e.InGit && w.keepBase(w.host, name, base) != nil {
			late[name] = base
		} else {
			w.Files[name] = e
		}
	}
	uncommitted, tracked := w.atStart(w.Overlay.Start, isTop)
	for _, name := range slices.Concat(sortedKeys(uncommitted), sortedKeys(tracked)) {
		_, based := w.Files[name]
		if _, isLate := late[name]; based || isLate || covered(w.Hidden, name) {
			continue
		}
		if info, err := w.host.Stat(name); safefs.Absent(err) || err == nil && info.Mode.IsDir() { // the user has deleted it since
			late[name] = content{}
		}
	}
	started, err := w.startedFrom(ctx, late, uncommitted, tracked)
	if err != nil {
		return err
	}
	for name, now := range late {
		_, touched := room.items[name]
		base, known := started[name]
		switch thisRun := sinceOf(name) == w.Since; {
		case thisRun && known:
			if w.Files[name], err = w.lateBase(ctx, name, base, now); err != nil {
				return err
			}
		case thisRun && w.Overlay.Start.Whole && !l.items[name].ignored && room.hasFile(name): // both have added it
		case touched: // a deletion needs some base too, to be a conflict and not nothing
			w.Files[name] = entry{Base: unknownBase}
		}
	}
	for name, since := range tops {
		w.Overlay.Seen[name], w.learned = sighting{Since: since, Taken: true, Ignored: l.items[name].ignored && !l.entered[name] && !w.Files[name].watched()}, true
	}
	return nil
}

// startedFrom gives what each of the late files held when the run began, where that is certain, and has it in the store.
func (w *Workspace) startedFrom(ctx context.Context, late map[string]content, uncommitted map[string]entry, tracked map[string]indexed) (map[string]content, error) {
	var ids []string
	var contents []content
	for name := range late {
		if file, ok := tracked[name]; ok && !w.Overlay.Start.Unrecorded {
			ids = append(ids, file.id())
		}
		contents = append(contents, uncommitted[name].Base)
	}
	blobs := map[string]content{}
	if err := errors.Join(w.fetch(ctx, contents...), w.fetchBlobs(ctx, ids, func(id string, c content) { blobs[id] = c })); err != nil {
		return nil, err
	}
	started := map[string]content{}
	for name := range late {
		if e, ok := uncommitted[name]; ok {
			started[name] = e.Base
		} else if file, ok := tracked[name]; ok {
			c, fetched := blobs[file.id()]
			if c.Kind = file.kind(); !fetched || c.Size != file.size() { // git had converted the file
				c = unknownBase
			}
			started[name] = c
		}
	}
	return started, nil
}

// lateBase chooses between what a file held when the run began and what it holds now, since the room may have seen either.
func (w *Workspace) lateBase(ctx context.Context, name string, started, now content) (entry, error) {
	inRoom, _, _ := readFile(w.tree, name) // one that cannot be read has taken in no edit
	switch {
	case started == now && (w.config.Running || w.config.JustRan) && inRoom.Kind.isFile() && inRoom != now:
		// The user has changed it and changed it back during the run, and the room's version may have what was dropped.
		return entry{Base: unknownBase}, nil
	case started == now, !mergeable(started, inRoom, now), max(inRoom.Size, now.Size) > maxBase:
		return entry{Base: started}, nil
	}
	if errors.Join(w.keep(w.tree, name, inRoom), w.keep(w.host, name, now)) != nil { // one of them is being written
		return entry{Base: started}, nil //nolint:nilerr // from which both still merge
	}
	merged, clean, err := w.merge(ctx, started, inRoom, now)
	if clean && merged == inRoom { // the room's version has the user's edit in it
		return entry{Base: now}, err
	}
	return entry{Base: started}, err
}

// changedSince reports whether a file may have changed, or been moved here with a folder, since a time.
func changedSince(l *listing, name string, info safefs.Info, since int64) bool {
	for dir := parent(name); dir != "."; dir = parent(dir) {
		if it := l.items[dir]; after(it.Ctime, since) && it.Ctime != it.Mtime {
			return true
		}
	}
	return after(info.Ctime, since)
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

// takeIgnoredBase gives an ignored file of an overlay's the project's version for its base, if that is older than
// the run in which the room covered it. Otherwise it has none, and apply finds a conflict.
func (w *Workspace) takeIgnoredBase(name string) {
	if _, based := w.Files[name]; based || covered(w.Hidden, name) {
		return
	}
	since := w.Since
	for dir := name; dir != "."; dir = parent(dir) {
		since = min(since, cmp.Or(w.Overlay.Seen[dir].Since, since))
	}
	if base, info, err := read(w.host, name); err == nil && base.Kind.isFile() && !after(info.Ctime, since) {
		w.Files[name] = entry{Base: base, Host: settled(info), Ignored: true}
		w.learned = true
	}
}

func (w overlayMode) baseIgnored(_ context.Context, _ *Changes, names []string) ([]string, error) {
	for _, name := range names {
		w.takeIgnoredBase(name)
	}
	return names, nil
}

func (w overlayMode) baseIgnoredBelow(ctx context.Context, top string) error {
	l, err := scanner{root: w.host, reserved: w.project.reserved}.scan(ctx, top)
	if err != nil {
		return err
	}
	for _, name := range append(sortedKeys(l.items), top) {
		if _, err := w.view().Stat(name); safefs.Absent(err) && !LooksSecret(w.host, name, false) {
			w.takeIgnoredBase(name)
		}
	}
	return nil
}
