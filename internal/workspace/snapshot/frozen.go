package snapshot

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/deps"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// The lower layer's files are hard links to the project's, which the user can write in place. So a snapshot has a
// frozen copy of that layer, which it shares with other snapshots for as long as that layer stays the same.
const (
	frozenPrefix = ".frozen-"
	linkedPrefix = ".lower-" // of earlier releases, with links to the project's files
	nextLayer    = "linking" // where a layer is put together
)

// frozenName returns the name for a frozen copy of the lower layer as it is now, or "" if nothing is linked into that
// layer.
func frozenName(ctx context.Context, w *store.Workspace) (string, error) {
	if len(w.Lent) == 0 {
		return "", nil
	}
	l, err := scan.ListAll(ctx, w.Lower, ".")
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	for _, name := range xmaps.SortedKeys(l.Items) {
		it := l.Items[name]
		fmt.Fprintf(sum, "%s\x00%d\x00", name, deps.StampOf(it.Info))
		if !it.Settled() { // it can change again with no trace
			fmt.Fprint(sum, w.Line)
		}
	}
	return fmt.Sprintf("%s/%s%.8x", store.SnapshotsDir, frozenPrefix, sum.Sum(nil)), nil
}

// freezeLower makes a frozen copy of the lower layer unless there is one, and returns its folder. It shares unchanged
// files with the earlier copy.
func freezeLower(ctx context.Context, w *store.Workspace, earlier string) (string, error) {
	name, err := frozenName(ctx, w)
	if _, missing := w.State.Stat(name); err != nil || name == "" || missing == nil {
		return name, err
	}
	if !strings.HasPrefix(path.Base(earlier), frozenPrefix) {
		earlier = ""
	}
	if err := buildLayer(ctx, w, store.LowerDir, earlier, copyOf); err != nil {
		return "", err
	}
	if err := w.FlushBelow(nextLayer); err != nil {
		return "", err
	}
	return name, w.State.Rename(nextLayer, w.State, name)
}

// thawLower makes the lower layer equal to a snapshot's. Files that have not changed since stay shared with the project.
func thawLower(ctx context.Context, w *store.Workspace, frozen string) error {
	// The lower layer of a sparse tree holds only masks, which each start makes anew.
	if w.Traits.Sparse {
		return nil
	}
	if now, err := frozenName(ctx, w); err != nil || now == frozen {
		return err
	}
	if err := buildLayer(ctx, w, frozen, store.LowerDir, linkTo); err != nil {
		return err
	}
	if err := w.State.RemoveAll(store.LowerDir); err != nil {
		return err
	}
	if err := w.State.Rename(nextLayer, w.State, store.LowerDir); err != nil {
		return err
	}
	lower, err := w.State.Sub(store.LowerDir)
	if err == nil {
		w.Lower.Close()
		w.Lower = lower
	}
	return err
}

// ReplaceLinksByCopies gives the snapshots of earlier releases copies in place of their links.
func ReplaceLinksByCopies(ctx context.Context, w *store.Workspace) error {
	entries, _ := w.State.Glance(store.SnapshotsDir) // there may be none
	for _, e := range entries {
		done := store.SnapshotsDir + "/" + copiedMark(e.Name)
		if _, err := w.State.Stat(done); err == nil || !strings.HasPrefix(e.Name, linkedPrefix) {
			continue
		}
		if replaceByCopies(ctx, w, store.SnapshotsDir+"/"+e.Name) == nil {
			_ = w.State.WriteFile(done, nil) // as after any failure here, the snapshot is whole, and the next command tries again
		}
	}
	return nil
}

// replaceByCopies replaces a layer's hard links by copies. It goes file by file, so that the layer is whole at every
// moment.
func replaceByCopies(ctx context.Context, w *store.Workspace, layer string) error {
	if err := buildLayer(ctx, w, layer, "", copyOf); err != nil {
		return err
	}
	l, err := scan.ListAll(ctx, w.State, nextLayer)
	if err != nil {
		return err
	}
	if err := w.FlushBelow(nextLayer); err != nil {
		return err
	}
	for name, it := range l.Items {
		if !it.Mode.IsDir() {
			err = errors.Join(err, w.State.Rename(name, w.State, layer+name[len(nextLayer):]))
		}
	}
	return errors.Join(err, w.State.RemoveAll(nextLayer))
}

// copiedMark names the file beside a layer which says that ReplaceLinksByCopies has finished with it.
func copiedMark(layer string) string { return ".copied" + layer }

// copyOf copies a file, or links it if it cannot be read.
func copyOf(from *safefs.Dir, name string, to *safefs.Dir, newName string) error {
	_, err := content.Copy(from, name, to, newName)
	if errors.Is(err, fs.ErrPermission) { // the room cannot read it either
		return from.Link(name, to, newName)
	}
	return err
}

// linkTo links a file, or copies it if it cannot be linked.
func linkTo(from *safefs.Dir, name string, to *safefs.Dir, newName string) error {
	if from.Link(name, to, newName) == nil {
		return nil
	}
	return copyOf(from, name, to, newName)
}

// buildLayer makes nextLayer equal to the folder from in the state, or empty if from is "". A file that is identical in
// the folder like is linked from there, and otherwise repeats the others.
func buildLayer(ctx context.Context, w *store.Workspace, from, like string, otherwise func(*safefs.Dir, string, *safefs.Dir, string) error) error {
	if err := emptyNextLayer(w); err != nil || from == "" {
		return err
	}
	l, err := scan.ListAll(ctx, w.State, from)
	if err != nil {
		return err
	}
	var files []string
	for _, name := range xmaps.SortedKeys(l.Items) {
		if mode := l.Items[name].Mode; !mode.IsDir() {
			files = append(files, name)
		} else if err := w.State.Mkdir(nextLayer+name[len(from):], mode.Perm()|0o700); err != nil {
			return err
		}
	}
	err = store.WithProgress(ctx, w, "saving", files, func(name string) error {
		rest := name[len(from):]
		if like != "" && identical(w, name, l.Items[name].Info, like+rest) {
			return linkTo(w.State, like+rest, w.State, nextLayer+rest)
		}
		return otherwise(w.State, name, w.State, nextLayer+rest)
	})
	if err != nil {
		return errors.Join(err, w.State.RemoveAll(nextLayer))
	}
	return nil
}

// identical reports whether two files of the state have the same content, permissions and time.
func identical(w *store.Workspace, name string, info safefs.Info, other string) bool {
	otherInfo, err := w.State.Stat(other)
	if err != nil || otherInfo.Mode != info.Mode || otherInfo.Size != info.Size || otherInfo.Mtime != info.Mtime {
		return false
	} else if otherInfo.Inode == info.Inode {
		return true
	}
	c, _, err := content.Read(w.State, name)
	same, _, _ := content.Matches(w.State, other, c, content.NoInfo)
	return err == nil && same
}
