package workspace

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/update"
	"github.com/agent-room/room/internal/workspace/rebase"
)

// A commit that conflicts is left in the room as git rebase --autostash leaves it. The host writes that state, because it may
// run nothing of a room's. The base stays as it is: an abort goes back to it, and advanceBases sees a rebase that has ended.

// planStoppedRebase adds that state to an update, with the room's files as they are at the conflict.
func (s *syncer) planStoppedRebase(ctx context.Context, u *gitUpdate, c *checkout, host *repository) error {
	objects := c.bare.objects(c.repo)
	committed, err := objects.Entries(ctx, c.roomTip)
	if err != nil {
		return err
	}
	wanted, err := objects.Entries(ctx, c.conflict.Tree)
	if err != nil {
		return err
	}
	unmarked := unmarkedConflicts(c.conflict, wanted)
	maps.Copy(wanted, unmarked)
	uncommitted, err := s.storeUncommitted(ctx, c, host, committed, wanted)
	if err != nil {
		return err
	}
	stopped := rebase.Stopped{Conflict: c.conflict, Branch: branchOf(c.roomHead), Tip: c.roomTip, Onto: host.tip()}
	if stopped.Autostash, err = stash(ctx, objects, c.roomTip, uncommitted); err != nil {
		return err
	}
	blobs := map[string]blob{}
	for _, entries := range []map[string]string{committed, wanted, uncommitted} {
		for path := range entries {
			if _, stashed := uncommitted[path]; (stashed || committed[path] != wanted[path] || unmarked[path] != "") && !covered(s.Hidden, c.at+path) && !s.showsHost(c.at+path) && !s.outsideSparse(host, c.at+path) {
				blobs[path] = parseBlob(wanted[path])
			}
		}
	}
	files, err := s.checkOutBlobs(ctx, c.repo, c.bare, blobs, false)
	if err != nil {
		return err
	}
	for path := range unmarked {
		ensure(&s.Unresolved)
		s.Unresolved[c.at+path] = files[path]
	}
	edits, err := s.planCheckOut(c, files)
	if err != nil {
		return err
	}
	index, err := s.indexOfTree(ctx, c, host)
	if err != nil {
		return err
	}
	needed := commitsOf(c.tip, c.conflict.Tree, stopped.Autostash)
	for _, commit := range c.conflict.Todo {
		needed = append(needed, commit.ID)
	}
	for _, stage := range c.conflict.Stages {
		if b := parseBlob(stage.Entry); b.kind.isFile() {
			needed = append(needed, b.id)
		}
	}
	state := stopped.Files()
	state["ORIG_HEAD"] = c.roomTip + "\n"
	for _, name := range sortedKeys(state) {
		err = errors.Join(err, u.WriteFile(name, []byte(state[name])))
	}
	err = errors.Join(err, s.addPack(ctx, u, c.repo, append(s.unseenTips(host), needed...), c.roomTip, host.tip()), s.checkOut(c.repo, u, c.tip, index))
	u.edits = append(u.edits, edits...) // last, so that the stash is there before what it holds is not
	return err
}

// unmarkedConflicts gives the room's version of each file that both sides have edited and that can hold no markers.
// Git would leave the project's there, and a git add would drop the room's without a word.
func unmarkedConflicts(conflict *rebase.Conflict, merged map[string]string) map[string]string {
	projects, rooms := map[string]string{}, map[string]string{}
	for _, stage := range conflict.Stages { // which are in order
		switch {
		case stage.Number == "2":
			projects[stage.Path] = stage.Entry
		case stage.Number == "3" && parseBlob(stage.Entry).kind.isFile() && projects[stage.Path] != "" && projects[stage.Path] == merged[stage.Path]:
			rooms[stage.Path] = stage.Entry
		}
	}
	return rooms
}

// inTheWay lists the room's new files that are where a tree has a folder, or below one of its files.
func (c *checkout) inTheWay(tree map[string]string) (paths []string) {
	files, folders := map[string]bool{}, map[string]bool{}
	for path, entry := range tree {
		files[path] = !strings.HasPrefix(entry, gitlink)
		for dir := parent(path); dir != "." && !folders[dir]; dir = parent(dir) {
			folders[dir] = true
		}
	}
	for _, change := range c.changes {
		if path, inside := strings.CutPrefix(change.Path, c.at); inside && change.Status != Deleted && (folders[path] || covered(files, parent(path))) {
			paths = append(paths, path)
		}
	}
	return paths
}

// overlooked gives the paths whose files the room's index says not to look at, as after git update-index --skip-worktree.
func (s *syncer) overlooked(r repo) map[string]bool {
	paths := map[string]bool{}
	index, _ := s.tree.ReadFile(s.gitOf(r)+"/index", maxIndex) // then it has none
	indexEntries(index, r.hashSize(), func(path, entry []byte) {
		if flags := flagsOf(entry); flags.assumeUnchanged || flags.skipWorkTree {
			paths[string(path)] = true
		}
	})
	return paths
}

// storeUncommitted stores the room's files that differ from its last commit, or that are in the way of the tree that it is to have.
// It gives their entries, and "" for each that is missing.
func (s *syncer) storeUncommitted(ctx context.Context, c *checkout, host *repository, committed, wanted map[string]string) (map[string]string, error) {
	entries, overlooked := map[string]string{}, s.overlooked(c.repo)
	for _, path := range slices.Concat(sortedKeys(committed), sortedKeys(wanted), c.inTheWay(wanted)) {
		name, b := c.at+path, parseBlob(committed[path])
		e := s.Files[name]
		info, _ := s.view().Stat(name)
		_, done := entries[path]
		switch exists := kindOf(info.Mode).isFile() && info != noInfo; {
		case done || s.Git.Submodules[name] || covered(s.Hidden, name) || s.showsHost(name) || exists && info == e.Room && e.Base.Kind == b.kind && e.Base.id() == b.id:
		case overlooked[path] && committed[path] == wanted[path]: // git would not bring it back from a stash
		case !exists:
			if b.kind.isFile() && !s.outsideSparse(host, name) {
				entries[path] = ""
			}
		case !s.sameBlob(ctx, c.repo, s.view(), name, b):
			file, _, err := s.store(s.view(), name)
			if err != nil {
				return nil, err
			}
			args := []string{"-c", "core.safecrlf=false", "hash-object", "-w", "--path=" + path, "--", s.path(file.stored())}
			if file.Kind == link {
				args[4] = "--no-filters"
			}
			cmd, err := c.gitWithoutFilters(ctx, "", args...)
			if err != nil {
				return nil, err
			}
			cmd.Env = append(cmd.Env, "GIT_OBJECT_DIRECTORY="+c.bare.dir+"/objects")
			id, err := gitOutput(cmd)
			if err != nil {
				return nil, err
			}
			entries[path] = fmt.Sprintf("%o %s", file.Kind, id)
		}
	}
	return entries, context.Cause(ctx)
}

// stash commits changes to a commit's tree as git stash does, if there are any.
func stash(ctx context.Context, objects rebase.Repository, head string, changes map[string]string) (string, error) {
	if len(changes) == 0 {
		return "", nil
	}
	tree, err := objects.Git(ctx, "", "rev-parse", head+"^{tree}")
	if err != nil {
		return "", err
	}
	index, err := objects.StoreTree(tree, "index of the room\n", head)
	if err != nil {
		return "", err
	}
	if tree, err = objects.EditTree(ctx, tree, changes); err != nil {
		return "", err
	}
	return objects.StoreTree(tree, "autostash\n", head, index)
}

// planCheckOut gives the edits that put some files in the room, and leave their bases as they are.
func (s *syncer) planCheckOut(c *checkout, files map[string]content) (edits []update.Edit, err error) {
	var rewrites, copyUps []rewrite
	for _, path := range slices.Sorted(maps.Keys(files)) {
		name := c.at + path
		now, info, err := readFile(s.view(), name)
		if err != nil {
			return nil, err
		}
		rewrites = append(rewrites, rewrite{path: name, file: files[path], write: now != files[path], perm: info.Mode.Perm() & 0o666, was: []string{now.hash()}})
		if info.Mode.IsDir() || now.Kind == link {
			rewrites[len(rewrites)-1].perm = 0
		}
		// No mount is there to cover the project's file, and to tell what the base was.
		if s.traits.Sparse && !s.config.Running && now.Kind != absent && !s.inTree(name) {
			copyUps = append(copyUps, rewrite{path: name, base: entry{Base: now}, file: now, write: true, perm: info.Mode.Perm()})
			if err := s.keep(s.host, name, now); err != nil {
				return nil, err
			}
		}
	}
	if len(copyUps) > 0 {
		err = s.rewrite(copyUps)
	}
	return s.editsOf(rewrites), err
}

// indexOfTree gives the file of an index that has the tree of a conflict, and its stages.
func (s *syncer) indexOfTree(ctx context.Context, c *checkout, host *repository) (string, error) {
	changes, err := c.bare.compare(ctx, host.tip(), c.conflict.Tree)
	if err != nil {
		return "", err
	}
	entries := map[string]string{}
	for _, change := range host.staged {
		entries[change.Path] = change.Old
	}
	for _, change := range changes {
		entries[change.Path] = change.New
	}
	return s.editedIndex(ctx, c, host, entries, c.conflict.Stages)
}
