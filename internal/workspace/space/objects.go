package space

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-room/room/internal/workspace/git"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// spareObjects lists the files of borrowed objects that take space of their own, and whose objects the project still has.
// They are copies from another filesystem, or links to files that a gc in the project has since repacked.
func spareObjects(ctx context.Context, w *store.Workspace) (names []string, bytes int64) {
	l, err := scan.ListAll(ctx, w.State, store.ObjectsDir)
	if err != nil || w.Project.GitDir == "" {
		return nil, 0
	}
	repacked := map[string]bool{} // loose objects, and packs by their names without an extension
	var gone []string
	for name, it := range l.Items {
		if !it.Mode.IsRegular() {
			continue
		}
		theirs, err := os.Stat(filepath.Join(w.Project.CommonDir, name))
		if ours, _ := os.Stat(w.Path(name)); err != nil {
			gone = append(gone, name)
			repacked[objectStem(name)] = true
		} else if theirs.Size() == it.Size && !os.SameFile(ours, theirs) {
			names = append(names, name)
			bytes += it.Size
		}
	}
	spare := stillInProject(ctx, w, xmaps.SortedKeys(repacked))
	for _, name := range gone {
		if spare[objectStem(name)] {
			names = append(names, name)
			bytes += l.Items[name].Size
		}
	}
	return names, bytes
}

func objectStem(name string) string { return strings.TrimSuffix(name, path.Ext(name)) }

// stillInProject gives those of some loose objects and packs that hold nothing but what the project's refs and index lead to.
func stillInProject(ctx context.Context, w *store.Workspace, stems []string) map[string]bool {
	if len(stems) == 0 {
		return nil
	}
	listed, err := w.Project.Git(ctx, "rev-list", "--all", "--indexed-objects", "--objects", "--no-object-names", "--missing=allow-any")
	if err != nil {
		return nil
	}
	reachable := map[string]bool{}
	for id := range strings.FieldsSeq(listed) {
		reachable[id] = true
	}
	spare := map[string]bool{}
	for _, stem := range stems {
		ids := objectsIn(ctx, w, stem)
		spare[stem] = len(ids) > 0 && !slices.ContainsFunc(ids, func(id string) bool { return !reachable[id] })
	}
	return spare
}

// objectsIn lists the objects of a pack, or the one that is loose. It gives none if it cannot tell.
func objectsIn(ctx context.Context, w *store.Workspace, stem string) (ids []string) {
	if folder := path.Base(relpath.Parent(stem)); folder != "pack" {
		return []string{folder + path.Base(stem)}
	}
	index, _, err := w.State.OpenFile(stem + ".idx")
	if err != nil {
		return nil
	}
	defer index.Close()
	cmd := w.Project.Command(ctx, "show-index")
	cmd.Stdin = index
	entries, err := git.Output(cmd)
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
