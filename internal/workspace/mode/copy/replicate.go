package copy

import (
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
func (s *SyncSteps) replicate(
	ctx context.Context, what string, l *scan.Listing, top string, to *safefs.Dir, place string, f func(name string, p pair) error,
) error {
	moved := func(name string) string {
		if top == "." {
			return name
		}
		return place + name[len(top):]
	}
	folders := map[string]*newFolder{}
	total := 0
	var find func(name string) *newFolder
	find = func(name string) *newFolder {
		f := folders[name]
		if f == nil {
			f = &newFolder{make: func() error { return nil }}
			folders[name] = f
			if name != "." && hostpath.Within(name, top) {
				above := find(relpath.Parent(name))
				f.make = sync.OnceValue(func() error {
					if err := above.make(); err != nil {
						return err
					}
					return to.Mkdir(moved(name), l.Items[name].Mode.Perm()|0o700)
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
			f.files = append(f.files, name)
			total++
		case !it.Ignored || top != ".":
			find(name)
		}
	}
	add, end := s.StartProgress(what, total)
	defer end()
	return parallel.Each(ctx, inBatches(folders), func(b batch) error {
		if err := folders[b.folder].make(); err != nil || b.files == nil {
			return err
		}
		return s.SkipOnError(b.folder, snapshot.OpenFolders(s.Host, b.folder, to, moved(b.folder), func(from, to *safefs.Dir) error {
			for _, name := range b.files {
				if err := s.SkipOnError(name, f(name, pair{from, to, path.Base(name)})); err != nil {
					return err
				}
				if err := ctx.Err(); err != nil {
					return err
				}
				add(1)
			}
			return nil
		}))
	})
}

// A newFolder is a folder that replicate fills. The first worker that needs it makes it, after its parent.
type newFolder struct {
	files []string
	make  func() error
}

// A batch is some files of one folder, which one worker handles.
type batch struct {
	folder string
	files  []string
}

// inBatches divides the folders' files among batches. A folder without files gets an empty one, so that it is made.
func inBatches(folders map[string]*newFolder) (batches []batch) {
	for _, name := range xmaps.SortedKeys(folders) {
		if len(folders[name].files) == 0 {
			batches = append(batches, batch{folder: name})
		}
		for files := range slices.Chunk(folders[name].files, 256) {
			batches = append(batches, batch{name, files})
		}
	}
	return batches
}
