package copy

import (
	"context"
	"slices"
	"time"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
)

// writeStamps records how the project's dependency folder looked when it was listed.
func writeStamps(ctx context.Context, w *store.Workspace, b deps.Folder) error {
	if len(b.Items) == 0 {
		absent := deps.StampList{Names: b.Name + "\x00", Sums: []uint64{deps.StampOfAbsent}}
		return store.WriteGob(w, deps.StampsFile(b.Name), deps.Stamps{Folders: absent})
	}
	files, err := deps.FileStamps(ctx, w, b)
	if err != nil {
		return err
	}
	folders := deps.NewStampList(b.Items, func(name string, it scan.Item) bool { return it.Mode.IsDir() && !b.InInnerCache(name) })
	return store.WriteGob(w, deps.StampsFile(b.Name), deps.Stamps{Folders: folders, Files: files})
}

// isStale reports whether the project may have changed a dependency folder since the room took it.
func isStale(ctx context.Context, w *store.Workspace, depFolder string) bool {
	var s deps.Stamps
	if found, _ := store.ReadGob(w, deps.StampsFile(depFolder), &s); !found { // following the folder writes them again
		return true
	}
	if !s.Folders.MatchesIn(ctx, w.Host) || !s.Files.MatchesIn(ctx, w.Host) {
		return true
	}
	since, isLinked := w.Lent[depFolder]
	return isLinked && coversWrite(w, depFolder, since)
}

// coversWrite reports whether the room has its own version of a linked file, in or below a folder, that the project has
// written in place.
func coversWrite(w *store.Workspace, folder string, since int64) bool {
	entries, _ := w.Tree.Glance(folder) // the room may have changed nothing there
	return slices.ContainsFunc(entries, func(e safefs.Entry) bool {
		name := folder + "/" + e.Name
		switch linked, err := w.Lower.Peek(name); {
		case err != nil || slices.Contains(deps.ToolCaches, e.Name):
			return false
		case linked.Mode.IsDir():
			return e.Mode.IsDir() && coversWrite(w, name, since)
		default:
			return writtenSince(linked, since)
		}
	})
}

// writtenSince reports whether a file was written after a time. A time in the future was set, and is not that of a write.
func writtenSince(info safefs.Info, since int64) bool {
	return since < info.Mtime && info.Mtime <= time.Now().UnixNano()
}
