package changes

import (
	"bytes"
	"context"
	"hash/crc32"
	"io"
	"path"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A file that the room has moved to an ignored place looks deleted. Nothing records a move, and a machine's files
// come back as copies, so this file pairs deletions with new files by what they hold and what they are called.

// followMoves adds to the changes each ignored file that a deleted one has become. A deletion whose new
// file cannot be applied is held back with it.
func followMoves(ctx context.Context, w *store.Workspace, c *Set) error {
	moves, err := findMoves(ctx, w, c)
	if err != nil || len(moves) == 0 {
		return err
	}
	if err := takeIgnored(ctx, w, c, xmaps.SortedKeys(moves)); err != nil {
		return err
	}
	held := map[string]bool{}
	for _, s := range c.Skipped {
		if from, moved := moves[s.Path]; moved && !w.Traits.EditsProject {
			held[from] = true
			c.Skipped = append(c.Skipped, scan.Skip{Path: from, Reason: "it was moved to " + s.Path + ", which cannot be applied"})
		}
	}
	scan.SortSkips(c.Skipped)
	c.Files = slices.DeleteFunc(c.Files, func(f Change) bool { return held[f.Path] })
	for i, f := range c.Files {
		c.Files[i].MovedFrom = moves[f.Path]
	}
	return nil
}

// A moveEnd is one end of a possible move: a deleted file, or a new file that it may have become.
type moveEnd struct {
	name   string
	origin Origin
	safefs.Info
	content func() content.Digest
	lines   func() lineSet
	paired  bool
}

// A pairing is one kind of evidence for a move. It is tried on the files of some origin that share a key.
type pairing struct {
	origin Origin
	key    func(*moveEnd) groupKey
	holds  func(from, to *moveEnd) bool
}

// A groupKey is what a deleted file and a new one must share to be compared at all.
type groupKey struct {
	text   string
	number int64
}

func byName(e *moveEnd) groupKey { return groupKey{text: path.Base(e.name)} }

func byInode(e *moveEnd) groupKey { return groupKey{number: int64(e.Inode)} }

func bySize(e *moveEnd) groupKey { return groupKey{number: e.Size} }

func byExtension(e *moveEnd) groupKey { return groupKey{text: path.Ext(e.name)} }

func together(*moveEnd) groupKey { return groupKey{} }

func always(_, _ *moveEnd) bool { return true }

// identical reports whether two files have the same content. Empty files must have the same name too.
func identical(from, to *moveEnd) bool {
	return from.Size == to.Size && from.content().Hash == to.content().Hash && (from.Size > 0 || byName(from) == byName(to))
}

// unwritten reports whether two files have the same content and time, as after a rename and not after a copy.
func unwritten(from, to *moveEnd) bool { return from.Mtime == to.Mtime && identical(from, to) }

// similar reports whether the new file holds at least half of the old one, and is not mostly something else.
func similar(from, to *moveEnd) bool {
	if from.Size == 0 || to.Size < from.Size/2 || to.Size > 4*from.Size+4096 {
		return false
	}
	total, kept := 0, 0
	for line, size := range from.lines() {
		total += size
		kept += min(size, to.lines()[line])
	}
	return total > 0 && 2*kept >= total
}

// pairings has the best evidence first. Tools copy sources into their output, so it takes more to
// call that a move, and a file that a plain diff shows is the likelier end.
var pairings = []pairing{
	{notIgnored, byName, identical}, {handMade, byName, identical},
	{notIgnored, bySize, identical}, {handMade, bySize, identical},
	{buildOutput, byName, unwritten}, {cached, byName, unwritten},
	{handMade, byName, similar}, {notIgnored, byName, similar},
	{buildOutput, byName, identical}, {buildOutput, bySize, identical},
	{notIgnored, byExtension, similar}, {buildOutput, byName, similar},
	{handMade, byName, always}, {handMade, together, similar}, {buildOutput, byExtension, similar},
}

// findMoves maps each ignored file that is a deleted one under another name to the deleted path.
func findMoves(ctx context.Context, w *store.Workspace, c *Set) (map[string]string, error) {
	var deleted, added []*moveEnd
	var bases []content.Digest
	names := map[string]bool{}
	for _, f := range c.Files {
		switch info, _ := w.OwnView().Stat(f.Path); f.Status {
		case Deleted:
			deleted = append(deleted, deletedEnd(w, f.Path))
			bases = append(bases, w.Files[f.Path].Base)
			names[path.Base(f.Path)] = true
		case Added:
			added = append(added, addedEnd(w.OwnView(), IgnoredFile{Name: f.Path, Info: info}))
		}
	}
	if len(deleted) == 0 {
		return nil, nil
	}
	work, err := ignoredWork(ctx, w, c.scan, func(name string) bool { return names[path.Base(name)] })
	if err != nil || len(work) == 0 {
		return nil, err
	}
	room := w.Tree
	// A deletion in place has taken the file from the project too, so its base must come from the store.
	if w.Traits.EditsProject {
		room = w.Host
		if err := w.Contents().Fetch(ctx, bases...); err != nil {
			return nil, err
		}
	}
	for _, f := range work {
		added = append(added, addedEnd(room, f))
	}
	moves := map[string]string{}
	pair := func(from, to *moveEnd) {
		from.paired, to.paired = true, true
		if to.origin != notIgnored {
			moves[to.name] = from.name
		}
	}
	sameFile := func(from, to *moveEnd) bool { // a file that was born later has only reused the inode
		born := room.Born(to.name)
		return from.Inode != 0 && born != 0 && born <= from.Ctime
	}
	for origin := range cached + 1 {
		pairing{origin, byInode, sameFile}.try(deleted, added, pair)
	}
	for _, p := range pairings {
		p.try(deleted, added, pair)
	}
	return moves, context.Cause(ctx)
}

// try pairs each deleted file that has no partner yet with the match whose path ends most like its own.
func (p pairing) try(deleted, added []*moveEnd, pair func(from, to *moveEnd)) {
	const mostComparisons = 1 << 20 // a room could otherwise keep a review busy for ever
	groups := map[groupKey][]*moveEnd{}
	for _, to := range added {
		if !to.paired && to.origin == p.origin {
			groups[p.key(to)] = append(groups[p.key(to)], to)
		}
	}
	comparisons := 0
	for _, from := range deleted {
		if from.paired {
			continue
		}
		var best *moveEnd
		for _, to := range groups[p.key(from)] {
			if to.paired || best != nil && sharedEnding(from.name, to.name) <= sharedEnding(from.name, best.name) {
				continue
			}
			if p.holds(from, to) {
				best = to
				continue
			}
			comparisons++
			if comparisons > mostComparisons {
				return
			}
		}
		if best != nil {
			pair(from, best)
		}
	}
}

func sharedEnding(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[len(a)-1-n] == b[len(b)-1-n] {
		n++
	}
	return n
}

func deletedEnd(w *store.Workspace, name string) *moveEnd {
	e := w.Files[name]
	info := e.Room
	if w.Traits.SharesFiles {
		info = e.Host
	}
	if onHost, err := w.Host.Stat(name); err == nil && info.Mtime == 0 {
		info.Mtime = onHost.Mtime
	}
	info.Size = e.Base.Size
	return &moveEnd{
		name: name, Info: info,
		content: func() content.Digest { return e.Base },
		lines: sync.OnceValue(func() lineSet {
			if w.Contents().Has(e.Base) {
				return readLines(w.State, store.ContentPath(e.Base))
			}
			return readLines(w.Host, name)
		}),
	}
}

func addedEnd(room safefs.Reader, f IgnoredFile) *moveEnd {
	return &moveEnd{
		name: f.Name, origin: f.Origin, Info: f.Info,
		content: sync.OnceValue(func() content.Digest {
			c, _, _ := content.Read(room, f.Name) // an unreadable file equals no other
			return c
		}),
		lines: sync.OnceValue(func() lineSet { return readLines(room, f.Name) }),
	}
}

// A lineSet says how many bytes of a file's start each distinct line takes up, by the line's checksum.
type lineSet map[uint32]int

func readLines(dir safefs.Reader, name string) lineSet {
	const sample, longestLine = 32 << 10, 64
	s, err := content.Open(dir, name)
	if err != nil {
		return nil
	}
	defer s.Close()
	data, _ := io.ReadAll(io.LimitReader(s, sample))
	lines := lineSet{}
	for line := range bytes.Lines(data) {
		for piece := range slices.Chunk(bytes.TrimSpace(line), longestLine) {
			lines[crc32.ChecksumIEEE(piece)] += len(piece)
		}
	}
	return lines
}
