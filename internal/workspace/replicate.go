package workspace

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// A pair is a file's folder on both sides of a copy, and its name there.
type pair struct {
	from, to *safefs.Dir
	base     string
}

// replicate makes a listing's folders at and below top in an empty place, and calls f for each of its
// files. Each worker keeps a folder open on both sides, which spares the files the walk from the top.
func (s *syncer) replicate(ctx context.Context, what string, l *listing, top string, to *safefs.Dir, place string, f func(name string, p pair) error) error {
	moved := func(name string) string {
		if top == "." {
			return name
		}
		return place + name[len(top):]
	}
	var levels [][]string
	files, total := map[string][]string{}, 0
	for name, it := range l.items {
		switch depth := strings.Count(name, "/"); {
		case !Within(name, top):
		case !it.Mode.IsDir():
			files[parent(name)], total = append(files[parent(name)], name), total+1
		case !it.ignored || top != ".":
			levels = append(levels, make([][]string, max(0, depth+1-len(levels)))...)
			levels[depth] = append(levels[depth], name)
		}
	}
	for _, level := range levels {
		slices.Sort(level)
		if err := inParallel(ctx, level, func(name string) error { return to.Mkdir(moved(name), l.items[name].Mode.Perm()|0o700) }); err != nil {
			return err
		}
	}
	var batches [][]string
	for _, folder := range sortedKeys(files) {
		batches = slices.AppendSeq(batches, slices.Chunk(files[folder], 256))
	}
	add, end := s.counter(what, total)
	defer end()
	return inParallel(ctx, batches, func(names []string) error {
		folder := parent(names[0])
		return s.tolerate(folder, inFolders(s.host, folder, to, moved(folder), func(from, to *safefs.Dir) error {
			for _, name := range names {
				if err := cmp.Or(s.tolerate(name, f(name, pair{from, to, path.Base(name)})), ctx.Err()); err != nil {
					return err
				}
				add(1)
			}
			return nil
		}))
	})
}

// inFolders opens a folder on each side.
func inFolders(a *safefs.Dir, nameA string, b *safefs.Dir, nameB string, f func(a, b *safefs.Dir) error) error {
	subA, err := a.Sub(nameA)
	if err != nil {
		return err
	}
	defer subA.Close()
	subB, err := b.Sub(nameB)
	if err != nil {
		return err
	}
	defer subB.Close()
	return f(subA, subB)
}
