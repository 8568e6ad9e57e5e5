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

// gitState is the project's repository as the room last took it.
type gitState struct {
	Fingerprint string
	Head        string
	Refs        map[string]string
	Tracked     map[string]bool
	Submodules  map[string]bool
	Excludes    string
	HashSize    int
	Tips        map[string]bool // every commit that has been at the end of one of the project's refs
}

const (
	symbolic    = "ref: "
	appliedRefs = "refs/room/applied/"
	maxRefs     = 64 << 20 // bytes of packed-refs
)

// resolve gives the commit of a HEAD, or "" on an unborn branch.
func resolve(head string, refs map[string]string) string {
	if branch, ok := strings.CutPrefix(head, symbolic); ok {
		return refs[branch]
	}
	return head
}

// readGitIfChanged returns nil if the room's history is up to date.
func (s *syncer) readGitIfChanged(ctx context.Context) (*repository, error) {
	if s.project.gitDir == "" {
		s.Git.Tracked, s.Git.Fingerprint = nil, ""
		return nil, nil
	}
	fingerprint := s.project.fingerprint(s.Git.Submodules)
	if _, err := s.tree.Stat(".git"); err == nil && fingerprint == s.Git.Fingerprint {
		return nil, nil
	}
	repo, err := s.project.readRepository(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.borrowObjects(ctx); err != nil {
		return nil, err
	}
	repo.fingerprint, s.blobs, s.dirty = fingerprint, repo.blobs, true
	s.Git.Excludes, s.Git.Tracked = s.project.excludes(repo), make(map[string]bool, len(repo.blobs))
	for name := range repo.blobs {
		s.Git.Tracked[name] = true
	}
	for _, name := range repo.inSubmodules {
		s.Git.Tracked[name] = true
	}
	if s.Git.Submodules = repo.submodules; repo.get("extensions.objectformat") == "sha256" {
		s.Git.HashSize = 32
	}
	if s.Git.Tips == nil {
		s.Git.Tips = map[string]bool{}
	}
	s.Git.Tips[resolve(repo.head, repo.refs)] = true
	for _, tip := range repo.refs {
		s.Git.Tips[tip] = true
	}
	return repo, nil
}

// syncGit writes the room's .git as plain files. It has the project's history and none of its hooks or credentials.
func (s *syncer) syncGit(ctx context.Context, repo *repository) error {
	_, err := s.tree.Stat(".git")
	if safefs.Absent(err) {
		err = s.createGit(repo)
	} else if err = s.updateGit(ctx, repo); errors.Is(err, errDiverged) || errors.Is(err, errUnreadable) || passable(err) {
		// The old state stays the base, so the next start tries again.
		s.report.Git = "the room's git history does not follow the project's: " + skipFor("", err).Reason
		return nil
	}
	if err == nil {
		s.Git.Fingerprint, s.Git.Head, s.Git.Refs = repo.fingerprint, repo.head, repo.refs
	}
	return err
}

func (s *syncer) createGit(repo *repository) error {
	staging, err := s.staging()
	if err != nil {
		return err
	}
	for _, dir := range []string{"refs/heads", "refs/tags", "hooks"} {
		if err := staging.MkdirAll(".git/" + dir); err != nil {
			return err
		}
	}
	if err := errors.Join(
		staging.WriteFile(".git/config", roomConfig(repo.settings)),
		staging.WriteFile(".git/info/exclude", []byte(s.Git.Excludes)),
		s.lendObjects(staging),
	); err != nil {
		return err
	}
	if err := writeRefs(staging, nil, repo.refs); err != nil {
		return err
	}
	if err := s.checkOut(staging, repo.head); err != nil {
		return err
	}
	return staging.Rename(".git", s.tree, ".git")
}

// lendObjects points a .git at the borrowed objects, and says where their history ends.
func (s *syncer) lendObjects(tree *safefs.Dir) error {
	if err := tree.WriteFile(".git/objects/info/alternates", []byte(ObjectsInRoom+"\n")); err != nil {
		return err
	}
	return copyGitFiles(s.project.commonDir, tree, "shallow")
}

// checkOut gives a .git the project's HEAD and index, and the files that say how to read them.
func (s *syncer) checkOut(tree *safefs.Dir, head string) error {
	_ = tree.Rename(".git/index", tree, ".git/index.before-sync") // what the room had staged, if anything
	names := []string{"index", "info/sparse-checkout"}
	entries, _ := os.ReadDir(s.project.gitDir)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), "sharedindex.") {
			names = append(names, e.Name())
		}
	}
	return errors.Join(
		copyGitFiles(s.project.gitDir, tree, names...),
		copyGitFiles(s.project.commonDir, tree, "info/attributes"),
		tree.WriteFile(".git/HEAD", []byte(head+"\n")),
	)
}

// copyGitFiles copies those of the files that exist.
func copyGitFiles(gitDir string, tree *safefs.Dir, names ...string) error {
	for _, name := range names {
		info, err := os.Stat(filepath.Join(gitDir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		data, readErr := os.ReadFile(filepath.Join(gitDir, name))
		if err = cmp.Or(err, readErr); err != nil {
			return err
		}
		// Git trusts an entry of the index only if the index is newer than the file.
		if err := errors.Join(tree.WriteFile(".git/"+name, data), tree.SetMtime(".git/"+name, info.ModTime())); err != nil {
			return err
		}
	}
	return nil
}

var (
	errDiverged   = errors.New("both have moved on, and the room has unapplied changes or an unfinished merge; it will once they are done")
	errUnreadable = errors.New("its .git cannot be read; delete that in the room to get a new one")
)

// updateGit moves each ref that the room has left alone, and follows the project's HEAD unless that would strand work.
func (s *syncer) updateGit(ctx context.Context, repo *repository) error {
	head, refs, err := s.roomRefs(ctx)
	if err != nil {
		return err
	}
	if err := s.lendObjects(s.tree); err != nil {
		return err
	}
	base, next := s.Git, maps.Clone(refs)
	for _, names := range []map[string]string{base.Refs, repo.refs} {
		for name := range names {
			if refs[name] == base.Refs[name] {
				next[name] = repo.refs[name]
			}
		}
	}
	baseTip, roomTip, hostTip := resolve(base.Head, base.Refs), resolve(head, refs), resolve(repo.head, repo.refs)
	hostMoved := repo.head != base.Head || hostTip != baseTip
	branch, onBranch := strings.CutPrefix(repo.head, symbolic)
	if !hostMoved {
		if name, ok := strings.CutPrefix(head, symbolic); ok {
			next[name] = roomTip // never under the room's feet
		}
		return writeRefs(s.tree, refs, next)
	}
	changes, err := s.Changes(ctx)
	if err != nil {
		return err
	}
	// Following replaces the room's index, which is the only record of a forced file or an unfinished merge.
	ownHistory := roomTip != baseTip || head != base.Head
	if s.midOperation() || slices.ContainsFunc(changes.Files, func(c Change) bool { return ownHistory || c.forced }) {
		return errDiverged
	}
	var remarks []string
	if ownHistory {
		remarks = append(remarks, "the room now follows the project's history, at "+strings.TrimPrefix(repo.head, symbolic+"refs/heads/"))
	}
	// The commits that were checked out have been applied. Others in the way have not, so they get a branch.
	for prefix, tip := range map[string]string{appliedRefs: roomTip, "refs/heads/room-kept-": next[branch]} {
		if isObjectName(tip) && !s.Git.Tips[tip] && (prefix == appliedRefs || tip != roomTip) {
			next[prefix+tip[:12]] = tip
			remarks = append(remarks, "the room's own commits are kept in it as "+prefix+tip[:12])
		}
	}
	s.report.Git = strings.Join(remarks, "; ")
	if onBranch {
		next[branch] = hostTip
	}
	if err := writeRefs(s.tree, refs, next); err != nil {
		return err
	}
	return s.checkOut(s.tree, repo.head)
}

func (s *syncer) midOperation() bool {
	return slices.ContainsFunc([]string{"MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply"}, func(name string) bool {
		_, err := s.tree.Stat(".git/" + name)
		return err == nil
	})
}

func isObjectName(s string) bool {
	return (len(s) == 40 || len(s) == 64) && strings.Trim(s, "0123456789abcdef") == ""
}

// roomRefs reads the room's HEAD and refs as text. Nothing that it returns is given to git.
func (w *Workspace) roomRefs(ctx context.Context) (head string, refs map[string]string, err error) {
	line := func(name string) (string, error) {
		data, err := w.tree.ReadFile(name, maxPath)
		return strings.TrimSpace(string(data)), err
	}
	if head, err = line(".git/HEAD"); err != nil {
		return "", nil, errUnreadable
	}
	refs = map[string]string{}
	packed, err := w.tree.ReadFile(".git/packed-refs", maxRefs)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", nil, errUnreadable
	}
	for record := range strings.SplitSeq(string(packed), "\n") {
		if value, name, _ := strings.Cut(record, " "); isObjectName(value) && strings.HasPrefix(name, "refs/") && fs.ValidPath(name) {
			refs[name] = value
		}
	}
	loose, err := scanAll(ctx, w.tree, ".git/refs")
	if err != nil {
		return "", nil, err
	}
	for name, it := range loose.items {
		if !it.Mode.IsRegular() || strings.HasSuffix(name, ".lock") {
			continue
		}
		if refs[strings.TrimPrefix(name, ".git/")], err = line(name); err != nil {
			return "", nil, errUnreadable
		}
	}
	return head, refs, nil
}

// writeRefs changes a .git's refs from old to next, in which "" means none.
func writeRefs(tree *safefs.Dir, old, next map[string]string) error {
	if maps.Equal(old, next) {
		return nil
	}
	var packed []byte
	names := slices.Sorted(maps.Keys(next))
	for _, name := range names {
		if isObjectName(next[name]) {
			packed = fmt.Appendf(packed, "%s %s\n", next[name], name)
		}
	}
	if err := tree.WriteFile(".git/packed-refs", packed); err != nil {
		return err
	}
	for _, name := range names {
		var err error
		switch value := next[name]; {
		case value == old[name]:
		case strings.HasPrefix(value, symbolic):
			err = tree.WriteFile(".git/"+name, []byte(value+"\n"))
		case old[name] != "":
			err = tree.Remove(".git/" + name) // a loose ref would shadow the packed one
		}
		if err != nil && !safefs.Absent(err) {
			return err
		}
	}
	return nil
}

// strandedRefs lists the room's stash, branches and tags whose work is not in its tree, where Changes would find it.
func (w *Workspace) strandedRefs(ctx context.Context) []string {
	head, refs, err := w.roomRefs(ctx)
	if err != nil || w.Git.Head == "" {
		return nil
	}
	safe := map[string]bool{resolve(head, refs): true}
	for name, tip := range refs {
		if strings.HasPrefix(name, appliedRefs) || strings.HasPrefix(name, "refs/remotes/") { // or pushed
			safe[tip] = true
		}
	}
	var stranded []string
	for name, tip := range refs {
		if (name == "refs/stash" || Within(name, "refs/heads") || Within(name, "refs/tags")) && !safe[tip] && !w.Git.Tips[tip] {
			stranded = append(stranded, name)
		}
	}
	slices.Sort(stranded)
	return stranded
}
