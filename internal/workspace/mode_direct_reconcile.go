package workspace

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// acceptStaged takes out of the changes those that the user has since staged, committed or checked out.
// It reports whether there were any.
func (w *Workspace) acceptStaged(ctx context.Context, changes []Change) (accepted bool, err error) {
	if len(changes) == 0 || w.Git.Head == "" || w.project.gitDir == "" {
		return false, nil
	}
	fingerprint := w.project.fingerprint(w.Git.Submodules)
	if fingerprint == w.Git.Fingerprint || fingerprint == w.Direct.Fingerprint {
		return false, nil
	}
	top, err := w.project.readRepository(ctx)
	if err != nil {
		return false, err
	}
	staged, before := top.allBlobs(), map[string]string{}
	if _, err := readGob(w, stagedFile, &before); err != nil {
		return false, err
	}
	converted := top.get("core.autocrlf") != "" || slices.ContainsFunc(top.settings, func(s setting) bool { return strings.HasPrefix(s.key, "filter.") })
	further := map[string][]string{} // by the user's version, the files that the room has changed further
	for _, c := range changes {
		id, e := staged[c.Path], w.Files[c.Path]
		switch room, _, err := readFile(w.tree, c.Path); {
		case err != nil || id == before[c.Path]:
		case (id == room.id() || id == "" && room.Kind == absent) && w.keep(w.tree, c.Path, room) == nil:
			w.setBase(c.Path, entry{Base: room})
			accepted = true
		case id != "" && room.Kind.isFile() && (e.InGit || !converted):
			further[id] = append(further[id], c.Path)
		}
	}
	for _, r := range w.repos() {
		if len(further) > 0 && r.gitDir != "" {
			err = errors.Join(err, w.borrowObjects(ctx, r.Project))
		}
	}
	if err = errors.Join(err, w.fetchBlobs(ctx, sortedKeys(further), func(id string, c content) {
		for _, name := range further[id] {
			info, _ := w.tree.Stat(name)
			c.Kind = cmp.Or(w.Files[name].file().Kind, kindOf(info.Mode))
			w.Files[name], accepted = entry{Base: c}, true
		}
	})); err != nil {
		return false, err
	}
	w.Direct.Fingerprint, w.learned = fingerprint, true
	return accepted, nil
}

// reconcile deals with what the user has done, since the last run, to files that the room changed. The
// base takes the user's edit, so that it is no part of the diff or of an undo. Where the two overlap, the
// room's change counts as accepted. It returns the paths that are still changes, and those that overlapped.
func (w *Workspace) reconcile(ctx context.Context, staging func() (*safefs.Dir, error)) (pending map[string]bool, overlapped []string, err error) {
	changes, err := w.Changes(ctx)
	if err != nil {
		return nil, nil, err
	}
	pending = map[string]bool{}
	var stale []string
	for _, c := range slices.Concat(changes.Files, changes.agreed) {
		e := w.Files[c.Path]
		room, _, errRoom := readFile(w.tree, c.Path)
		now, _, errNow := readFile(w.host, c.Path)
		base := e.file()
		if errRoom != nil || errNow != nil || now.Size > maxChange {
			pending[c.Path] = true
			continue
		}
		if now != room {
			stale = append(stale, c.Path)
			if err := errors.Join(w.keep(w.tree, c.Path, room), w.keep(w.host, c.Path, now)); err != nil {
				return nil, nil, err
			}
			var clean bool
			if base, clean, err = w.merge(ctx, room, base, now); err != nil {
				return nil, nil, err
			} else if !clean {
				base, overlapped = now, append(overlapped, c.Path)
			}
		}
		if base != e.file() {
			w.setBase(c.Path, entry{Base: base, Host: safefs.Info{Mode: e.perm()}, Forced: e.Forced})
			w.learned = true
		}
		pending[c.Path] = base != now
	}
	if len(stale) == 0 {
		return pending, nil, nil
	}
	dir, err := staging()
	if err = errors.Join(err, w.write()); err != nil { // first, or a kill would make the user's edits the room's
		return nil, nil, err
	}
	slices.Sort(stale)
	for _, name := range slices.Concat(stale, stale) { // the second round finds the way clear where files and folders changed places
		if _, err := w.collectFile(dir, name); err != nil && !passable(err) && !errors.Is(err, errIsFolder) {
			return nil, nil, err
		}
	}
	return pending, overlapped, nil
}
