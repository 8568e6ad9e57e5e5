package workspace

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// replayOverlay brings an overlay's tree up to the project, by merging what both have changed and dropping what is no
// longer a change. If the room has to stay, it drops nothing.
func (s *overlaySync) replayOverlay(ctx context.Context, top *repository) (p *replay, err error) {
	if s.fresh {
		return &replay{}, nil
	}
	if p, err = s.planReplay(ctx, top, nil); err == nil {
		err = s.beginReplay(p, top)
	}
	if err != nil {
		return nil, err
	}
	if p.stay != "" {
		return p, nil
	}
	if err := s.replayFiles(p); err != nil {
		return nil, err
	}
	return p, s.tidy(ctx)
}

// pin keeps an overlay at its base. The room would see the project's changes in every file that it has not touched, so the
// tree gets the version that the last start recorded. It comes after this start's own record.
func (s *overlaySync) pin(ctx context.Context, top *repository, last startFiles) error {
	changes, err := s.changes(ctx)
	if err != nil {
		return err
	}
	if err := s.markDeletions(changes.Files, map[string]bool{}); err != nil {
		return err
	}
	files, err := s.versionsAtStart(ctx, top, last)
	if err != nil {
		return err
	}
	staged, err := s.stagedInRoom(ctx)
	if err != nil {
		return err
	}
	var rewrites []rewrite
	var absences []string
	for name, file := range files {
		switch now, _, _ := readFile(s.host, name); {
		case now == file:
		case now.Kind != absent && staged[name] == now.id():
			// The room has seen the user's edit during its run, and taken it in. Without it, its next commit would be a revert.
		case file.Kind == absent:
			absences = append(absences, name)
		default:
			rewrites = append(rewrites, rewrite{path: name, base: entry{Base: file}, file: file, write: true, perm: last.Uncommitted[name].perm()})
		}
	}
	if err := s.rewrite(rewrites); err != nil {
		return err
	}
	for _, name := range absences {
		if _, err := s.whiteOut(name); err != nil {
			return err
		}
	}
	return nil
}

// versionsAtStart stores what a start found in the files that the project may have changed since, and that the room
// sees there. It leaves out those of which it cannot tell.
func (s *overlaySync) versionsAtStart(ctx context.Context, top *repository, last startFiles) (map[string]content, error) {
	blobs, err := s.changedInGit(ctx, top)
	if err != nil {
		return nil, err
	}
	paths := map[string]bool{}
	for _, name := range slices.Concat(sortedKeys(blobs), s.restaged(last), sortedKeys(last.Uncommitted), sortedKeys(s.Overlay.Start.Uncommitted)) {
		if !s.Files[name].watched() && !covered(s.hidden, name) && !covered(s.Hidden, name) && !s.covers(name) {
			paths[name] = true
		}
	}
	_, tracked := s.atStart(last, paths)
	files, wanted := map[string]content{}, map[string]blob{}
	for name := range paths {
		e, uncommitted := last.Uncommitted[name]
		committed, moved := blobs[name]
		switch file, indexed := tracked[name]; {
		case s.mayBePrivate(name): // the record has the user's version
			if moved {
				wanted[name] = committed
			}
		case uncommitted && e.Base != unknownBase:
			files[name] = e.Base
		case indexed:
			wanted[name] = blob{file.kind(), file.id()}
		case last.Whole && !uncommitted:
			files[name] = content{}
		case moved:
			wanted[name] = committed
		}
	}
	if err := s.fetch(ctx, slices.Collect(maps.Values(files))...); err != nil {
		return nil, err
	}
	maps.DeleteFunc(files, func(_ string, c content) bool { return c.Kind != absent && !s.has(c) })
	for _, r := range slices.Backward(s.repos()) { // submodules first
		inside := map[string]blob{}
		for name, file := range wanted {
			if path, ok := strings.CutPrefix(name, r.at); ok && r.gitDir != "" {
				inside[path] = file
				delete(wanted, name)
			}
		}
		if len(inside) == 0 {
			continue
		}
		b, err := s.openBare("blobs", r.hashSize())
		if err != nil {
			return nil, err
		}
		checkedOut, err := s.checkOutBlobs(ctx, r, b, inside, true)
		if err != nil {
			return nil, err
		}
		for path, file := range checkedOut {
			files[r.at+path] = file
		}
	}
	return files, nil
}

// restaged lists the files that the project's indexes have otherwise than at an earlier start.
func (s *overlaySync) restaged(last startFiles) (names []string) {
	all := func(string) bool { return true }
	then, now := s.indexedAt(last, all), s.indexedAt(s.Overlay.Start, all)
	for name, file := range then {
		if other, indexed := now[name]; !indexed || other.id() != file.id() || other.kind() != file.kind() {
			names = append(names, name)
		}
	}
	return names
}

// changedInGit gives the base's commit's version of each file that the project has since committed or staged.
func (s *overlaySync) changedInGit(ctx context.Context, top *repository) (map[string]blob, error) {
	blobs := map[string]blob{}
	for _, r := range s.repos() {
		if top == nil || top.of(r) == nil {
			continue
		}
		host := top.of(r)
		b, err := s.openBare("blobs", r.hashSize())
		if err != nil {
			return nil, err
		}
		moved, err := b.compare(ctx, r.tip(), host.tip())
		if err != nil {
			return nil, err
		}
		for path, staged := range r.Staged {
			if !s.mayBePrivate(r.at + path) {
				blobs[r.at+path] = parseBlob(staged)
			}
		}
		for _, c := range slices.Concat(host.staged, moved) {
			if !s.outsideSparse(host, r.at+c.Path) && !s.Git.Submodules[r.at+c.Path] {
				blobs[r.at+c.Path] = parseBlob(c.Old)
			}
		}
	}
	return blobs, nil
}

// stagedInRoom gives the object of each path that the room's indexes have otherwise than the base's did.
func (w *Workspace) stagedInRoom(ctx context.Context) (map[string]string, error) {
	objects := map[string]string{}
	for _, r := range w.repos() {
		b, err := w.openBare("blobs", r.hashSize())
		given := map[string]string{}
		if err == nil && r.tip() != "" && b.has(ctx, r.tip()) {
			given, err = b.objects(r).Entries(ctx, r.tip())
		}
		if err != nil {
			return nil, err
		}
		maps.Copy(given, r.Staged)
		data, _ := w.tree.ReadFile(w.gitOf(r)+"/index", maxIndex) // then it has none
		for path, entry := range r.indexByPath(data) {
			if entry != given[path] {
				objects[r.at+path] = parseBlob(entry).id
			}
		}
	}
	return objects, nil
}
