package reachable

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// place puts objects of the source into the view, and gives the files that hold them. Those files hold nothing else but
// objects that it has. If it has to write a pack, what the optional function apart lists goes into a second one.
func (f *filler) place(ctx context.Context, ids []string, has contents, apart func() ([]string, error)) (files []string, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	wanted := setOf(ids)
	files = f.linkPacks(wanted, has)
	var rest []string
	for _, id := range ids {
		switch {
		case !wanted[id]:
		case f.isLoose(id) && f.take(f.Source, looseName(id)) == nil:
			files = append(files, looseName(id))
		default:
			rest = append(rest, id)
		}
	}
	parts := [][]string{rest}
	if apart != nil && len(rest) > 0 {
		others, err := apart()
		if err != nil {
			return nil, err
		}
		main := without(rest, setOf(others))
		parts = [][]string{main, without(rest, setOf(main))}
	}
	for _, part := range parts {
		written, err := f.writePack(ctx, part)
		if err != nil {
			return nil, err
		}
		files = append(files, written...)
	}
	return files, nil
}

// isLoose reports whether the source has an object as a file of its own.
func (f *filler) isLoose(id string) bool {
	folder, name := id[:2], id[2:]
	if f.loose[folder] == nil {
		f.loose[folder] = map[string]bool{}
		entries, _ := os.ReadDir(filepath.Join(f.Source, folder)) // it may have none
		for _, e := range entries {
			f.loose[folder][e.Name()] = true
		}
	}
	return f.loose[folder][name]
}

// A pack is one that a view could link.
type pack struct {
	objects, name string // its folder of objects, and the path of its index there
	index         *packIndex
}

// linkPacks links each pack that holds nothing but objects that are wanted or that the view has, and mostly the former.
// It takes their objects out of wanted, and gives their indexes.
func (f *filler) linkPacks(wanted map[string]bool, has contents) (files []string) {
	for _, p := range f.packs() {
		if p.index.count > 2*len(wanted) {
			continue
		}
		gained := 0
		pure := p.index.all(func(id []byte) bool {
			if wanted[string(id)] {
				gained++
				return true
			}
			return has.contains(string(id))
		})
		if !pure || gained == 0 || 2*gained < p.index.count || f.take(p.objects, p.name) != nil {
			continue
		}
		files = append(files, p.name)
		p.index.all(func(id []byte) bool {
			delete(wanted, string(id))
			return true
		})
	}
	return files
}

// packs lists those of the view, its source and its peers, the largest first.
func (f *filler) packs() (packs []pack) {
	folders := []string{f.objects(), f.Source}
	for _, peer := range f.Peers() {
		folders = append(folders, filepath.Join(peer, ObjectsDir))
	}
	seen := map[string]bool{}
	for _, objects := range folders {
		for _, name := range without(namesIn(objects, ".idx"), seen) {
			if index := f.index(filepath.Join(objects, name)); index != nil {
				packs = append(packs, pack{objects, name, index})
				seen[name] = true
			}
		}
	}
	slices.SortStableFunc(packs, func(a, b pack) int { return cmp.Compare(b.index.count, a.index.count) })
	return packs
}

// index opens a pack's index once. It gives nil for one that is damaged or another repository's.
func (f *filler) index(file string) *packIndex {
	index, opened := f.indexes[file]
	if !opened {
		index, _ = openIndex(file, f.repo.HashSize)
		f.indexes[file] = index
	}
	return index
}

// take links a loose object, or a pack by the name of its index, from a folder of objects.
func (f *filler) take(objects, name string) error {
	if base, isPack := strings.CutSuffix(name, ".idx"); isPack { // git finds a pack by its index, so that goes last
		if err := f.link(filepath.Join(objects, base+".pack"), filepath.Join(f.objects(), base+".pack")); err != nil {
			return err
		}
		// Git then expects objects to be missing. The project's own mark would name what was fetched.
		if f.partial {
			if err := os.WriteFile(filepath.Join(f.objects(), base+".promisor"), nil, 0o644); err != nil {
				return err
			}
		}
	}
	return f.link(filepath.Join(objects, name), filepath.Join(f.objects(), name))
}

// writePack packs objects of the source into the view, and gives the indexes. Git flushes what it writes. It keeps each
// delta whose base is in the same pack, and looks for no others.
func (f *filler) writePack(ctx context.Context, ids []string) (files []string, err error) {
	if len(ids) == 0 {
		return nil, nil
	}
	written := filepath.Join(f.Dir, gitDir, "written")
	if err := os.MkdirAll(filepath.Join(written, "pack"), 0o700); err != nil {
		return nil, err
	}
	out, err := f.git(ctx, ids, "pack-objects", "-q", "--delta-base-offset", "--window=0", filepath.Join(written, "pack/pack"))
	for hash := range strings.FieldsSeq(out) {
		name := "pack/pack-" + hash + ".idx"
		err = errors.Join(err, f.take(written, name))
		files = append(files, name)
	}
	return files, err
}

// contents is the objects in some of a view's files.
type contents struct {
	loose   map[string]bool // by the file's name
	indexes []*packIndex
}

func (f *filler) contentsOf(files []string) contents {
	c := contents{loose: map[string]bool{}}
	for _, name := range files {
		if filepath.Ext(name) != ".idx" {
			c.loose[name] = true
		} else if index := f.index(filepath.Join(f.objects(), name)); index != nil {
			c.indexes = append(c.indexes, index)
		}
	}
	return c
}

func (c contents) contains(id string) bool {
	if len(c.loose) > 0 && c.loose[looseName(id)] {
		return true
	}
	if len(c.indexes) == 0 {
		return false
	}
	raw, err := hex.DecodeString(id)
	return err == nil && slices.ContainsFunc(c.indexes, func(index *packIndex) bool { return index.contains(raw) })
}
