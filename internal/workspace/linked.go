package workspace

import (
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// A room's git can have linked work trees, as git worktree add makes them. All that says where they are is the
// room's own writing, so a path from there only ever picks a name below one of the room's folders, through safefs.

// A Place is a folder in the room's state that the room has at a path, and that lasts from run to run.
type Place struct {
	Path    string // in the room
	Folder  string // in the state
	Emptied bool   // by each start after all
}

// A linkedTree is one work tree that a repository of the room's has beside its main one.
type linkedTree struct {
	repo
	admin string // its HEAD and index are in this folder of the tree
	path  string // where the room has it
	// Its files are at name in the place. That has no Folder if the room does not keep what is at path.
	place Place
	name  string
}

// places lists the project first, since the others may contain it.
func (w *Workspace) places() []Place {
	return append([]Place{{Path: w.project.Root, Folder: treeDir}, {Path: Tree(w.dir), Folder: treeDir}}, w.config.Places...)
}

// linkedTrees lists the work trees that the room's repositories know of, whether or not their files are there.
func (w *Workspace) linkedTrees() []linkedTree {
	var trees []linkedTree
	for _, r := range w.repos() {
		dir := w.gitOf(r) + "/worktrees"
		entries, _ := w.tree.Glance(dir) // most have none
		for _, e := range entries {
			if e.Mode.IsDir() {
				trees = append(trees, w.locate(r, dir+"/"+e.Name))
			}
		}
	}
	slices.SortFunc(trees, func(a, b linkedTree) int { return strings.Compare(a.admin, b.admin) })
	return trees
}

func (w *Workspace) locate(r repo, admin string) linkedTree {
	t := linkedTree{repo: r, admin: admin, path: path.Base(admin)}
	pointer := readLine(w.tree, admin+"/gitdir")
	if path.Base(pointer) != ".git" {
		return t
	}
	if !path.IsAbs(pointer) {
		pointer = path.Join(w.project.Root, admin, pointer)
	}
	t.path = path.Dir(pointer)
	t.place, t.name = placeOf(t.path, w.places())
	return t
}

// placeOf gives the first of the places that a clean path is in, and its name there. A place itself has none.
func placeOf(path string, places []Place) (Place, string) {
	for _, place := range places {
		if name, ok := strings.CutPrefix(path, place.Path+"/"); ok {
			return place, name
		} else if path == place.Path {
			break
		}
	}
	return Place{}, ""
}

// readLine gives a file of one line, or "".
func readLine(dir safefs.Reader, name string) string {
	data, _ := dir.ReadFile(name, maxPath)
	return strings.TrimSpace(string(data))
}

func (t linkedTree) inProject() bool { return t.place.Folder == treeDir }

// rootOf gives the folder that a work tree's name is relative to, and its name there.
func (w *Workspace) rootOf(t linkedTree) (*safefs.Dir, string) {
	if t.inProject() && w.traits.InPlace {
		return w.host, t.name
	}
	return w.state, t.place.Folder + "/" + t.name
}

// leadsBack reports whether a file in a work tree's folder is the .git that git wrote there.
func (w *Workspace) leadsBack(t linkedTree, file string) bool {
	root, name := w.rootOf(t)
	target, ok := strings.CutPrefix(readLine(root, name+"/"+file), "gitdir: ")
	return ok && t.place.Folder != "" && strings.HasSuffix(target, "/worktrees/"+path.Base(t.admin))
}

// exists reports whether the room has a work tree's files. A direct run's end moves each new .git aside.
func (w *Workspace) exists(t linkedTree) bool {
	return w.leadsBack(t, ".git") || w.leadsBack(t, ".git"+asideSuffix)
}

// workTreeFolders gives the folders of the project that are work trees of the room's. Their files are no changes to
// the project, so a folder in which that has files of its own is never taken for one.
func (w *Workspace) workTreeFolders() map[string]bool {
	folders := map[string]bool{}
	for _, t := range w.linkedTrees() {
		if t.inProject() && !w.project.inReserved(t.name) && w.exists(t) {
			folders[t.name] = true
		}
	}
	if len(folders) == 0 {
		return nil
	}
	based := map[string]bool{}
	for name, e := range w.Files {
		if e.watched() {
			addParents(based, name)
		}
	}
	for name := range folders {
		if entries, _ := w.host.Glance(name); based[name] || w.traits.Sparse && len(entries) > 0 && !w.ignores(name) {
			delete(folders, name)
		}
	}
	return folders
}

const asideSuffix = "-from-room"
