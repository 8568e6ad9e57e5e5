package workspace

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// Where a path comes only as committed, the room's file and its base are the committed file, and no sync reads the project's.
// An apply merges the room's edit from that base into the project's file, like any other.

// chooseCommitted picks the paths at which this sync gives the room the committed file in place of the project's.
func (s *screener) chooseCommitted() {
	s.asCommitted = map[string]content{}
	for name, c := range s.Git.Committed {
		same, info, err := holds(s.host, name, c.File, noInfo)
		switch {
		case err == nil && (info == noInfo || info.Mode.IsDir()): // a deletion tells nothing
			s.missing = append(s.missing, name)
		case same && s.traits.InPlace, s.isRoomsOwn(name): // the room can have the project's own
		case s.pending[name] && s.Files[name].Base == c.File: // only this direct room has changed it
		case !c.Filtered && !LooksSecret(s.host, name, false):
		case c.File.Kind == absent:
			s.hidden[name] = true
		default:
			if s.asCommitted[name] = c.File; !same {
				s.differing = append(s.differing, name)
			}
			// In place, the committed file is mounted over the project's, which is thereby hidden.
			if s.traits.InPlace {
				s.hidden[name] = true
			}
		}
	}
	slices.Sort(s.differing)
}

// keepsOut reports whether this sync must not let the room have the project's file at a path.
func (s *screener) keepsOut(name string) bool {
	_, asCommitted := s.asCommitted[name]
	return asCommitted || covered(s.hidden, name)
}

// isPrivate reports whether the last sync has kept the project's file at a path from the room.
func (w *Workspace) isPrivate(name string) bool {
	_, onlyCommitted := w.Git.Committed[name]
	return onlyCommitted || covered(w.Hidden, name)
}

// mayBePrivate is isPrivate for an earlier version of a file, which the project may no longer have.
func (w *Workspace) mayBePrivate(name string) bool {
	return w.isPrivate(name) || hasSecretName(name, false) && !w.including.names(name)
}

// showsHost reports whether reading an overlay's view at a path could give a file that is kept out.
func (s *screener) showsHost(name string) bool {
	return s.traits.Sparse && s.keepsOut(name) && !s.inTree(name)
}

// A committedUpdate takes one of the room's files to a committed version.
type committedUpdate struct {
	rewrite
	versions
	clean bool // the room's edit, if any, merges with that
}

// planCommitted gives the updates that bring the room's files to some committed versions.
func (s *syncer) planCommitted(ctx context.Context, files map[string]content) (updates []committedUpdate, err error) {
	for _, name := range sortedKeys(files) {
		e, file := s.Files[name], files[name]
		uncovered := s.traits.Sparse && !e.watched() && !s.covers(name)
		// An edit of the room's that was applied stays in it, until the user commits or drops that.
		applied := e.watched() && e.Base == s.HandedOver[name] && s.Given[name] == file && slices.Contains(s.differing, name)
		if covered(s.hidden, name) || e.watched() && e.Base == file || applied {
			continue
		}
		room, info, err := readFile(s.own(), name)
		if err != nil {
			return nil, err
		}
		if uncovered || info == noInfo {
			info, _ = s.host.Stat(name)
		}
		u := committedUpdate{versions: versions{e.file(), file, room}, clean: true}
		u.rewrite = rewrite{path: name, base: entry{Base: file}, file: file, perm: info.Mode.Perm(), was: []string{room.hash()}}
		if room != e.file() && room != file {
			if err := s.keep(s.own(), name, room); err != nil {
				return nil, err
			}
			if u.file, u.clean, err = s.merge(ctx, e.file(), room, file); err != nil {
				return nil, err
			}
		}
		u.write = u.file != room
		updates = append(updates, u)
	}
	return updates, nil
}

// planCommittedMerges adds to a replay the paths at which a new commit meets an edit of the room's.
func (s *syncer) planCommittedMerges(ctx context.Context, p *replay) error {
	updates, err := s.planCommitted(ctx, s.asCommitted)
	if err != nil {
		return err
	}
	for _, u := range updates {
		_, given := s.Given[u.path]
		if u.clean || !given && u.versions.base.Kind != absent { // the room's edit of the working form stays, to be applied
			continue
		}
		p.conflicts = append(p.conflicts, Skip{u.path, "it was changed in the project too, and the two do not merge"})
		if !s.options.requested {
			p.stay = s.conflictReason(p.conflicts)
			continue
		}
		step := &step{effect: effect{Path: u.path, NewPerm: u.perm, New: entry{Base: u.room}}}
		if u.room.Kind == absent {
			s.noteUnmerged(p, u.path, u.versions)
			err = s.planFile(p, step, u.project, u.project)
		} else {
			err = s.leaveMarkers(ctx, p, step, u.project, u.versions)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// committedAtBase gives, for a room that stays at its base, that commit's version of each path at which it may have or see another.
func (s *syncer) committedAtBase(ctx context.Context) (map[string]content, error) {
	files := map[string]content{}
	for _, r := range s.repos() {
		var paths []string
		for name := range s.Git.Committed {
			_, given := s.Given[name]
			_, differs := s.asCommitted[name]
			if path, inside := strings.CutPrefix(name, r.at); inside && !given && (differs || !s.traits.SharesFiles && s.Files[name].watched()) {
				paths = append(paths, path)
			}
		}
		if r.gitDir == "" {
			continue
		}
		found, _, err := s.filesIn(ctx, r, r.projectBase(), paths)
		if err != nil {
			return nil, err
		}
		for path, file := range found {
			files[r.at+path] = file
		}
	}
	return files, nil
}

// giveCommitted writes the committed files into a room that is not running.
func (s *syncer) giveCommitted(ctx context.Context, stays bool) (err error) {
	if s.traits.InPlace {
		return nil
	}
	files := s.asCommitted
	if stays {
		if files, err = s.committedAtBase(ctx); err != nil {
			return err
		}
	}
	updates, err := s.planCommitted(ctx, files)
	if err != nil {
		return err
	}
	for _, u := range updates {
		if !u.clean {
			s.bothChanged(u.path, false)
		} else if err := s.tolerate(u.path, s.giveFile(u.rewrite)); err != nil {
			return err
		}
	}
	s.noteGiven(files, stays)
	return nil
}

func (s *syncer) giveFile(r rewrite) error {
	if r.write {
		staging, err := s.staging()
		if err == nil {
			err = s.steps.makeParent(r.path)
		}
		if err == nil {
			err = s.intend(r.path, r.base)
		}
		if err == nil {
			err = s.place(staging, r.path, r.file, r.perm)
		}
		if err != nil {
			return err
		}
	}
	s.record(r.path, r.base)
	s.mode.NoteBase(r.path)
	return nil
}

// noteGiven records which of the room's bases are committed versions.
func (s *syncer) noteGiven(files map[string]content, stays bool) {
	given := cloneMap(s.Given)
	maps.DeleteFunc(given, func(name string, _ content) bool { return !stays && files[name].Kind == absent })
	for name, file := range files {
		if s.Files[name].Base == file {
			given[name] = file
		}
	}
	s.dirty = s.dirty || !maps.Equal(given, s.Given)
	s.Given = given
}

// committedRewrites gives what giveCommitted would write, for a running room. Moved has, for each path that the project's
// commits have changed, what else an overlay may show there.
func (s *syncer) committedRewrites(ctx context.Context, moved map[string][]string) (rewrites []rewrite, err error) {
	updates, err := s.planCommitted(ctx, s.asCommitted)
	for _, u := range updates {
		if _, isMoved := moved[u.path]; s.showsHost(u.path) && !s.Files[u.path].watched() {
			if !isMoved {
				continue
			}
			shown, _, _ := readFile(s.host, u.path) // or the room does not take the update
			u.was = slices.Concat(u.was, moved[u.path], []string{shown.hash()})
		}
		if u.clean {
			rewrites = append(rewrites, u.rewrite)
		}
	}
	return rewrites, err
}

// covers reports whether an overlay's tree decides what the room sees at a path where either side has a file.
func (w *Workspace) covers(name string) bool {
	info, err := w.tree.Stat(name)
	return err == nil && !info.Mode.IsDir() || err != nil && !w.viewLayers().ShowsLower(name)
}
