package view

import (
	"cmp"
	"slices"

	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/xmaps"
)

// Sparse files and hard links cost a room nothing, and the view their whole size. These limits keep them from filling the disk.
const (
	maxFileSize = 32 << 20
	maxViewSize = 2 << 30
	blockSize   = 4 << 10
)

const (
	reasonLarge = "it is larger than 32 MiB"
	reasonFull  = "the view holds at most 2 GiB"
)

// space is the most that a source's copy may take: whole blocks, with some to spare.
func (s source) space() int64 { return (s.info.Size/blockSize + 1) * blockSize }

// fit deletes the largest sources until the rest are within the limits, and returns those that it has deleted.
func fit(sources map[string]source, limit int64) (skipped []scan.Skip) {
	names := xmaps.SortedKeys(sources)
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(sources[a].info.Size, sources[b].info.Size) })
	for _, name := range names {
		s := sources[name]
		switch {
		case s.info.Size > maxFileSize:
			skipped = append(skipped, scan.Skip{Path: s.path, Reason: reasonLarge})
		case s.space() > limit:
			skipped = append(skipped, scan.Skip{Path: s.path, Reason: reasonFull})
		default:
			limit -= s.space()
			continue
		}
		delete(sources, name)
	}
	return skipped
}
