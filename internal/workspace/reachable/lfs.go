package reachable

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
)

// maxPointer is the size below which Git LFS takes a blob for a pointer.
const maxPointer = 1024

// pointersIn lists the LFS files that the blobs among some objects point at.
func (f *filler) pointersIn(ctx context.Context, ids []string) (oids []string, err error) {
	if f.LFS == "" {
		return nil, nil
	}
	const perCall = 50_000 // so that their contents fit in memory
	for chunk := range slices.Chunk(ids, perCall) {
		objects, err := f.describe(ctx, chunk)
		if err != nil {
			return nil, err
		}
		var small []string
		for _, o := range objects {
			if o.kind == "blob" && o.size < maxPointer {
				small = append(small, o.id)
			}
		}
		if len(small) == 0 {
			continue
		}
		blobs, err := f.git(ctx, small, "cat-file", "--batch", "--buffer")
		if err != nil {
			return nil, err
		}
		for line := range strings.Lines(blobs) {
			if oid, ok := strings.CutPrefix(strings.TrimSpace(line), "oid sha256:"); ok && isHex(oid, 2*sha256Size) {
				oids = append(oids, oid)
			}
		}
	}
	return sortedSet(oids), nil
}

// linkLFS links each file that the view points at and the source has by now.
func (f *filler) linkLFS() error {
	if f.LFS == "" {
		return nil
	}
	for _, oid := range slices.Concat(merged(f.history.Layers).Pointers, f.record.Pointers) {
		name := filepath.Join("objects", oid[:2], oid[2:4], oid)
		if from := filepath.Join(f.LFS, name); exists(from) {
			if err := f.link(from, filepath.Join(f.Dir, LFSDir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}
