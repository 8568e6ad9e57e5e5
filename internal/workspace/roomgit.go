package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// syncGit writes each .git of the room's as plain files. They have the project's history and none of its hooks or credentials.
func (s *syncer) syncGit(ctx context.Context, top *repository) error {
	complete := true
	for _, r := range s.repos() {
		host := top.of(r)
		var err error
		switch _, missing := s.tree.Stat(r.dotGit()); {
		case host == nil:
			s.dropSubmodule(ctx, r)
			continue
		case s.lacksGit(r):
			err = s.createGit(r, host)
		case missing == nil:
			err = s.updateGit(ctx, r, host)
		}
		switch {
		case errors.As(err, new(delay)), passable(err):
			// The old state stays the base, so the next start tries again.
			s.remark(r, "the room's git history does not follow the project's: "+skipFor("", err).Reason)
			complete = false
		case err != nil:
			return err
		default:
			r.Head, r.Refs = host.head, host.refs
		}
	}
	if complete {
		s.Git.Fingerprint, s.Git.Narrow = top.fingerprint, s.options.OnlyReachable
	}
	return nil
}

func (s *syncer) remark(r repo, text string) {
	s.report.Remarks = append(s.report.Remarks, r.about(text))
}

// dropSubmodule removes the room's repository for a submodule that the project no longer has, unless it holds
// work, or an interruption or damage has kept it from looking.
func (s *syncer) dropSubmodule(ctx context.Context, r repo) {
	head, refs, err := s.roomRefs(ctx, r)
	if ctx.Err() != nil || err != nil && s.hasObjects(r) || err == nil && (r.isNew(resolve(head, refs)) || len(r.stranded(head, refs)) > 0) {
		return
	}
	if s.tree.RemoveAll(r.dotGit()) == nil {
		delete(s.Subs, r.name())
		if _, inProject := s.Files[r.name()]; !inProject {
			_ = removeEmpty(s.tree, r.name()) // stays if the room has files in it
		}
	}
}

func (s *syncer) createGit(r repo, host *repository) error {
	staging, err := s.staging()
	if err != nil {
		return err
	}
	for _, dir := range []string{"refs/heads", "refs/tags", "hooks"} {
		if err := staging.MkdirAll(".git/" + dir); err != nil {
			return err
		}
	}
	git, err := staging.Sub(".git")
	if err != nil {
		return err
	}
	defer git.Close()
	if err := errors.Join(
		git.WriteFile("config", roomConfig(host.settings)), git.WriteFile("info/exclude", []byte(r.excludes(host))),
		s.lendObjects(r, git), writeRefs(git, nil, host.refs), s.checkOut(r, git, host.head, host.indexFile),
		s.tree.MkdirAll(parent(r.dotGit())), s.tree.RemoveAll(r.dotGit()), // a whiteout
	); err != nil {
		return err
	}
	return staging.Rename(".git", s.tree, r.dotGit())
}

// lendObjects points a .git at the borrowed objects, and says where their history ends.
func (w *Workspace) lendObjects(r repo, git *safefs.Dir) error {
	return errors.Join(git.WriteFile(alternatesFile, w.alternates()), copyGitFiles(r.commonDir, git, "shallow"))
}

// checkOut gives a .git a HEAD and an index of the project's, and the files that say how to read them.
func (w *Workspace) checkOut(r repo, git *safefs.Dir, head, indexFile string) error {
	_ = git.Rename("index", git, "index.before-sync") // what the room had staged, if anything
	names := []string{"info/sparse-checkout"}
	entries, _ := os.ReadDir(r.gitDir)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), "sharedindex.") {
			names = append(names, e.Name())
		}
	}
	return errors.Join(
		copyGitFile(indexFile, git, "index", func(index []byte) {
			if w.config.Mode == Copy {
				w.restat(r, index)
			}
		}),
		copyGitFiles(r.gitDir, git, names...),
		copyGitFiles(r.commonDir, git, "info/attributes"),
		git.WriteFile("HEAD", []byte(head+"\n")),
	)
}

// copyGitFiles copies those of the files that exist.
func copyGitFiles(gitDir string, to *safefs.Dir, names ...string) (err error) {
	for _, name := range names {
		err = errors.Join(err, copyGitFile(filepath.Join(gitDir, name), to, name, func([]byte) {}))
	}
	return err
}

func copyGitFile(file string, to *safefs.Dir, name string, edit func([]byte)) error {
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	data, readErr := os.ReadFile(file)
	if err = cmp.Or(err, readErr); err != nil {
		return err
	}
	edit(data)
	// Git trusts an entry of the index only if the index is newer than the file.
	return errors.Join(to.WriteFile(name, data), to.SetMtime(name, info.ModTime()))
}

// A delay is why the room's git cannot follow the project's yet.
type delay struct{ error }

var errUnreadable = delay{errors.New("its .git cannot be read; delete that in the room to get a new one")}

// updateGit moves each ref that the room has left alone, and follows the project's HEAD unless that would strand work.
func (s *syncer) updateGit(ctx context.Context, r repo, host *repository) error {
	head, refs, err := s.roomRefs(ctx, r)
	if err != nil {
		return err
	}
	git, err := s.tree.Sub(s.gitOf(r))
	if err != nil {
		return err
	}
	defer git.Close()
	if err := s.lendObjects(r, git); err != nil {
		return err
	}
	next := maps.Clone(refs)
	for _, names := range []map[string]string{r.Refs, host.refs} {
		for name := range names {
			if refs[name] == r.Refs[name] {
				next[name] = host.refs[name]
			}
		}
	}
	roomTip, hostTip := resolve(head, refs), host.tip()
	if r.unmoved(host) {
		if name, ok := strings.CutPrefix(head, symbolic); ok {
			next[name] = roomTip // never under the room's feet
		}
		return writeRefs(git, refs, next)
	}
	changes, err := s.changes(ctx)
	if err != nil {
		return err
	}
	// Following replaces the room's index, which is the only record of a forced file or an unfinished merge.
	ownHistory := roomTip != r.tip() && roomTip != hostTip && !r.Delivered[roomTip] || !sameBranch(head, r.Head)
	if r.isNew(roomTip) && !r.Offered[roomTip] && r.merged(ctx, roomTip) { // the room has only gone back
		r.Tips[roomTip] = true
	}
	switch {
	case r.midOperation():
		return delay{errors.New("the project is in the middle of a merge, rebase or bisect; it will once that is over")}
	case midOperation(git):
		return delay{errors.New("the room is in the middle of a merge, rebase or bisect; it will once you finish or abort that there")}
	case r.isNew(roomTip) && !r.Exported[roomTip] && !pushed(roomTip, refs),
		slices.ContainsFunc(changes.Files, func(c Change) bool { return strings.HasPrefix(c.Path, r.at) && (ownHistory || c.forced) }):
		return delay{fmt.Errorf("both have moved on, and the room has unapplied work; it will after %s", s.command("apply"))}
	}
	if ownHistory {
		s.remark(r, "the room now follows the project's history, at "+shortRef(host.head))
	}
	// The commits that were checked out are safe elsewhere. Others in the way are not, so they get a branch.
	branch, onBranch := strings.CutPrefix(host.head, symbolic)
	for prefix, tip := range map[string]string{appliedRefs: roomTip, "refs/heads/room-kept-": next[branch]} {
		if r.isNew(tip) && (prefix == appliedRefs || tip != roomTip) {
			next[prefix+tip[:12]] = tip
			s.remark(r, "the room's own commits are kept in it as "+prefix+tip[:12])
		}
	}
	if onBranch {
		next[branch] = hostTip
	}
	if err := writeRefs(git, refs, next); err != nil {
		return err
	}
	maps.Copy(r.Tips, r.Delivered)
	r.Delivered, r.Last = nil, ""
	return s.checkOut(r, git, host.head, host.indexFile)
}
