package replay

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/screen"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
	"github.com/agent-room/room/internal/xmaps"
)

// A committedUpdate takes one of the room's files to a committed version. That is how the room gets a private file,
// which is one that comes only as it is committed: see package screen.
type committedUpdate struct {
	merge.Rewrite
	versions
	clean bool // the room's edit, if any, merges with that
}

// planCommitted gives the updates that bring the room's files to some committed versions.
func planCommitted(ctx context.Context, s *syncer.Pass, files map[string]content.Digest) (updates []committedUpdate, err error) {
	for _, name := range xmaps.SortedKeys(files) {
		e := s.Files[name]
		file := files[name]
		uncovered := s.Traits.Sparse && !e.Watched() && !s.TreeCovers(name)
		// An edit of the room's that was applied stays in it, until the user commits or drops that.
		applied := e.Watched() && e.Base == s.HandedOver[name] && s.Given[name] == file && slices.Contains(s.Differing, name)
		if relpath.IsCovered(s.Excluded, name) || e.Watched() && e.Base == file || applied {
			continue
		}
		room, info, err := content.ReadFile(s.OwnView(), name)
		if err != nil {
			return nil, err
		}
		if uncovered || info == content.NoInfo {
			info, _ = s.Host.Stat(name)
		}
		u := committedUpdate{versions: versions{e.File(), file, room}, clean: true}
		u.Rewrite = merge.Rewrite{Path: name, Base: store.Entry{Base: file}, File: file, Perm: info.Mode.Perm(), Was: []string{room.UpdateID()}}
		if room != e.File() && room != file {
			if err := s.Contents().AddIfUnchanged(s.OwnView(), name, room); err != nil {
				return nil, err
			}
			if u.File, u.clean, err = merge.Files(ctx, s.Workspace, e.File(), room, file); err != nil {
				return nil, err
			}
		}
		u.Write = u.File != room
		updates = append(updates, u)
	}
	return updates, nil
}

// planCommittedMerges adds to a replay the paths at which a new commit meets an edit of the room's.
func planCommittedMerges(ctx context.Context, s *syncer.Pass, p *Plan) error {
	updates, err := planCommitted(ctx, s, s.AsCommitted)
	if err != nil {
		return err
	}
	for _, u := range updates {
		_, given := s.Given[u.Path]
		if u.clean || !given && u.base.Kind != content.Absent { // the room's edit of the working form stays, to be applied
			continue
		}
		p.conflicts = append(p.conflicts, merge.Conflict{Path: u.Path, Reason: "it was changed in the project too, and the two do not merge"})
		if !s.Options.Requested {
			p.Stay = conflictReason(s, p.conflicts)
			continue
		}
		step := &merge.Step{Effect: store.Effect{Path: u.Path, NewPerm: u.Perm, New: store.Entry{Base: u.room}}}
		if u.room.Kind == content.Absent {
			p.noteUnmerged(u.Path, u.versions)
			err = planFile(s, p, step, u.project, u.project)
		} else {
			err = leaveMarkers(ctx, s, p, step, u.project, u.versions)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// committedAtBase gives, for a room that stays at its base, that commit's version of each path at which it may have or see another.
func committedAtBase(ctx context.Context, s *syncer.Pass) (map[string]content.Digest, error) {
	files := map[string]content.Digest{}
	for _, r := range s.Repos() {
		var paths []string
		for name := range s.Git.Committed {
			_, given := s.Given[name]
			_, differs := s.AsCommitted[name]
			copied := !s.Traits.SharesFiles && s.Files[name].Watched()
			if path, inside := strings.CutPrefix(name, r.At); inside && !given && (differs || copied) {
				paths = append(paths, path)
			}
		}
		if r.GitDir == "" {
			continue
		}
		found, _, err := screen.StoreCommitted(ctx, s.Workspace, r, r.ProjectBase(), paths)
		if err != nil {
			return nil, err
		}
		for path, file := range found {
			files[r.At+path] = file
		}
	}
	return files, nil
}

// WriteCommitted writes the committed files into a room that is not running. A room that stays gets those of its base.
func WriteCommitted(ctx context.Context, s *syncer.Pass, stays bool) (err error) {
	if s.Traits.EditsProject {
		return nil
	}
	files := s.AsCommitted
	if stays {
		if files, err = committedAtBase(ctx, s); err != nil {
			return err
		}
	}
	updates, err := planCommitted(ctx, s, files)
	if err != nil {
		return err
	}
	for _, u := range updates {
		if !u.clean {
			s.NoteBothChanged(u.Path)
			continue
		}
		if err := s.SkipOnError(u.Path, giveFile(s, u.Rewrite)); err != nil {
			return err
		}
	}
	noteGiven(s, files, stays)
	return nil
}

// giveFile carries out one rewrite in a stopped room, and records its base.
func giveFile(s *syncer.Pass, r merge.Rewrite) error {
	if r.Write {
		staging, err := s.Staging()
		if err != nil {
			return err
		}
		if err := s.Steps.MakeParent(r.Path); err != nil {
			return err
		}
		if err := s.Journal().Add(r.Path, r.Base); err != nil {
			return err
		}
		if err := merge.WriteToTree(s.Workspace, staging, r.Path, r.File, r.Perm); err != nil {
			return err
		}
	}
	s.Record(r.Path, r.Base)
	s.Mode.NoteBase(r.Path)
	return nil
}

// noteGiven records which of the room's bases are committed versions.
func noteGiven(s *syncer.Pass, files map[string]content.Digest, stays bool) {
	given := xmaps.CloneMap(s.Given)
	maps.DeleteFunc(given, func(name string, _ content.Digest) bool { return !stays && files[name].Kind == content.Absent })
	for name, file := range files {
		if s.Files[name].Base == file {
			given[name] = file
		}
	}
	s.Dirty = s.Dirty || !maps.Equal(given, s.Given)
	s.Given = given
}

// committedRewrites gives what WriteCommitted would write, for a running room. Moved has, for each path that the project's
// commits have changed, what else an overlay may show there.
func committedRewrites(ctx context.Context, s *syncer.Pass, moved map[string][]string) (rewrites []merge.Rewrite, err error) {
	updates, err := planCommitted(ctx, s, s.AsCommitted)
	for _, u := range updates {
		if _, isMoved := moved[u.Path]; s.ShowsHost(u.Path) && !s.Files[u.Path].Watched() {
			if !isMoved {
				continue
			}
			shown, _, _ := content.ReadFile(s.Host, u.Path) // or the room does not take the update
			u.Was = slices.Concat(u.Was, moved[u.Path], []string{shown.UpdateID()})
		}
		if u.clean {
			rewrites = append(rewrites, u.Rewrite)
		}
	}
	return rewrites, err
}
