package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// syncFrom is an ordinary sync, from a checkout of the commit in place of the project.
func (s *copySync) syncFrom(ctx context.Context, start Start) error {
	if !s.fresh {
		work, err := s.Unapplied(ctx, func(names []string) string { return names[0] })
		if changes, _ := s.changes(ctx); work == "" && len(changes.Files) > 0 {
			work = "changes that were exported and not applied; remove it with " + s.command("rm")
		}
		if err != nil {
			return err
		} else if work != "" {
			return fmt.Errorf("--from would start %s afresh, and it has %s, or use another room with -n NAME", s.config.Name, work)
		}
	}
	staging, err := s.staging()
	if err != nil {
		return err
	}
	name := rand.Text()
	repo, err := s.checkOutTo(ctx, s.project, start, s.path(scratchDir+"/"+name), s.path(scratchDir))
	if err != nil {
		return fmt.Errorf("cannot check out %s: %w", shortRef(start.commit), err)
	}
	clean, err := staging.Sub(name)
	if err != nil {
		return err
	}
	defer clean.Close()
	defer func(project *safefs.Dir) { s.host = project }(s.host)
	s.host, repo.fingerprint = clean, start.commit
	if err := errors.Join(s.takeGit(ctx, repo), s.refuseTracked(s.options.Hide)); err != nil {
		return err
	}
	s.noteTrackedFolders()
	s.chooseCommitted()
	for _, r := range s.repos() {
		git, err := s.tree.Sub(r.dotGit())
		if err != nil {
			continue
		}
		unfinished := midOperation(git)
		if git.Close(); unfinished {
			return fmt.Errorf("--from would start %s afresh, and it is in the middle of a merge or rebase; finish that, or use another room with -n NAME", s.config.Name)
		}
	}
	s.afresh = true
	if err := s.syncFiles(ctx, repo); err != nil {
		return err
	}
	s.From, s.Git.Fingerprint, s.report.Remarks = start.commit, start.commit, nil
	return nil
}

// checkOutTo writes a commit's files into a new folder, with those of each submodule that has its commit.
func (w *Workspace) checkOutTo(ctx context.Context, p Project, start Start, dir, scratch string) (*repository, error) {
	r, err := p.readRefs(ctx)
	if err = cmp.Or(err, w.refuseRoomsSettings(p, r.settings, "filter.", lfsExtensions), os.MkdirAll(dir, 0o777)); err != nil {
		return nil, err
	}
	r.head, r.indexFile = start.head, scratch+"/"+rand.Text()
	cmd := p.gitCommand(ctx, "--work-tree="+dir, "-c", "core.splitIndex=false", "read-tree", "--reset", "-u", "--no-recurse-submodules", start.commit)
	cmd.Env = append(cmd.Env, "GIT_INDEX_FILE="+r.indexFile)
	if err := runGit(cmd); err != nil {
		return nil, err
	}
	if err := p.readIndex(ctx, r); err != nil {
		return nil, err
	}
	for _, name := range r.submodules {
		commit := r.blobs[name]
		if sub, ok := p.submodule(name); ok && sub.gitCommand(ctx, "cat-file", "-e", commit).Run() == nil {
			inner, err := w.checkOutTo(ctx, sub, Start{commit, commit}, dir+"/"+name, scratch)
			if err != nil {
				return nil, err
			}
			r.adopt(name, inner)
		}
	}
	return r, nil
}

// stay is the sync of a room that stays at its commit.
func (s *copySync) stay(ctx context.Context) error {
	s.removeMountPoints()
	if err := s.refuseTracked(s.options.Hide); err != nil {
		return err
	}
	if err := s.judgeStart(ctx); err != nil {
		return err
	}
	return errors.Join(s.evict(ctx), s.giveCommitted(ctx, true))
}

// judgeStart finds the private paths of a room that has stayed at a commit since before they were recorded.
func (s *copySync) judgeStart(ctx context.Context) error {
	if s.Git.Judged {
		return nil
	}
	s.Git.Committed = map[string]committedFile{}
	for _, r := range s.repos() {
		if r.gitDir == "" {
			continue
		}
		host, err := r.readRefs(ctx)
		if err != nil {
			return err
		}
		var paths []string
		for name := range s.Git.Tracked {
			if path, inside := strings.CutPrefix(name, r.at); inside {
				paths = append(paths, path)
			}
		}
		private, err := s.privatePaths(ctx, r, host, paths)
		if err != nil {
			return err
		}
		for path, filtered := range private {
			s.Git.Committed[r.at+path] = committedFile{Filtered: filtered}
		}
	}
	s.dirty = true
	return nil
}
