package workspace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/update"
)

// syncGit writes each .git of the room's as plain files. They have the project's history and none of its credentials.
func (s *syncer) syncGit(ctx context.Context, top *repository, p *replay) error {
	complete := p.stay == ""
	for _, r := range s.repos() {
		host := top.of(r)
		var err error
		switch _, missing := s.tree.Stat(r.dotGit()); {
		case host == nil:
			if p.stay == "" {
				s.dropSubmodule(ctx, r)
			}
		case s.lacksGit(r) && p.stay != "":
		case s.lacksGit(r):
			if err = s.createGit(r, host); err == nil {
				r.follow(host)
			}
		case missing == nil:
			var u gitUpdate
			if u, err = s.planGit(ctx, r, host, p); err == nil {
				if err = update.Apply(s.tree, u.edits); err == nil {
					u.record()
				}
			}
		default:
			r.follow(host)
		}
		if errors.As(err, new(delay)) || passable(err) {
			// The old state stays the base, so the next start tries again.
			s.remark(r, "the room's git history does not follow the project's: "+skipFor("", err).Reason)
			complete = false
		} else if err != nil {
			return err
		}
	}
	if s.Git.Narrow = s.options.OnlyReachable; complete {
		s.Git.Fingerprint = top.fingerprint
	} else if s.From == "" {
		s.Git.Fingerprint = ""
	}
	return nil
}

// follow makes the project's HEAD and index the base.
func (r repo) follow(host *repository) {
	r.Head, r.Refs, r.Staged = host.head, host.refs, host.stagedEntries()
	r.Last, r.Agreed, r.Onto = "", "", ""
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
func (w *Workspace) lendObjects(r repo, git gitWriter) error {
	return errors.Join(git.WriteFile(alternatesFile, w.alternates()), copyGitFiles(r.commonDir, git, "shallow"))
}

// An indexRefresher is a Mode whose files are not the ones that the project's index describes.
type indexRefresher interface {
	// refreshIndex rewrites an index of the project's in place, so that the room's git need not read unchanged files.
	refreshIndex(r repo, index []byte)
}

// checkOut gives a .git a HEAD and an index of the project's, and the files that say how to read them.
func (w *Workspace) checkOut(r repo, git gitWriter, head, indexFile string) error {
	names := []string{"info/sparse-checkout"}
	entries, _ := os.ReadDir(r.gitDir)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), "sharedindex.") {
			names = append(names, e.Name())
		}
	}
	return errors.Join(
		copyGitFile(indexFile, git, "index", func(index []byte) {
			if m, ok := w.mode.(indexRefresher); ok {
				m.refreshIndex(r, index)
			}
		}),
		copyGitFiles(r.gitDir, git, names...),
		copyGitFiles(r.commonDir, git, "info/attributes"),
		git.WriteFile("HEAD", []byte(head+"\n")),
	)
}

// copyGitFiles copies those of the files that exist.
func copyGitFiles(gitDir string, to gitWriter, names ...string) (err error) {
	for _, name := range names {
		err = errors.Join(err, copyGitFile(filepath.Join(gitDir, name), to, name, func([]byte) {}))
	}
	return err
}

func copyGitFile(file string, to gitWriter, name string, edit func([]byte)) error {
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
