package screen

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A Screener works out which of a project's paths a room may have, for one sync or one mounted repository.
type Screener struct {
	*store.Workspace
	hideGlobs      []string                  // from --hide
	Excluded       map[string]bool           // the paths that stay out
	Ignored        map[string]bool           // those of them that are only ignored
	AsCommitted    map[string]content.Digest // what the room gets in place of some of the project's files
	Differing      []string                  // those of them at which the project has something else, sorted
	Missing        []string                  // the paths that come only as committed, and at which the project has no file
	Pending        map[string]bool           // a direct room's changes, which are in the project and not the user's
	Owner          IgnoredOwner              // nil unless the room works in the project itself
	TrackedFolders func() map[string]bool
}

func New(w *store.Workspace, hideGlobs []string) *Screener {
	return &Screener{Workspace: w, hideGlobs: hideGlobs, Excluded: map[string]bool{}, Ignored: map[string]bool{}}
}

// projectScreener returns a screener that belongs to no room. It works out what a new room would be kept from in a
// project, whose folder is host.
func projectScreener(p git.Project, host *safefs.Dir) *Screener {
	w := &store.Workspace{Project: p, Host: host}
	w.Mode = store.BaseMode{Workspace: w}
	return New(w, nil)
}

// Excludes reports whether this sync must not let the room have the project's file at a path.
func (s *Screener) Excludes(name string) bool {
	_, asCommitted := s.AsCommitted[name]
	return asCommitted || relpath.IsCovered(s.Excluded, name)
}

// ShowsHost reports whether reading an overlay's view at a path could give a file that is kept out.
func (s *Screener) ShowsHost(name string) bool {
	return s.Traits.Sparse && s.Excludes(name) && !s.InTree(name)
}

func RefuseTracked(w *store.Workspace, globs []string) error {
	if len(globs) == 0 {
		return nil
	}
	for _, name := range xmaps.SortedKeys(w.Git.Tracked) {
		for p := name; p != "."; p = relpath.Parent(p) {
			if scan.MatchesAny(globs, p) {
				return fmt.Errorf("--hide matches %s, which git tracks, so the room could read it from the history anyway; narrow the glob, or untrack the file and remove it from the history", name)
			}
		}
	}
	return nil
}

// HideInListing adds to s.hidden what the room must not see of a listing of the project.
func (s *Screener) HideInListing(l *scan.Listing) {
	untracked := func(name string) bool { return !s.Git.Tracked[name] && !s.TrackedFolders()[name] }
	for name, it := range l.Items {
		if scan.MatchesAny(s.hideGlobs, name) || scan.LooksSecret(s.Host, name, it.Mode.IsDir()) && untracked(name) && !s.IsRoomsOwn(name) && !s.ActiveIncludes.Names(name) {
			s.Excluded[name] = true
			// Hiding a link means hiding what it leads to.
			if target, ok := scan.LinkTarget(s.Project, name, it); ok && untracked(target) {
				s.Excluded[target] = true
			}
		}
		// A bare repository has hooks and credentials, as a .git does.
		if dir, ok := strings.CutSuffix(name, "/HEAD"); ok && untracked(dir) && git.IsRepositoryDir(s.Host, dir) {
			s.Excluded[dir] = true
		}
	}
	s.leaveOut(l)
	relpath.KeepOutermost(s.Excluded)
}

// HideUnread hides the folders that a scan could not list, since there is no telling what is in them.
func (s *Screener) HideUnread(l *scan.Listing) {
	for name, err := range l.Unread {
		if errors.Is(err, content.ErrTooLarge) {
			continue
		}
		for len(name) > relpath.MaxPath/2 && relpath.Parent(name) != "." { // a mask there would have too long a path
			name = relpath.Parent(name)
		}
		s.Excluded[name] = true
	}
}

// ForgetHandedOver drops the files that the user has changed since, and those that come in anyway.
func (s *Screener) ForgetHandedOver() {
	maps.DeleteFunc(s.HandedOver, func(name string, _ content.Digest) bool {
		_, onlyCommitted := s.Git.Committed[name]
		return !onlyCommitted && (s.Git.Tracked[name] || !s.IsRoomsOwn(name))
	})
}

func (s *Screener) NoteTrackedFolders() {
	s.TrackedFolders = sync.OnceValue(func() map[string]bool {
		folders := map[string]bool{}
		for name := range s.Git.Tracked {
			relpath.AddParents(folders, name)
		}
		return folders
	})
}
