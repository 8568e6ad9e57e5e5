package workspace

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// spareObjects lists the files of borrowed objects that take space of their own, and whose objects the project still has.
// They are copies from another filesystem, or links to files that a gc in the project has since repacked.
func (w *Workspace) spareObjects(ctx context.Context) (names []string, bytes int64) {
	l, err := scanAll(ctx, w.state, objectsDir)
	if err != nil || w.project.gitDir == "" {
		return nil, 0
	}
	repacked := map[string]bool{} // loose objects, and packs by their names without an extension
	var gone []string
	for name, it := range l.items {
		if !it.Mode.IsRegular() {
			continue
		}
		theirs, err := os.Stat(filepath.Join(w.project.commonDir, name))
		if ours, _ := os.Stat(w.path(name)); err != nil {
			gone = append(gone, name)
			repacked[objectStem(name)] = true
		} else if theirs.Size() == it.Size && !os.SameFile(ours, theirs) {
			names = append(names, name)
			bytes += it.Size
		}
	}
	spare := w.stillInProject(ctx, sortedKeys(repacked))
	for _, name := range gone {
		if spare[objectStem(name)] {
			names = append(names, name)
			bytes += l.items[name].Size
		}
	}
	return names, bytes
}

func objectStem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

// stillInProject gives those of some loose objects and packs that hold nothing but what the project's refs and index lead to.
func (w *Workspace) stillInProject(ctx context.Context, stems []string) map[string]bool {
	if len(stems) == 0 {
		return nil
	}
	listed, err := w.project.git(ctx, "rev-list", "--all", "--indexed-objects", "--objects", "--no-object-names", "--missing=allow-any")
	if err != nil {
		return nil
	}
	reachable := map[string]bool{}
	for id := range strings.FieldsSeq(listed) {
		reachable[id] = true
	}
	spare := map[string]bool{}
	for _, stem := range stems {
		ids := w.objectsIn(ctx, stem)
		spare[stem] = len(ids) > 0 && !slices.ContainsFunc(ids, func(id string) bool { return !reachable[id] })
	}
	return spare
}

// objectsIn lists the objects of a pack, or the one that is loose. It gives none if it cannot tell.
func (w *Workspace) objectsIn(ctx context.Context, stem string) (ids []string) {
	if folder := path.Base(parent(stem)); folder != "pack" {
		return []string{folder + path.Base(stem)}
	}
	index, _, err := w.state.OpenFile(stem + ".idx")
	if err != nil {
		return nil
	}
	defer index.Close()
	cmd := w.project.gitCommand(ctx, "show-index")
	cmd.Stdin = index
	entries, err := gitOutput(cmd)
	if err != nil {
		return nil
	}
	for line := range strings.Lines(entries) {
		_, rest, _ := strings.Cut(line, " ") // the offset comes first
		id, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
		ids = append(ids, id)
	}
	return ids
}
