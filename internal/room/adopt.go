package room

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
)

// An Adoption is one room that has been taken over.
type Adoption struct {
	Name string `json:"name"` // of a removed room, its NAME@NUMBER
	Was  string `json:"was"`  // which differs if that was in use here
}

// Adopted lists what Adopt has taken over.
type Adopted struct {
	From    string     `json:"from"`
	Rooms   []Adoption `json:"rooms"`
	Removed []Adoption `json:"removed"`
}

// Adopt takes over the rooms, and the removed rooms, that the project had at an earlier path. It goes on after one that
// it has to refuse. With force it also takes those that do not look like this project's, but never those of a project
// that is still there.
func (p Place) Adopt(ctx context.Context, oldPath string, force bool) (Adopted, error) {
	old, err := p.earlierPlace(oldPath)
	adopted := Adopted{From: old.Project.Root, Rooms: []Adoption{}, Removed: []Adoption{}}
	if err != nil {
		return adopted, err
	}
	names, failed := old.Names()
	// Those whose names are free go first, or another could be given one of them.
	taken, _ := p.Names()
	clashing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !slices.Contains(taken, name) })
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(taken, name) })
	for _, name := range append(names, clashing...) {
		r := old.open(old.Named(name))
		if err := r.locked(ctx, func(l *state.Lock) error { return p.adoptRoom(ctx, r, l, force) }); err != nil {
			failed = errors.Join(failed, err)
		} else {
			adopted.Rooms = append(adopted.Rooms, Adoption{r.Name, name})
		}
	}
	for _, m := range old.Removals() {
		was := m.ID
		if err := withRemoval(ctx, m, func(*state.Lock) error { return p.adoptRemoval(ctx, old, &m, force) }); err == nil {
			adopted.Removed = append(adopted.Removed, Adoption{m.ID, was})
		} else if !errors.Is(err, state.ErrNoRoom) {
			failed = errors.Join(failed, err)
		}
	}
	return adopted, failed
}

// earlierPlace finds the rooms of a path, which may since have become a link to the project.
func (p Place) earlierPlace(path string) (Place, error) {
	if _, err := os.Stat(p.Project.Root); err != nil {
		return Place{}, fmt.Errorf("%s is gone; run room adopt in the project's new place", p.Project.Root)
	}
	full := p.Absolute(path)
	for _, root := range []string{full, filepath.Join(hostpath.Real(filepath.Dir(full)), filepath.Base(full)), hostpath.Real(full)} {
		old := p
		old.Project, old.Dir, old.Given = workspace.Project{Root: root}, root, root
		if names, _ := old.Names(); root != p.Project.Root && len(names)+len(old.Removals()) > 0 {
			return old, nil
		}
	}
	if full == p.Project.Root {
		return Place{}, fmt.Errorf("%s is where the project is now; name the path that it had before%s", full, p.adoptionHint())
	}
	return Place{}, fmt.Errorf("%s has no rooms; room ls --all gives the path of each room's project%s", full, p.adoptionHint())
}

// checkAdoption refuses a room, in dir, whose project is still at the old place, or is not this one.
func (p Place) checkAdoption(ctx context.Context, old Place, name, dir string, force bool) error {
	here := p.Project.Likeness(ctx, dir)
	if !p.vanished(old.Project.Root) {
		there := workspace.ProjectAt(old.Project.Root).Likeness(ctx, dir)
		if there == workspace.Like || there == workspace.Unknown && here != workspace.Like {
			return workspace.Findingf("the project of %s is still in %s; adopt is for one that was moved, and room export takes a room's work elsewhere", name, old.Project.Root)
		}
	}
	if here == workspace.Unlike && !force {
		return workspace.Findingf("%s does not look like a room of this project, which lacks its commits or files; check the path, or add --force", name)
	}
	return nil
}

// vanished reports whether a path that a project had now leads to nothing, to an empty folder, or to this project.
func (p Place) vanished(root string) bool {
	dir, err := os.Open(root)
	if err != nil {
		return !errors.Is(err, os.ErrPermission)
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(1)
	return len(names) == 0 || hostpath.Real(root) == p.Project.Root
}

// adoptRoom moves a locked room of another place here.
func (p Place) adoptRoom(ctx context.Context, r *Room, l *state.Lock, force bool) error {
	if l.Running() {
		return workspace.Findingf("%s is running; end it with %s, and adopt again", r.Name, r.Command("stop"))
	}
	if err := p.checkAdoption(ctx, r.Where(), r.Name, r.Folder, force); err != nil {
		return err
	}
	if err := r.recoverPods(ctx, l); err != nil || r.podsLeft != nil { // its record has the paths of the room's folder
		return errors.Join(err, workspace.Findingf("%s may have work in a pod; adopt again when that can be reached", r.Name))
	}
	old := &Room{Room: r.Room, host: r.host, record: r.record}
	if err := old.releaseBoundaries(ctx); err != nil {
		return err
	}
	r.Place = p.Place
	err := r.moveIn(ctx)
	for errors.Is(err, errNameTaken) {
		r.Name = p.freeName(old.Name)
		err = r.moveIn(ctx)
	}
	if err != nil {
		return fmt.Errorf("%s is not adopted: %w", old.Name, err)
	}
	// This ends a direct run that was killed. Until then its mark, which has the old path, guards nothing.
	defer old.UnmarkLive()
	return r.inWorkspace(ctx, l, func(w *workspace.Workspace) error { return w.EndRun(ctx) })
}

// adoptRemoval moves a locked removed room here. Recover mends its paths.
func (p Place) adoptRemoval(ctx context.Context, old Place, m *Removal, force bool) error {
	if err := p.checkAdoption(ctx, old, m.ID, m.dir, force); err != nil {
		return err
	}
	m.Project = p.Project.Root
	if err := m.save(); err != nil {
		return err
	}
	return p.fileRemoval(m)
}

// relocate makes a locked room, whose record may name another project's path, this project's.
func (r *Room) relocate(ctx context.Context) error {
	oldRoot := r.record.Project
	if oldRoot == r.Project.Root {
		return nil
	}
	w, err := workspace.Open(ctx, r.workspaceConfig(false))
	if err != nil {
		return err
	}
	defer w.Close()
	moves, err := r.moveBeside(oldRoot)
	if err != nil {
		return err
	}
	if err := w.Relocate(oldRoot, moves); err != nil {
		return err
	}
	if w.Unswept() { // a copy to another filesystem makes each one look new, and so the user's
		r.host.Events.warn(fmt.Sprintf("a direct run of %s had not ended when the project was moved; look in the project for any .git that is not yours", r.Name))
	}
	for _, path := range r.record.Writable {
		if hostpath.Within(path, oldRoot) {
			r.record.Writable = append(r.record.Writable, r.Project.Root+path[len(oldRoot):])
		}
	}
	r.record.Project = r.Project.Root
	return r.Save(r.record)
}

// strandedDir, in the room's home, gets what the room had beside its project if the new place has no besideDir.
const strandedDir = "beside-old-project"

// moveBeside keeps what the room had beside the project within its reach, and says where its folders are now.
func (r *Room) moveBeside(oldRoot string) (workspace.Moves, error) {
	moves := workspace.Moves{oldRoot: r.Project.Root, r.Home: r.Home}
	before, now := filepath.Dir(oldRoot), r.besidePath()
	if !r.wroteBeside() || hostpath.Within(before, r.Home) {
		return moves, nil
	}
	if now != "" {
		moves[before] = now
		return moves, nil
	}
	moves[before] = filepath.Join(r.Home, strandedDir)
	return moves, inDir(r.Folder, func(dir *safefs.Dir) error { return dir.Rename(besideDir, dir, state.HomeDir+"/"+strandedDir) })
}

// wroteBeside reports whether besideDir has more than the empty folders and files over which something is mounted.
func (r *Room) wroteBeside() (wrote bool) {
	_ = filepath.WalkDir(r.Path(besideDir), func(_ string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() {
			if info, err := e.Info(); err == nil && info.Size() > 0 {
				wrote = true
				return fs.SkipAll
			}
		}
		return nil
	})
	return wrote
}

// EarlierPaths lists the vanished projects whose rooms look like this project's.
func (p Place) EarlierPaths(ctx context.Context) []string {
	projects, _ := subfolders(p.State) // there may be none
	roots := []string{}
	for _, project := range append(projects, p.projectsWithRemovals()...) {
		if filepath.Base(project) == filepath.Base(p.Rooms()) {
			continue
		}
		dirs, _ := subfolders(project)
		for _, dir := range dirs {
			root := projectOf(dir)
			if root == "" {
				continue
			}
			if root == p.Project.Root || slices.Contains(roots, root) || !p.vanished(root) {
				break
			}
			nearby := filepath.Base(root) == filepath.Base(p.Project.Root) || filepath.Dir(root) == filepath.Dir(p.Project.Root)
			if likeness := p.Project.Likeness(ctx, dir); likeness == workspace.Like || likeness == workspace.Unknown && nearby {
				roots = append(roots, root)
			}
		}
	}
	return roots
}

// projectOf gives the path under which the room in a folder is filed, or "" if there is no room.
func projectOf(dir string) string {
	if m, ok := readRemoval(dir); ok && filepath.Base(filepath.Dir(filepath.Dir(dir))) == state.RemovedDir {
		return m.Project
	}
	stored, err := state.Read[state.Record](state.Room{Folder: dir}, state.RecordFile)
	if err != nil {
		return ""
	}
	return stored.Project
}

// AdoptionAdvice tells of one of EarlierPaths.
func (p Place) AdoptionAdvice(root string) string {
	return fmt.Sprintf("%s is gone and has rooms that look like this project's; to take them over: %s", text.Shell(root), p.ProjectCommand("adopt", root))
}

// adoptionHint completes the message that a room is not there.
func (p Place) adoptionHint() (hint string) {
	for _, root := range p.EarlierPaths(context.Background()) {
		hint += "; " + p.AdoptionAdvice(root)
	}
	return hint
}
