package workspace

import (
	"context"
	"crypto/sha256"
	"slices"

	"github.com/agent-room/room/internal/safefs"
)

// readGitIfChanged returns nil if the room's history is up to date.
func (s *syncer) readGitIfChanged(ctx context.Context) (*repository, error) {
	if s.project.gitDir == "" {
		s.Git.Tracked, s.Git.Fingerprint = nil, ""
		s.Git.Committed, s.Git.Uncommitted, s.Git.Filters = nil, nil, false
		return nil, nil
	}
	fingerprint := s.project.fingerprint(s.Git.Submodules)
	same := fingerprint == s.Git.Fingerprint && s.Git.Narrow == s.options.OnlyReachable && s.Git.Judged
	// An overlay does not remember all that is tracked, which --hide is checked against.
	needed := s.options.requested || s.traits.Sparse && len(s.options.Hide) > 0
	if same && !needed && !slices.ContainsFunc(s.repos(), s.lacksGit) && !s.lacksCommitted() {
		return nil, nil
	}
	repo, err := s.project.readRepository(ctx)
	if err != nil {
		return nil, err
	}
	repo.fingerprint = fingerprint
	return repo, s.takeGit(ctx, repo)
}

func (s *syncer) lacksGit(r repo) bool {
	folder, _ := s.view().Stat(parent(r.dotGit()))
	info, err := s.tree.Stat(r.dotGit())
	// In place, the room's .git is a mount, which the room can empty but not remove.
	if s.traits.InPlace && err == nil {
		entries, err := s.tree.Glance(r.dotGit())
		return err == nil && len(entries) == 0
	}
	return folder.Mode.IsDir() && (safefs.Absent(err) || info.Whiteout())
}

// takeGit borrows a repository's objects, shows the room its part of them, and notes what it tracks and ignores.
func (s *syncer) takeGit(ctx context.Context, top *repository) error {
	s.dirty = true
	s.Git.Committed, s.Git.Uncommitted, s.Git.Filters = map[string]committedFile{}, map[string]bool{}, false
	s.Git.Excludes, s.Git.Submodules = s.project.excludes(top), map[string]bool{}
	for name := range top.subs {
		if s.Subs[name] == nil {
			s.Subs[name] = &gitState{}
		}
	}
	if s.fresh {
		defer s.awaitPeers(ctx)()
	}
	for _, r := range s.repos() {
		host := top.of(r)
		if host == nil {
			continue
		}
		if err := s.borrowObjects(ctx, r.Project); err != nil {
			return err
		}
		if s.options.OnlyReachable {
			if err := r.narrowRefs(ctx, host); err != nil {
				return err
			}
		}
		for _, name := range host.submodules {
			s.Git.Submodules[r.at+name] = true
		}
		if host.get("extensions.objectformat") == "sha256" {
			r.HashSize = sha256.Size
		}
		if err := s.keepToCommitted(ctx, r, host); err != nil {
			return err
		}
		ensure(&r.Tips)
		for _, tip := range host.tips() {
			r.Tips[tip] = true
		}
		for commit := range r.Offered {
			if r.merged(ctx, commit) {
				r.Tips[commit] = true
				delete(r.Offered, commit)
			}
		}
		if err := s.showGiven(ctx, r, host, s.options.OnlyReachable); err != nil {
			return err
		}
	}
	s.blobs = top.allBlobs()
	s.Git.Tracked = make(map[string]bool, len(s.blobs))
	for name := range s.blobs {
		s.Git.Tracked[name] = true
	}
	return nil
}

// of gives what the project has for one of the room's repositories, or nil.
func (r *repository) of(room repo) *repository {
	if room.at == "" {
		return r
	}
	return r.subs[room.name()]
}
