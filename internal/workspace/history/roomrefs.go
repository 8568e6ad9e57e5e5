package history

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// RoomRefs reads the room's HEAD and refs as text. Of all that it returns, only object names are given to git.
// It fails for a repository in which git could find commits that these do not lead to.
func RoomRefs(ctx context.Context, w *store.Workspace, r store.Repo) (head string, refs map[string]string, err error) {
	gitDir, err := w.Tree.Sub(w.GitDirOf(r))
	if err != nil {
		return "", nil, git.Damaged(r.DotGit())
	}
	defer gitDir.Close()
	damaged := func(name string) error { return git.Damaged(w.GitDirOf(r) + "/" + name) }
	head = content.ReadLine(gitDir, "HEAD")
	if head == git.SymbolicPrefix+git.BranchPrefix+".invalid" { // which a reftable keeps there for older gits
		return "", nil, git.ErrReftable
	}
	if !git.IsRefValue(head) {
		return "", nil, damaged("HEAD")
	}
	if _, err := gitDir.Stat("commondir"); err == nil {
		return "", nil, damaged("commondir")
	}
	refs, ok := readPackedRefs(gitDir)
	if !ok {
		return "", nil, damaged("packed-refs")
	}
	if info, _ := gitDir.Stat("refs"); !info.Mode.IsDir() {
		return "", nil, damaged("refs")
	}
	loose, err := scan.ListAll(ctx, gitDir, "refs")
	if err != nil {
		return "", nil, err
	}
	if len(loose.Unread) > 0 {
		return "", nil, damaged(xmaps.SortedKeys(loose.Unread)[0])
	}
	for name, it := range loose.Items {
		if it.Mode.IsDir() || strings.HasSuffix(name, ".lock") || strings.Contains(name, "/.") { // git passes over these
			continue
		}
		if value := content.ReadLine(gitDir, name); git.IsRefValue(value) {
			refs[name] = value
		} else if _, err := gitDir.Stat(name); !safefs.Absent(err) || !w.Config.Running {
			return "", nil, damaged(name)
		}
	}
	return head, refs, nil
}

// readPackedRefs returns the refs in a .git's packed-refs, and reports whether that is absent or well formed.
func readPackedRefs(gitDir *safefs.Dir) (map[string]string, bool) {
	packed, err := gitDir.ReadFile("packed-refs", git.MaxRefs)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, false
	}
	refs := map[string]string{}
	for record := range strings.SplitSeq(string(packed), "\n") {
		value, name, _ := strings.Cut(record, " ")
		if git.IsObjectName(value) && strings.HasPrefix(name, "refs/") && isValidPath(name) {
			refs[name] = value
		} else if record != "" && record[0] != '#' && record[0] != '^' {
			return nil, false
		}
	}
	return refs, true
}

// isValidPath is fs.ValidPath for a name of git's, which need not be UTF-8.
func isValidPath(name string) bool { return fs.ValidPath(strings.ToValidUTF8(name, "_")) }

// RefsProblem says why a review lacks the commits of a repository whose refs cannot be read. It gives nothing
// if the room has removed that repository.
func RefsProblem(w *store.Workspace, r store.Repo, err error) []string {
	if !HasObjects(w, r) {
		return nil
	}
	return []string{r.MessagePrefix("any commits of the room's are left behind, because " + err.Error())}
}

// HasObjects reports whether anything is left of the room's repository that commits could be recovered from.
func HasObjects(w *store.Workspace, r store.Repo) bool {
	_, err := w.Tree.Stat(w.GitDirOf(r) + "/objects")
	info, _ := w.Tree.Stat(w.GitDirOf(r))
	isPointer := content.KindOf(info.Mode).IsFile() && info != content.NoInfo // it leads to where the room has moved its .git
	return !safefs.Absent(err) || isPointer
}

// WithStashes gives a ref of its own to each entry of the stash below the top one, and to each detached work tree.
func WithStashes(w *store.Workspace, r store.Repo, refs map[string]string) map[string]string {
	log, _ := w.Tree.ReadFile(w.GitDirOf(r)+"/logs/refs/stash", relpath.MaxIgnoreFile) // there may be none
	lines := strings.Split(strings.TrimSpace(string(log)), "\n")
	for i, line := range lines[:len(lines)-1] {
		if fields := strings.Fields(line); len(fields) > 1 && git.IsObjectName(fields[1]) {
			refs[fmt.Sprint(git.OlderStashes, len(lines)-1-i)] = fields[1]
		}
	}
	for _, rebase := range []string{"/rebase-merge", "/rebase-apply"} {
		if autostash := content.ReadLine(w.Tree, w.GitDirOf(r)+rebase+"/autostash"); git.IsObjectName(autostash) {
			refs[git.OlderStashes+"autostash"] = autostash
		}
	}
	return withWorkTrees(w, r, refs)
}

// IsRebasing reports whether a repository of the room's is in the middle of a rebase.
func IsRebasing(w *store.Workspace, r store.Repo) bool {
	return w.InTree(w.GitDirOf(r)+"/rebase-merge") || w.InTree(w.GitDirOf(r)+"/rebase-apply")
}

// RoomIsBusy reports whether the room's twin of a repository is in a merge, a rebase or the like.
func RoomIsBusy(w *store.Workspace, r store.Repo) bool {
	gitDir, err := w.Tree.Sub(w.GitDirOf(r))
	if err != nil {
		return false
	}
	defer gitDir.Close()
	return git.MidOperation(gitDir)
}

// RoomBranch names the branch that the room has checked out, or else the start of its commit's name. Without either it is "".
func RoomBranch(ctx context.Context, w *store.Workspace) string {
	top, ok := w.RepoAt("")
	if !ok {
		return ""
	}
	head, _, _ := RoomRefs(ctx, w, top) // a broken .git has no branch
	if git.IsObjectName(head) {
		return head[:7]
	}
	_, branch, _ := strings.Cut(head, "refs/heads/")
	return branch
}
