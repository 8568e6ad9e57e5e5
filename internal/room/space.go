package room

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-room/room/internal/removed"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/state"
	"github.com/agent-room/room/internal/text"
	"github.com/agent-room/room/internal/workspace"
	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/space"
	"github.com/agent-room/room/internal/workspace/store"
)

// worthNaming is the least size of something that is named as having filled a disk.
const worthNaming = 256 << 10

// LacksSpace reports whether a failure came from a full disk. It may be in the words of another process.
func LacksSpace(err error) bool {
	words := strings.ToLower(err.Error())
	return store.IsFull(err) || strings.Contains(words, "no space left") || strings.Contains(words, "quota exceeded") || strings.Contains(words, "host's disk is full")
}

// IsStateFailure reports whether a failure for lack of space is on the state's disk, and not only on the project's.
func (p Place) IsStateFailure(failure error) bool {
	return strings.Contains(failure.Error(), p.State) || freeBytes(p.State) <= freeBytes(p.Project.Root)
}

// SpaceAdvice names what takes most of the state's disk and the commands that free it. It gives "" if no room has
// anything large.
func (p Place) SpaceAdvice(ctx context.Context) string {
	var advice []string
	rooms := p.everyRoom()
	if r, weights := heaviestRoom(ctx, rooms); len(weights) > 0 {
		var named, paths []string
		for _, w := range weights {
			named = append(named, fmt.Sprintf("%s (%s)", w.Path, text.Size(w.Size)))
			paths = append(paths, r.Where().typed(w.Path))
		}
		advice = append(advice, fmt.Sprintf("the largest that the room %s has made: %s; to drop %s: %s", r.Name, strings.Join(named, ", "), weights[0].Path, r.Command("discard", paths[0])))
	}
	if store := heaviestStore(rooms); store.size >= worthNaming {
		advice = append(advice, store.advice)
	}
	if removals := removed.ListAll(p.Place); len(removals) > 0 {
		if m := slices.MaxFunc(removals, func(a, b removed.Room) int { return cmp.Compare(a.Disk, b.Disk) }); m.Disk >= worthNaming {
			advice = append(advice, fmt.Sprintf("the removed room %s takes %s; to delete it for good: %s", m.ID, text.Size(m.Disk), p.at(m.Project).ProjectCommand("rm", "--removed", m.ID)))
		}
	}
	return strings.Join(advice, "; ")
}

// DiskIsFull reports whether the state's disk has next to no space left.
func (p Place) DiskIsFull() bool { return freeBytes(p.State) < worthNaming }

func freeBytes(path string) uint64 {
	var disk unix.Statfs_t
	if unix.Statfs(path, &disk) != nil || disk.Files > 0 && disk.Ffree < 16 {
		return 0
	}
	return disk.Bavail * uint64(disk.Bsize)
}

// at gives the place of a project that need not be the user's present one.
func (p Place) at(root string) Place {
	if root != p.Project.Root {
		p.Project, p.Dir, p.Given = git.ProjectAt(root), root, root
	}
	return p
}

// typed spells a path from a report as the user would give it to a command.
func (p Place) typed(path string) string {
	if strings.HasPrefix(path, homePrefix) || filepath.IsAbs(path) {
		return path
	}
	return p.Spell(path)
}

// everyRoom gives the rooms of all projects, ready to be opened on a full disk.
func (p Place) everyRoom() (rooms []*Room) {
	projects, _ := state.Subfolders(p.State) // then there is nothing to name
	for _, project := range projects {
		dirs, _ := state.Subfolders(project)
		for _, dir := range dirs {
			r := &Room{Room: p.InFolder(dir), host: p.host, triedRecovery: true, diskMayBeFull: true}
			if r.load() == nil {
				r.Place = p.at(r.record.Project).Place
				rooms = append(rooms, r)
			}
		}
	}
	return rooms
}

// heaviestRoom gives the room that has made the largest file or folder, and its few largest.
func heaviestRoom(ctx context.Context, rooms []*Room) (heaviest *Room, largest []scan.Weight) {
	for _, r := range rooms {
		if weights := r.largest(ctx); len(weights) > 0 && (heaviest == nil || weights[0].Size > largest[0].Size) {
			heaviest, largest = r, weights
		}
	}
	return heaviest, largest
}

// A storeWeight is space of a room's that discard does not free.
type storeWeight struct {
	size   int64
	advice string
}

// heaviestStore gives the largest store of any of the rooms.
func heaviestStore(rooms []*Room) (heaviest storeWeight) {
	for _, r := range rooms {
		for _, s := range r.stores() {
			if s.size > heaviest.size {
				heaviest = s
			}
		}
	}
	return heaviest
}

func (r *Room) stores() []storeWeight {
	sizes := space.WeighStores(r.Folder)
	describe := func(what string, size int64, remedy string) storeWeight {
		return storeWeight{size, fmt.Sprintf("the room %s has %s in %s; %s", r.Name, text.Size(size), what, remedy)}
	}
	return []storeWeight{
		describe("its git", sizes.Git, "to drop what no commit needs: "+r.Command("run", "git", "gc", "--prune=now")),
		describe("snapshots", sizes.Snapshots, fmt.Sprintf("%s lists them, and %s deletes one", r.Command("snapshot", "--list"), r.Command("snapshot", "--rm", "LABEL"))),
		describe("ignored folders that were set aside", sizes.Aside, "to delete them: rm -rf "+text.Shell(space.Aside(r.Folder))),
	}
}

// largest gives the few largest files and folders of the room's making, as far as they can be found.
func (r *Room) largest(ctx context.Context) (weights []scan.Weight) {
	const few, patience = 3, 2 * time.Second
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if l, err := state.Acquire(waiting, r.Folder); err == nil {
		defer l.Close()
		_ = r.inWorkspace(ctx, l, func(w *workspace.Workspace) (err error) {
			weights, err = w.Weights(ctx)
			return err
		})
	}
	for i, w := range weights {
		if strings.HasPrefix(w.Path, "~") { // which would be read as the home folder
			weights[i].Path = "./" + w.Path
		}
	}
	_ = inDir(r.Folder, func(dir *safefs.Dir) error {
		for _, name := range append(namesIn(dir, state.HomeDir), namesIn(dir, besideDir)...) {
			w := scan.Weigh(dir, name)
			w.Path = r.shownAs(w.Path)
			weights = append(weights, w)
		}
		return nil
	})
	weights = slices.DeleteFunc(weights, func(w scan.Weight) bool { return w.Size < worthNaming })
	slices.SortFunc(weights, func(a, b scan.Weight) int { return cmp.Compare(b.Size, a.Size) })
	return weights[:min(few, len(weights))]
}
