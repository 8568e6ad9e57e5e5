package copy

import (
	"cmp"
	"context"
	"path"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/hostpath"
	"github.com/agent-room/room/internal/parallel"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/snapshot"
	"github.com/agent-room/room/internal/xmaps"
)

// A pair is a file's folder on both sides of a copy, and its name there.
type pair struct {
	from, to *safefs.Dir
	base     string
}

// replicate makes a listing's folders at and below top in an empty place, and calls f for each of its
// files. Each worker keeps a folder open on both sides, which spares the files the walk from the top.
func (s *SyncSteps) replicate(ctx context.Context, what string, l *scan.Listing, top string, to *safefs.Dir, place string, f func(name string, p pair) error) error {
	moved := func(name string) string {
		if top == "." {
			return name
		}
		return place + name[len(top):]
	}
	// A folder is made by the first worker that needs it, after its parent.
	type folder struct {
		files []string
		make  func() error
	}
	folders, total := map[string]*folder{}, 0
	var find func(name string) *folder
	find = func(name string) *folder {
		f := folders[name]
		if f == nil {
			f = &folder{make: func() error { return nil }}
			if folders[name] = f; name != "." && hostpath.Within(name, top) {
				above := find(relpath.Parent(name))
				f.make = sync.OnceValue(func() error {
					return cmp.Or(above.make(), to.Mkdir(moved(name), l.Items[name].Mode.Perm()|0o700))
				})
			}
		}
		return f
	}
	for name, it := range l.Items {
		switch {
		case !hostpath.Within(name, top):
		case !it.Mode.IsDir():
			f := find(relpath.Parent(name))
			f.files, total = append(f.files, name), total+1
		case !it.Ignored || top != ".":
			find(name)
		}
	}
	type batch struct {
		folder string
		files  []string
	}
	var batches []batch
	for _, name := range xmaps.SortedKeys(folders) {
		if len(folders[name].files) == 0 {
			batches = append(batches, batch{folder: name})
		}
		for files := range slices.Chunk(folders[name].files, 256) {
			batches = append(batches, batch{name, files})
		}
	}
	add, end := s.StartProgress(what, total)
	defer end()
	return parallel.Each(ctx, batches, func(b batch) error {
		if err := folders[b.folder].make(); err != nil || b.files == nil {
			return err
		}
		return s.SkipOnError(b.folder, snapshot.OpenFolders(s.Host, b.folder, to, moved(b.folder), func(from, to *safefs.Dir) error {
			for _, name := range b.files {
				if err := cmp.Or(s.SkipOnError(name, f(name, pair{from, to, path.Base(name)})), ctx.Err()); err != nil {
					return err
				}
				add(1)
			}
			return nil
		}))
	})
}
