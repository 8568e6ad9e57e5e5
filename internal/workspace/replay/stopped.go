package replay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/update"
	"github.com/agent-room/room/internal/workspace/changes"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/history"
	"github.com/agent-room/room/internal/workspace/merge"
	"github.com/agent-room/room/internal/workspace/rebase"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/workspace/syncer"
	"github.com/agent-room/room/internal/xmaps"
)

// A commit that conflicts is left in the room as git rebase --autostash leaves it. The host writes that state, because
// it may run nothing of a room's. The base stays as it is: an abort goes back to it, and the next look at the room sees
// a rebase that has ended.

// planStoppedRebase adds that state to an update, with the room's files as they are at the conflict.
func planStoppedRebase(ctx context.Context, s *syncer.Pass, u *gitUpdate, c *checkout, host *git.Repository) error {
	objects := store.RebaseRepo(c.Bare, c.Repo)
	committed, err := objects.Entries(ctx, c.RoomTip)
	if err != nil {
		return err
	}
	wanted, err := objects.Entries(ctx, c.conflict.Tree)
	if err != nil {
		return err
	}
	unmarked := unmarkedConflicts(c.conflict, wanted)
	maps.Copy(wanted, unmarked)
	uncommitted, err := storeUncommitted(ctx, s, c, host, committed, wanted)
	if err != nil {
		return err
	}
	stopped := rebase.Stopped{Conflict: c.conflict, Branch: git.BranchOf(c.RoomHead), Tip: c.RoomTip, Onto: host.Tip()}
	bases, err := storeRevertedBases(ctx, s, c, committed, wanted, uncommitted)
	if err != nil {
		return err
	}
	if stopped.Autostash, err = stash(ctx, objects, c.RoomTip, bases, uncommitted); err != nil {
		return err
	}
	blobs := map[string]git.Blob{}
	for _, entries := range []map[string]string{committed, wanted, uncommitted} {
		for path := range entries {
			_, stashed := uncommitted[path]
			differs := stashed || committed[path] != wanted[path] || unmarked[path] != ""
			if differs && !isOutOfSight(s, c.At+path) && !history.OutsideSparse(s.Workspace, host, c.At+path) {
				blobs[path] = git.ParseBlob(wanted[path])
			}
		}
	}
	files, err := history.CheckOutBlobs(ctx, s.Workspace, c.Repo, c.Bare, blobs, false)
	if err != nil {
		return err
	}
	for path := range unmarked {
		xmaps.Ensure(&s.Unresolved)
		s.Unresolved[c.At+path] = files[path]
	}
	edits, err := planFileEdits(s, c, files)
	if err != nil {
		return err
	}
	if err := planRebaseState(ctx, s, u, c, host, stopped); err != nil {
		return err
	}
	u.edits = append(u.edits, edits...) // last, so that the stash is stored before what it holds is removed
	return nil
}

// isOutOfSight reports whether the room has no file of its own at a path, because the project's is kept from it.
func isOutOfSight(s *syncer.Pass, name string) bool {
	return relpath.IsCovered(s.Hidden, name) || s.ShowsHost(name)
}

// planRebaseState adds to an update the objects, state files, index and HEAD of a stopped rebase.
func planRebaseState(ctx context.Context, s *syncer.Pass, u *gitUpdate, c *checkout, host *git.Repository, stopped rebase.Stopped) error {
	index, err := indexOfTree(ctx, s, c, host)
	if err != nil {
		return err
	}
	needed := git.CommitsOf(c.tip, c.conflict.Tree, stopped.Autostash)
	for _, commit := range c.conflict.Todo {
		needed = append(needed, commit.ID)
	}
	for _, stage := range c.conflict.Stages {
		if b := git.ParseBlob(stage.Entry); b.Kind.IsFile() {
			needed = append(needed, b.ID)
		}
	}
	state := stopped.Files()
	state["ORIG_HEAD"] = c.RoomTip + "\n"
	for _, name := range xmaps.SortedKeys(state) {
		if err := u.WriteFile(name, []byte(state[name])); err != nil {
			return err
		}
	}
	if err := addPack(ctx, s, u, c.Repo, append(unseenTips(s, host), needed...), c.RoomTip, host.Tip()); err != nil {
		return err
	}
	return CheckOut(s.Workspace, c.Repo, u, c.tip, index)
}

// unmarkedConflicts gives the room's version of each file that both sides have edited and that can hold no markers.
// Git would leave the project's there, and a git add would drop the room's without a word.
func unmarkedConflicts(conflict *rebase.Conflict, merged map[string]string) map[string]string {
	projects, rooms := map[string]string{}, map[string]string{}
	for _, stage := range conflict.Stages { // which are in order
		project := projects[stage.Path]
		switch {
		case stage.Number == "2":
			projects[stage.Path] = stage.Entry
		case stage.Number == "3" && git.ParseBlob(stage.Entry).Kind.IsFile() && project != "" && project == merged[stage.Path]:
			rooms[stage.Path] = stage.Entry
		}
	}
	return rooms
}

// inTheWay lists the room's new files that are where a tree has a folder, or below one of its files.
func (c *checkout) inTheWay(tree map[string]string) (paths []string) {
	files, folders := map[string]bool{}, map[string]bool{}
	for path, entry := range tree {
		files[path] = !strings.HasPrefix(entry, git.Gitlink)
		for dir := relpath.Parent(path); dir != "." && !folders[dir]; dir = relpath.Parent(dir) {
			folders[dir] = true
		}
	}
	for _, change := range c.changes {
		path, inside := strings.CutPrefix(change.Path, c.At)
		if inside && change.Status != changes.Deleted && (folders[path] || relpath.IsCovered(files, relpath.Parent(path))) {
			paths = append(paths, path)
		}
	}
	return paths
}

// overlooked gives the paths whose files the room's index says not to look at, as after git update-index --skip-worktree.
func overlooked(s *syncer.Pass, r store.Repo) map[string]bool {
	paths := map[string]bool{}
	index, _ := s.Tree.ReadFile(s.GitDirOf(r)+"/index", git.MaxIndex) // then it has none
	git.IndexEntries(index, r.IDSize(), func(path, entry []byte) {
		if flags := git.IndexFlags(entry); flags.AssumeUnchanged || flags.SkipWorkTree {
			paths[string(path)] = true
		}
	})
	return paths
}

// storeUncommitted stores the room's files that differ from its last commit, or that are in the way of the tree that it is to have.
// It gives their entries, and "" for each that is missing.
func storeUncommitted(
	ctx context.Context, s *syncer.Pass, c *checkout, host *git.Repository, committed, wanted map[string]string,
) (map[string]string, error) {
	entries := map[string]string{}
	overlooked := overlooked(s, c.Repo)
	for _, path := range slices.Concat(xmaps.SortedKeys(committed), xmaps.SortedKeys(wanted), c.inTheWay(wanted)) {
		name := c.At + path
		b := git.ParseBlob(committed[path])
		e := s.Files[name]
		info, _ := s.View().Stat(name)
		_, done := entries[path]
		exists := content.KindOf(info.Mode).IsFile() && info != content.NoInfo
		switch {
		case done || s.Git.Submodules[name] || isOutOfSight(s, name):
		case exists && info == e.Room && e.Base.Kind == b.Kind && e.Base.ID() == b.ID: // it is as committed
		case overlooked[path] && committed[path] == wanted[path]: // git would not bring it back from a stash
		case !exists:
			if b.Kind.IsFile() && !history.OutsideSparse(s.Workspace, host, name) {
				entries[path] = ""
			}
		case !history.SameBlob(ctx, s.Workspace, c.Repo, s.View(), name, b):
			file, _, err := s.Contents().Add(s.View(), name)
			if err != nil {
				return nil, err
			}
			if entries[path], err = storeAsBlob(ctx, s, c, path, file); err != nil {
				return nil, err
			}
		}
	}
	return entries, context.Cause(ctx)
}

// storeRevertedBases finds the work that git cannot see: paths at which the room has taken an uncommitted change of the
// user's back, so that they are as committed, and which the rebase is about to replace. It gives the entry of each one's
// base, and "" where the base has no file.
func storeRevertedBases(
	ctx context.Context, s *syncer.Pass, c *checkout, committed, wanted, uncommitted map[string]string,
) (map[string]string, error) {
	inCommits := map[string]bool{}
	for _, change := range c.Touched {
		inCommits[change.Path] = true
	}
	entries := map[string]string{}
	for _, change := range c.changes {
		path, inside := strings.CutPrefix(change.Path, c.At)
		_, stashed := uncommitted[path]
		if !inside || stashed || inCommits[path] || committed[path] == wanted[path] || isOutOfSight(s, change.Path) {
			continue
		}
		base := s.Files[change.Path].File()
		if err := s.Contents().Fetch(ctx, base); err != nil {
			return nil, err
		}
		switch {
		case base.Kind == content.Absent:
			entries[path] = ""
		case s.Contents().Has(base): // a very large base is not stored
			entry, err := storeAsBlob(ctx, s, c, path, base)
			if err != nil {
				return nil, err
			}
			entries[path] = entry
		}
	}
	return entries, nil
}

// storeAsBlob makes a git object of a stored content, as the file at path, and returns its entry for a tree.
func storeAsBlob(ctx context.Context, s *syncer.Pass, c *checkout, path string, file content.Digest) (string, error) {
	conversion := "--path=" + path
	if file.Kind == content.Link {
		conversion = "--no-filters"
	}
	stored := s.Path(store.ContentPath(file))
	cmd, err := c.CommandWithoutFilters(ctx, "", "-c", "core.safecrlf=false", "hash-object", "-w", conversion, "--", stored)
	if err != nil {
		return "", err
	}
	cmd.Env = append(cmd.Env, "GIT_OBJECT_DIRECTORY="+c.Bare.Dir+"/objects")
	id, err := git.Output(cmd)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%o %s", file.Kind, id), nil
}

// stash commits changes to a commit's tree as git stash does, if there are any. Git applies a stash as its difference from
// its first parent, so with bases, that parent is a commit on top of head that has those entries.
func stash(ctx context.Context, objects rebase.Repository, head string, bases, changes map[string]string) (string, error) {
	if len(changes)+len(bases) == 0 {
		return "", nil
	}
	tree, err := objects.Git(ctx, "", "rev-parse", head+"^{tree}")
	if err != nil {
		return "", err
	}
	baseTree := tree
	if len(bases) > 0 {
		if baseTree, err = objects.EditTree(ctx, tree, bases); err != nil {
			return "", err
		}
		if head, err = objects.StoreTree(baseTree, "base of the room\n", head); err != nil {
			return "", err
		}
	}
	index, err := objects.StoreTree(baseTree, "index of the room\n", head)
	if err != nil {
		return "", err
	}
	if tree, err = objects.EditTree(ctx, tree, changes); err != nil {
		return "", err
	}
	return objects.StoreTree(tree, "autostash\n", head, index)
}

// planFileEdits gives the edits that put some files in the room, and leave their bases as they are.
func planFileEdits(s *syncer.Pass, c *checkout, files map[string]content.Digest) (edits []update.Edit, err error) {
	var rewrites, copyUps []merge.Rewrite
	for _, path := range slices.Sorted(maps.Keys(files)) {
		name := c.At + path
		now, info, err := content.ReadFile(s.View(), name)
		if err != nil {
			return nil, err
		}
		r := merge.Rewrite{Path: name, File: files[path], Write: now != files[path], Was: []string{now.UpdateID()}}
		if !info.Mode.IsDir() && now.Kind != content.Link {
			r.Perm = info.Mode.Perm() & 0o666
		}
		rewrites = append(rewrites, r)
		// A stopped overlay has no mount that would copy the project's file up, so that is done here, with its base.
		if s.Traits.Sparse && !s.Config.Running && now.Kind != content.Absent && !s.InTree(name) {
			copyUps = append(copyUps, merge.Rewrite{Path: name, Base: store.Entry{Base: now}, File: now, Write: true, Perm: info.Mode.Perm()})
			if err := s.Contents().AddIfUnchanged(s.Host, name, now); err != nil {
				return nil, err
			}
		}
	}
	if len(copyUps) > 0 {
		err = merge.RewriteAll(s.Workspace, copyUps)
	}
	return editsOf(s.Workspace, rewrites), err
}

// indexOfTree gives the file of an index that has the tree of a conflict, and its stages.
func indexOfTree(ctx context.Context, s *syncer.Pass, c *checkout, host *git.Repository) (string, error) {
	changes, err := c.Bare.Compare(ctx, host.Tip(), c.conflict.Tree)
	if err != nil {
		return "", err
	}
	entries := map[string]string{}
	for _, change := range host.Staged {
		entries[change.Path] = change.Old
	}
	for _, change := range changes {
		entries[change.Path] = change.New
	}
	return editedIndex(ctx, s, c, host, entries, c.conflict.Stages)
}
