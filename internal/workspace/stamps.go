package workspace

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// stamps tell by stat alone whether the project has changed a bulk since the room took it.
//
// Whatever adds, removes or replaces a file changes the stamp of its folder. That leaves writes in place, which
// the room sees anyway in a file that it shares with the project. So only folders and copied files are watched.
type stamps struct {
	Folders, Files stampList
}

type stampList struct {
	Names string // each is ended by a zero
	Sums  []uint64
}

func stampsFile(bulk string) string { return listingFile(bulk) + ".stamps" }

const (
	stampOfAbsent    = 1
	stampOfUnsettled = 2 // which matches nothing
)

func stampOf(info safefs.Info) uint64 {
	if info == noInfo {
		return stampOfAbsent
	}
	var sum uint64
	for _, field := range [...]uint64{info.Inode, uint64(info.Mode), uint64(info.Size), uint64(info.Mtime), uint64(info.Ctime)} {
		sum = (sum ^ field) * 0x9e3779b97f4a7c15
		sum ^= sum >> 32
	}
	return sum
}

func newStampList(items map[string]item, watched func(name string, it item) bool) stampList {
	var list stampList
	var names strings.Builder
	for _, name := range sortedKeys(items) {
		it := items[name]
		if !watched(name, it) {
			continue
		}
		names.WriteString(name + "\x00")
		if it.Settled() {
			list.Sums = append(list.Sums, stampOf(it.Info))
		} else {
			list.Sums = append(list.Sums, stampOfUnsettled)
		}
	}
	list.Names = names.String()
	return list
}

var errStampDiffers = errors.New("it has changed")

// holdsIn reports whether every path still has its stamp.
func (l stampList) holdsIn(ctx context.Context, root *safefs.Dir) bool {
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
			if info, _ := root.Peek(s.name); stampOf(info) != s.sum { // what cannot be seen is absent
				return errStampDiffers
			}
		}
		return nil
	}
	const batch = 256
	if len(all) <= batch {
		return check(all) == nil
	}
	return inParallel(ctx, slices.Collect(slices.Chunk(all, batch)), check) == nil
}

func (w *Workspace) fileStamps(ctx context.Context, b bulk) (stampList, error) {
	lent, err := w.lentItems(ctx, b.name)
	return newStampList(b.items, func(name string, it item) bool {
		return !it.Mode.IsDir() && lent[name].Inode != it.Inode && !b.inInnerCache(name)
	}), err
}

// overlookWrites is for a room that has just become a snapshot. What the project has so far written in place in its
// bulks does not count as a change to them, so the next start leaves the snapshot's files. An install still does.
func (w *Workspace) overlookWrites(ctx context.Context) error {
	for _, name := range w.bulks() {
		var s stamps
		if found, _ := readGob(w, stampsFile(name), &s); !found || !s.Folders.holdsIn(ctx, w.host) {
			continue
		}
		l, err := scanner{root: w.host, reserved: w.project.reserved}.scan(ctx, name)
		if err != nil {
			return err
		}
		if s.Files, err = w.fileStamps(ctx, bulk{name: name, listing: l}); err != nil {
			return err
		}
		if err := writeGob(w, stampsFile(name), s); err != nil {
			return err
		}
	}
	return nil
}
