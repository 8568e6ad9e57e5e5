package deps

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/parallel"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// Stamps tell by stat alone whether the project has changed a dependency folder since the room took it.
//
// Whatever adds, removes or replaces a file changes the stamp of its folder. That leaves writes in place, which
// the room sees anyway in a file that it shares with the project. So only folders and copied files are watched.
type Stamps struct {
	Folders, Files StampList
}

// A StampList has the stamp of each of some paths, in the order of their names.
type StampList struct {
	Names string // each is ended by a zero
	Sums  []uint64
}

// StampsFile returns the file in the state that holds a dependency folder's Stamps.
func StampsFile(folder string) string { return ListingFile(folder) + ".stamps" }

// The stamps that are no hash.
const (
	StampOfAbsent    = 1
	stampOfUnsettled = 2 // of a file that was written too recently to trust its times; it matches nothing
)

// StampOf returns a hash of all that stat says of a file and a write would change.
func StampOf(info safefs.Info) uint64 {
	if info == content.NoInfo {
		return StampOfAbsent
	}
	var sum uint64
	for _, field := range [...]uint64{info.Inode, uint64(info.Mode), uint64(info.Size), uint64(info.Mtime), uint64(info.Ctime)} {
		sum = (sum ^ field) * 0x9e3779b97f4a7c15
		sum ^= sum >> 32
	}
	return sum
}

// NewStampList returns the stamps of the items that are watched.
func NewStampList(items map[string]scan.Item, watched func(name string, it scan.Item) bool) StampList {
	var list StampList
	var names strings.Builder
	for _, name := range xmaps.SortedKeys(items) {
		it := items[name]
		if !watched(name, it) {
			continue
		}
		names.WriteString(name + "\x00")
		if it.Settled() {
			list.Sums = append(list.Sums, StampOf(it.Info))
		} else {
			list.Sums = append(list.Sums, stampOfUnsettled)
		}
	}
	list.Names = names.String()
	return list
}

var errStampDiffers = errors.New("it has changed")

// MatchesIn reports whether every path still has its stamp.
func (l StampList) MatchesIn(ctx context.Context, root *safefs.Dir) bool {
	type stamp struct {
		name string
		sum  uint64
	}
	all, rest := make([]stamp, len(l.Sums)), l.Names
	for i, sum := range l.Sums {
		all[i].sum = sum
		all[i].name, rest, _ = strings.Cut(rest, "\x00")
	}
	check := func(some []stamp) error {
		for _, s := range some {
			if info, _ := root.Peek(s.name); StampOf(info) != s.sum { // what cannot be seen is absent
				return errStampDiffers
			}
		}
		return nil
	}
	const batch = 256
	if len(all) <= batch {
		return check(all) == nil
	}
	return parallel.Each(ctx, slices.Collect(slices.Chunk(all, batch)), check) == nil
}

// FileStamps returns the stamps of a folder's files that the room has as copies, and not as links. Tools' caches are left out.
func FileStamps(ctx context.Context, w *store.Workspace, f Folder) (StampList, error) {
	linked, err := LinkedItems(ctx, w, f.Name)
	return NewStampList(f.Items, func(name string, it scan.Item) bool {
		return !it.Mode.IsDir() && linked[name].Inode != it.Inode && !f.InInnerCache(name)
	}), err
}

// IgnoreWrites is for a room that has just been restored from a snapshot. What the project has so far written in place in its
// dependency folders no longer counts as a change to them, so the next start leaves the snapshot's files. An install still
// counts.
func IgnoreWrites(ctx context.Context, w *store.Workspace) error {
	for _, name := range FolderNames(w) {
		var s Stamps
		if found, _ := store.ReadGob(w, StampsFile(name), &s); !found || !s.Folders.MatchesIn(ctx, w.Host) {
			continue
		}
		l, err := scan.Scanner{Root: w.Host, Reserved: w.Project.Reserved}.Scan(ctx, name)
		if err != nil {
			return err
		}
		if s.Files, err = FileStamps(ctx, w, Folder{Name: name, Listing: l}); err != nil {
			return err
		}
		if err := store.WriteGob(w, StampsFile(name), s); err != nil {
			return err
		}
	}
	return nil
}
