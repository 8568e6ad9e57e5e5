package history

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
)

// A WorkTree is a linked work tree, as git worktree add makes them, of a repository of the room's. All that says where it is is
// the room's own writing, so a path from there only ever picks a name below one of the room's folders, through safefs.
type WorkTree struct {
	store.Repo
	Admin    string // its HEAD and index are in this folder of the tree
	Location string // where the room has it
	// Its files are at Name in Place. That has no Folder if the room does not keep what is at Location.
	Place store.Place
	Name  string
}

// places lists where a work tree's files can last. The project comes first, since the others may contain it.
func places(w *store.Workspace) []store.Place {
	project := []store.Place{
		{Path: w.Project.Root, Folder: store.TreeDir},
		{Path: store.TreePath(w.Dir), Folder: store.TreeDir},
	}
	return append(project, w.Config.Places...)
}

// WorkTrees lists the work trees that the room's repositories know of, whether or not their files are there.
func WorkTrees(w *store.Workspace) []WorkTree {
	var trees []WorkTree
	for _, r := range w.Repos() {
		dir := w.GitDirOf(r) + "/worktrees"
		entries, _ := w.Tree.Glance(dir) // most have none
		for _, e := range entries {
			if e.Mode.IsDir() {
				trees = append(trees, LocateWorkTree(w, r, dir+"/"+e.Name))
			}
		}
	}
	slices.SortFunc(trees, func(a, b WorkTree) int { return strings.Compare(a.Admin, b.Admin) })
	return trees
}

// LocateWorkTree returns the work tree that the folder admin, below .git/worktrees, describes.
func LocateWorkTree(w *store.Workspace, r store.Repo, admin string) WorkTree {
	t := WorkTree{Repo: r, Admin: admin, Location: path.Base(admin)}
	pointer := content.ReadLine(w.Tree, admin+"/gitdir")
	if path.Base(pointer) != ".git" {
		return t
	}
	if !path.IsAbs(pointer) {
		pointer = path.Join(w.Project.Root, admin, pointer)
	}
	t.Location = path.Dir(pointer)
	t.Place, t.Name = placeOf(t.Location, places(w))
	return t
}

// placeOf gives the first of the places that a clean path is in, and its name there. A place itself has none.
func placeOf(path string, places []store.Place) (store.Place, string) {
	for _, place := range places {
		if name, ok := strings.CutPrefix(path, place.Path+"/"); ok {
			return place, name
		}
		if path == place.Path {
			break
		}
	}
	return store.Place{}, ""
}

// IsInProject reports whether the work tree is inside the project, as the room has it.
func (t WorkTree) IsInProject() bool { return t.Place.Folder == store.TreeDir }

// WorkTreeRoot gives the folder that a work tree's name is relative to, and its name there.
func WorkTreeRoot(w *store.Workspace, t WorkTree) (*safefs.Dir, string) {
	if t.IsInProject() && w.Traits.EditsProject {
		return w.Host, t.Name
	}
	return w.State, t.Place.Folder + "/" + t.Name
}

// IsWorkTreeGitFile reports whether a file in a work tree's folder is the .git that git wrote there.
func IsWorkTreeGitFile(w *store.Workspace, t WorkTree, file string) bool {
	root, name := WorkTreeRoot(w, t)
	target, ok := strings.CutPrefix(content.ReadLine(root, name+"/"+file), "gitdir: ")
	return ok && t.Place.Folder != "" && strings.HasSuffix(target, "/worktrees/"+path.Base(t.Admin))
}

// WorkTreeExists reports whether the room has a work tree's files. A direct run's end moves each new .git aside.
func WorkTreeExists(w *store.Workspace, t WorkTree) bool {
	return IsWorkTreeGitFile(w, t, ".git") || IsWorkTreeGitFile(w, t, ".git"+AsideSuffix)
}

// WorkTreeFolders gives the folders of the project that are work trees of the room's. Their files are no changes to
// the project, so a folder in which that has files of its own is never taken for one.
func WorkTreeFolders(w *store.Workspace) map[string]bool {
	folders := map[string]bool{}
	for _, t := range WorkTrees(w) {
		if t.IsInProject() && !w.Project.InReserved(t.Name) && WorkTreeExists(w, t) {
			folders[t.Name] = true
		}
	}
	if len(folders) == 0 {
		return nil
	}
	based := map[string]bool{}
	for name, e := range w.Files {
		if e.Watched() {
			relpath.AddParents(based, name)
		}
	}
	for name := range folders {
		entries, _ := w.Host.Glance(name)
		// A sparse tree's manifest lists only some of the project's files, so there the project itself is asked.
		if based[name] || w.Traits.Sparse && len(entries) > 0 && !store.IgnoredInRoom(w, name) {
			delete(folders, name)
		}
	}
	return folders
}

// AsideSuffix is added to the name of a .git that a direct run has made in the project, so that the user's git does not open
// it.
const AsideSuffix = "-from-room"

// withWorkTrees gives each detached HEAD of a repository's work trees a ref of its own.
func withWorkTrees(w *store.Workspace, r store.Repo, refs map[string]string) map[string]string {
	for _, t := range WorkTrees(w) {
		if head := content.ReadLine(w.Tree, t.Admin+"/HEAD"); t.At == r.At && git.IsObjectName(head) {
			refs[git.WorkTreeRefs+path.Base(t.Admin)] = head
		}
	}
	return refs
}

// WorkTreeRefs gives the refs that a repository's work trees have checked out, as withWorkTrees names them.
func WorkTreeRefs(w *store.Workspace, r store.Repo) map[string]bool {
	refs := map[string]bool{}
	for _, t := range WorkTrees(w) {
		if t.At == r.At {
			refs[cmp.Or(git.BranchOf(content.ReadLine(w.Tree, t.Admin+"/HEAD")), git.WorkTreeRefs+path.Base(t.Admin))] = true
		}
	}
	return refs
}
