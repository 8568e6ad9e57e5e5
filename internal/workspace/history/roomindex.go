package history

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/store"
)

// OutsideSparse reports whether a path is in a folder that the project's sparse checkout leaves out.
func OutsideSparse(w *store.Workspace, host *git.Repository, name string) bool {
	_, err := w.Host.Stat(relpath.Parent(name))
	return err != nil && host.Setting("core.sparsecheckout") == "true"
}

// RoomTracked lists the paths in the room's git indexes that the manifest does not watch. Git tracks a
// file that was added by force or moved, whatever the ignore rules say, and then it is work.
func RoomTracked(w *store.Workspace) map[string]bool {
	return RoomIndexed(w, func(name string) bool { return !w.Files[name].Watched() })
}

// RoomIndexed lists the wanted paths in the room's git indexes. It reads at most git.MaxIndex bytes of them in all.
func RoomIndexed(w *store.Workspace, wanted func(name string) bool) map[string]bool {
	tracked := map[string]bool{}
	budget := int64(git.MaxIndex)
	for _, r := range w.Repos() {
		entries, _ := w.Tree.Glance(w.GitDirOf(r))
		for _, e := range entries {
			if e.Name != "index" && !strings.HasPrefix(e.Name, "sharedindex.") {
				continue
			}
			data, _ := w.Tree.ReadFile(w.GitDirOf(r)+"/"+e.Name, budget) // with no index, the ignore rules decide alone
			budget -= int64(len(data))
			git.IndexEntries(data, r.IDSize(), func(path, _ []byte) {
				if name := r.At + string(path); wanted(name) && isValidPath(name) {
					tracked[name] = true
				}
			})
		}
	}
	return tracked
}

// TrackedAt lists what the project's git tracks at and below some paths.
func TrackedAt(ctx context.Context, w *store.Workspace, paths []string) (map[string]bool, error) {
	staged, err := StagedAt(ctx, w, paths)
	tracked := make(map[string]bool, len(staged))
	for name := range staged {
		tracked[name] = true
	}
	return tracked, err
}

// StagedAt is TrackedAt with each file's object.
func StagedAt(ctx context.Context, w *store.Workspace, paths []string) (map[string]string, error) {
	staged := map[string]string{}
	return staged, w.EachRepo(paths, func(r store.Repo, paths []string) error {
		entries, err := r.StagedEntries(ctx, filepath.Join(r.GitDir, "index"), paths...)
		for name, e := range entries {
			staged[r.At+name] = git.ParseBlob(e.Blob).ID
		}
		return err
	})
}
