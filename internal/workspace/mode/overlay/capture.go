package overlay

import (
	"cmp"
	"context"
	"crypto/sha1"
	"maps"
	"slices"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// An overlay takes a base when it first sees that the room has covered a path. That is the project's file if it is older
// than the run, and otherwise what the run's start has recorded: see recordStart. Where neither tells, apply finds a conflict.

// unknownBase is no file's content, so nothing merges from it.
var unknownBase = content.Digest{Kind: content.Plain, Hash: sha1.Sum([]byte("unknown"))}

// CaptureListed gives a base to each path that the room has newly covered. It reports instead that the room must be
// listed again, if the listing has passed by a path that only the room ignores.
func (w Mode) CaptureListed(ctx context.Context, l *changes.RoomScan) (relist bool, err error) {
	relist, err = claim(ctx, w.Workspace, l)
	if relist || err != nil {
		return relist, err
	}
	return false, capture(ctx, w.Workspace, l)
}

// claim finds what the room ignores and the project does not: tracked files, and those that only the
// room's own rules match. It reports whether there is any that is new, for which the room must be listed again.
func claim(ctx context.Context, w *store.Workspace, room *changes.RoomScan) (found bool, err error) {
	paths := map[string]bool{}
	for name := range room.Items {
		if _, seen := w.Overlay.Seen[name]; !seen && !room.Entered[name] && room.Unwatched(name) {
			paths[name] = true
		}
	}
	if len(paths) == 0 {
		return false, nil
	}
	l, committed, err := scanAround(ctx, w, paths, onlyTheWay)
	if err != nil {
		return false, err
	}
	for name := range paths {
		_, inCommit := committed[name]
		if it, present := l.Items[name]; inCommit || l.Entered[name] || present && !it.Ignored && !relpath.IsCovered(w.Hidden, name) {
			xmaps.Mark(&w.Overlay.Claimed, name)
			found = true
			w.ManifestChanged = true
		}
	}
	return found, nil
}

// A reach says how far scanAround goes.
type reach int

const (
	onlyTheWay reach = iota
	alsoBelow
)

// scanAround lists the project on the way to some paths, and with alsoBelow what it does not ignore under
// them. It also gives their files in the commit, which count whatever is ignored.
func scanAround(ctx context.Context, w *store.Workspace, paths map[string]bool, r reach) (*scan.Listing, map[string]git.Blob, error) {
	committed, err := committedFiles(ctx, w, xmaps.SortedKeys(paths))
	if err != nil {
		return nil, nil, err
	}
	onTheWay := map[string]bool{}
	for _, name := range slices.Concat(xmaps.SortedKeys(paths), xmaps.SortedKeys(committed)) {
		relpath.AddParents(onTheWay, name)
	}
	l, err := scan.Scanner{
		Root: w.Host, Reserved: w.Project.Reserved, Excludes: w.Git.Excludes, Submodules: w.Git.Submodules,
		Enter: func(name string, ignored bool) bool {
			return onTheWay[name] || r == alsoBelow && !ignored && relpath.IsCovered(paths, name)
		},
	}.Scan(ctx, ".")
	return l, committed, err
}

// capture gives a base to what the room has newly covered, and takes the whiteouts out of the listing.
func capture(ctx context.Context, w *store.Workspace, l *changes.RoomScan) error {
	tops := map[string]int64{}
	for name := range l.Items {
		since := w.Since
		taken := false
		for dir := name; dir != "."; dir = relpath.Parent(dir) {
			seen := w.Overlay.Seen[dir]
			since = min(since, cmp.Or(seen.Since, since))
			taken = taken || seen.Taken
		}
		switch _, seen := w.Overlay.Seen[name]; {
		case taken || l.Entered[name] && !w.Tree.Layer().Opaque(name):
		case !l.Entered[name] && l.Unwatched(name):
			w.Overlay.Seen[name] = store.SeenPath{Since: since, Ignored: true}
			w.ManifestChanged = w.ManifestChanged || !seen
		default:
			tops[name] = since
		}
	}
	if len(tops) > 0 {
		if err := takeBases(ctx, w, l, tops); err != nil {
			return err
		}
	}
	maps.DeleteFunc(l.Items, func(_ string, it scan.Item) bool { return it.Whiteout() })
	return nil
}

// takeBases gives a base to each of the project's files at and below the tops. For each top, tops has the start of the
// run in which the room covered it. A file that has changed since then is late: it is no evidence of what the room saw.
func takeBases(ctx context.Context, w *store.Workspace, room *changes.RoomScan, tops map[string]int64) error {
	isTop := map[string]bool{}
	for name := range tops {
		isTop[name] = true
	}
	l, committed, err := scanAround(ctx, w, isTop, alsoBelow)
	if err != nil {
		return err
	}
	sinceOf := func(name string) int64 {
		for !isTop[name] {
			name = relpath.Parent(name)
		}
		return tops[name]
	}
	late := map[string]content.Digest{} // what the project has now, where that is newer than the run
	for name, it := range l.Items {
		_, inCommit := committed[name]
		_, based := w.Files[name]
		if based || !relpath.IsCovered(isTop, name) || !content.KindOf(it.Mode).IsFile() || relpath.IsCovered(w.Hidden, name) {
			continue
		}
		if it.Ignored && !inCommit && (!room.HasFile(name) || room.Unwatched(name)) {
			continue
		}
		base, info, err := content.Read(w.Host, name)
		e := store.Entry{Base: base, Host: content.SettledInfo(info), InGit: base.Size > 0 && committed[name].ID == base.ID()}
		if err != nil || changedSince(l, name, info, sinceOf(name)) || !e.InGit && w.Contents().AddBase(w.Host, name, base) != nil {
			late[name] = base
		} else {
			w.Files[name] = e
		}
	}
	uncommitted, tracked := atStart(w, w.Overlay.Start, isTop)
	addDeleted(w, late, slices.Concat(xmaps.SortedKeys(uncommitted), xmaps.SortedKeys(tracked)))
	started, err := startedFrom(ctx, w, late, uncommitted, tracked)
	if err != nil {
		return err
	}
	for name, now := range late {
		_, touched := room.Items[name]
		base, known := started[name]
		switch thisRun := sinceOf(name) == w.Since; {
		case thisRun && known:
			if w.Files[name], err = lateBase(ctx, w, name, base, now); err != nil {
				return err
			}
		case thisRun && w.Overlay.Start.Whole && !l.Items[name].Ignored && room.HasFile(name): // both have added it
		case touched: // a deletion needs some base too, to be a conflict and not nothing
			w.Files[name] = store.Entry{Base: unknownBase}
		}
	}
	for name, since := range tops {
		ignored := l.Items[name].Ignored && !l.Entered[name] && !w.Files[name].Watched()
		w.Overlay.Seen[name] = store.SeenPath{Since: since, Taken: true, Ignored: ignored}
		w.ManifestChanged = true
	}
	return nil
}

// addDeleted adds to late those of the named files that have no base, and that the user has deleted since the start.
func addDeleted(w *store.Workspace, late map[string]content.Digest, names []string) {
	for _, name := range names {
		_, based := w.Files[name]
		if _, isLate := late[name]; based || isLate || relpath.IsCovered(w.Hidden, name) {
			continue
		}
		if info, err := w.Host.Stat(name); safefs.Absent(err) || err == nil && info.Mode.IsDir() {
			late[name] = content.Digest{}
		}
	}
}

// startedFrom gives what each of the late files held when the run began, where that is certain, and has it in the store.
func startedFrom(
	ctx context.Context, w *store.Workspace,
	late map[string]content.Digest, uncommitted map[string]store.Entry, tracked map[string]indexedFile,
) (map[string]content.Digest, error) {
	var ids []string
	var contents []content.Digest
	for name := range late {
		if file, ok := tracked[name]; ok && !w.Overlay.Start.Unrecorded {
			ids = append(ids, file.id())
		}
		contents = append(contents, uncommitted[name].Base)
	}
	blobs := map[string]content.Digest{}
	if err := w.Contents().Fetch(ctx, contents...); err != nil {
		return nil, err
	}
	if err := w.Contents().FetchBlobs(ctx, ids, func(id string, c content.Digest) { blobs[id] = c }); err != nil {
		return nil, err
	}
	started := map[string]content.Digest{}
	for name := range late {
		if e, ok := uncommitted[name]; ok {
			started[name] = e.Base
		} else if file, ok := tracked[name]; ok {
			c, fetched := blobs[file.id()]
			c.Kind = file.kind()
			if !fetched || c.Size != file.size() { // git had converted the file
				c = unknownBase
			}
			started[name] = c
		}
	}
	return started, nil
}

// lateBase chooses between what a file held when the run began and what it holds now, since the room may have seen either.
func lateBase(ctx context.Context, w *store.Workspace, name string, started, now content.Digest) (store.Entry, error) {
	inRoom, _, _ := content.ReadFile(w.Tree, name) // one that cannot be read has taken in no edit
	switch {
	case started == now && (w.Config.Running || w.Config.JustRan) && inRoom.Kind.IsFile() && inRoom != now:
		// The user has changed it and changed it back during the run, and the room's version may have what was dropped.
		return store.Entry{Base: unknownBase}, nil
	case started == now, !merge.CanMerge(started, inRoom, now), max(inRoom.Size, now.Size) > content.MaxBaseSize:
		return store.Entry{Base: started}, nil
	}
	if w.Contents().AddIfUnchanged(w.Tree, name, inRoom) != nil || w.Contents().AddIfUnchanged(w.Host, name, now) != nil {
		return store.Entry{Base: started}, nil //nolint:nilerr // one of them is being written, and both still merge from this
	}
	merged, clean, err := merge.Files(ctx, w, started, inRoom, now)
	if clean && merged == inRoom { // the room's version has the user's edit in it
		return store.Entry{Base: now}, err
	}
	return store.Entry{Base: started}, err
}

// changedSince reports whether a file may have changed, or been moved here with a folder, since a time.
func changedSince(l *scan.Listing, name string, info safefs.Info, since int64) bool {
	for dir := relpath.Parent(name); dir != "."; dir = relpath.Parent(dir) {
		if it := l.Items[dir]; scan.TimeAfter(it.Ctime, since) && it.Ctime != it.Mtime {
			return true
		}
	}
	return scan.TimeAfter(info.Ctime, since)
}

// committedFiles lists the files at and below the paths in the commits that the room last took from the project.
func committedFiles(ctx context.Context, w *store.Workspace, paths []string) (map[string]git.Blob, error) {
	files := map[string]git.Blob{}
	return files, w.EachRepo(paths, func(r store.Repo, paths []string) error {
		if r.Tip() == "" {
			return nil
		}
		b, err := w.OpenBare("blobs", r.IDSize())
		if err != nil {
			return err
		}
		changes, err := b.Compare(ctx, "", r.Tip(), paths...)
		for _, c := range changes {
			if file := git.ParseBlob(c.New); file.Kind.IsFile() {
				files[r.At+c.Path] = file
			}
		}
		return err
	})
}
