package overlay

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// pin keeps an overlay at its base. The room would see the project's changes in every file that it has not touched, so the
// tree gets the version that the last start recorded. It comes after this start's own record.
func (s *syncSteps) pin(ctx context.Context, top *git.Repository, last store.StartFiles) error {
	changed, err := changes.Compare(ctx, s.Workspace)
	if err != nil {
		return err
	}
	if err := s.markDeletions(changed.Files, map[string]bool{}); err != nil {
		return err
	}
	files, err := s.versionsAtStart(ctx, top, last)
	if err != nil {
		return err
	}
	staged, err := stagedInRoom(ctx, s.Workspace)
	if err != nil {
		return err
	}
	var rewrites []merge.Rewrite
	var absences []string
	for name, file := range files {
		switch now, _, _ := content.ReadFile(s.Host, name); {
		case now == file:
		case now.Kind != content.Absent && staged[name] == now.ID():
			// The room has seen the user's edit during its run, and taken it in. Without it, its next commit would be a revert.
		case file.Kind == content.Absent:
			absences = append(absences, name)
		default:
			perm := last.Uncommitted[name].Perm()
			rewrites = append(rewrites, merge.Rewrite{Path: name, Base: store.Entry{Base: file}, File: file, Write: true, Perm: perm})
		}
	}
	if err := merge.RewriteAll(s.Workspace, rewrites); err != nil {
		return err
	}
	for _, name := range absences {
		if _, err := whiteOut(s.Workspace, name); err != nil {
			return err
		}
	}
	return nil
}

// versionsAtStart stores what a start found in the files that the project may have changed since, and that the room
// sees there. It leaves out those of which it cannot tell.
func (s *syncSteps) versionsAtStart(ctx context.Context, top *git.Repository, last store.StartFiles) (map[string]content.Digest, error) {
	blobs, err := s.changedInGit(ctx, top)
	if err != nil {
		return nil, err
	}
	paths := map[string]bool{}
	uncommitted := slices.Concat(xmaps.SortedKeys(last.Uncommitted), xmaps.SortedKeys(s.Overlay.Start.Uncommitted))
	for _, name := range slices.Concat(xmaps.SortedKeys(blobs), s.restaged(last), uncommitted) {
		if !s.Files[name].Watched() && !relpath.IsCovered(s.Excluded, name) && !relpath.IsCovered(s.Hidden, name) && !s.TreeCovers(name) {
			paths[name] = true
		}
	}
	_, tracked := atStart(s.Workspace, last, paths)
	files := map[string]content.Digest{}
	wanted := map[string]git.Blob{}
	for name := range paths {
		e, recorded := last.Uncommitted[name]
		committed, moved := blobs[name]
		switch file, indexed := tracked[name]; {
		case s.MayBePrivate(name): // the record has the user's version
			if moved {
				wanted[name] = committed
			}
		case recorded && e.Base != unknownBase:
			files[name] = e.Base
		case indexed:
			wanted[name] = git.Blob{Kind: file.kind(), ID: file.id()}
		case last.Whole && !recorded:
			files[name] = content.Digest{}
		case moved:
			wanted[name] = committed
		}
	}
	if err := s.Contents().Fetch(ctx, slices.Collect(maps.Values(files))...); err != nil {
		return nil, err
	}
	maps.DeleteFunc(files, func(_ string, c content.Digest) bool { return c.Kind != content.Absent && !s.Contents().Has(c) })
	checkedOut, err := s.storeBlobs(ctx, wanted)
	if err != nil {
		return nil, err
	}
	maps.Copy(files, checkedOut)
	return files, nil
}

// storeBlobs stores the wanted blobs as git would check them out, each from the repository that its path is in.
// It deletes from wanted those that it has dealt with.
func (s *syncSteps) storeBlobs(ctx context.Context, wanted map[string]git.Blob) (map[string]content.Digest, error) {
	files := map[string]content.Digest{}
	for _, r := range slices.Backward(s.Repos()) { // submodules first
		inside := map[string]git.Blob{}
		for name, file := range wanted {
			if path, ok := strings.CutPrefix(name, r.At); ok && r.GitDir != "" {
				inside[path] = file
				delete(wanted, name)
			}
		}
		if len(inside) == 0 {
			continue
		}
		b, err := s.OpenBare("blobs", r.IDSize())
		if err != nil {
			return nil, err
		}
		checkedOut, err := history.CheckOutBlobs(ctx, s.Workspace, r, b, inside, true)
		if err != nil {
			return nil, err
		}
		for path, file := range checkedOut {
			files[r.At+path] = file
		}
	}
	return files, nil
}

// restaged lists the files that the project's indexes have otherwise than at an earlier start.
func (s *syncSteps) restaged(last store.StartFiles) (names []string) {
	all := func(string) bool { return true }
	then := indexedAt(s.Workspace, last, all)
	now := indexedAt(s.Workspace, s.Overlay.Start, all)
	for name, file := range then {
		if other, indexed := now[name]; !indexed || other.id() != file.id() || other.kind() != file.kind() {
			names = append(names, name)
		}
	}
	return names
}

// changedInGit gives the base's commit's version of each file that the project has since committed or staged.
func (s *syncSteps) changedInGit(ctx context.Context, top *git.Repository) (map[string]git.Blob, error) {
	blobs := map[string]git.Blob{}
	for _, r := range s.Repos() {
		if top == nil || store.ProjectRepository(top, r) == nil {
			continue
		}
		host := store.ProjectRepository(top, r)
		b, err := s.OpenBare("blobs", r.IDSize())
		if err != nil {
			return nil, err
		}
		moved, err := b.Compare(ctx, r.Tip(), host.Tip())
		if err != nil {
			return nil, err
		}
		for path, staged := range r.Staged {
			if !s.MayBePrivate(r.At + path) {
				blobs[r.At+path] = git.ParseBlob(staged)
			}
		}
		for _, c := range slices.Concat(host.Staged, moved) {
			if !history.OutsideSparse(s.Workspace, host, r.At+c.Path) && !s.Git.Submodules[r.At+c.Path] {
				blobs[r.At+c.Path] = git.ParseBlob(c.Old)
			}
		}
	}
	return blobs, nil
}

// stagedInRoom gives the object of each path that the room's indexes have otherwise than the base's did.
func stagedInRoom(ctx context.Context, w *store.Workspace) (map[string]string, error) {
	objects := map[string]string{}
	for _, r := range w.Repos() {
		b, err := w.OpenBare("blobs", r.IDSize())
		if err != nil {
			return nil, err
		}
		given := map[string]string{}
		if r.Tip() != "" && b.HasObject(ctx, r.Tip()) {
			if given, err = store.RebaseRepo(b, r).Entries(ctx, r.Tip()); err != nil {
				return nil, err
			}
		}
		maps.Copy(given, r.Staged)
		data, _ := w.Tree.ReadFile(w.GitDirOf(r)+"/index", git.MaxIndex) // then it has none
		for path, entry := range r.IndexByPath(data) {
			if entry != given[path] {
				objects[r.At+path] = git.ParseBlob(entry).ID
			}
		}
	}
	return objects, nil
}
