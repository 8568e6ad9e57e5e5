package workspace

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/agent-room/room/internal/safefs"
)

// A lent file is the project's own, which the user can write in place. So a snapshot has a frozen
// copy of the lower layer, which it shares with other snapshots for as long as that layer stays the same.
const (
	frozenPrefix = ".frozen-"
	linkedPrefix = ".lower-" // of earlier releases, with links to the project's files
	nextLayer    = "linking" // where a layer is put together
)

// frozenName names the copy of the lower layer as it is now, or gives "" if nothing is lent.
func (w *Workspace) frozenName(ctx context.Context) (string, error) {
	if len(w.Lent) == 0 {
		return "", nil
	}
	l, err := scanAll(ctx, w.lower, ".")
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	for _, name := range sortedKeys(l.items) {
		it := l.items[name]
		fmt.Fprintf(sum, "%s\x00%d\x00", name, stampOf(it.Info))
		if !it.Settled() { // it can change again with no trace
			fmt.Fprint(sum, w.Line)
		}
	}
	return fmt.Sprintf("%s/%s%.8x", snapshotsDir, frozenPrefix, sum.Sum(nil)), nil
}

// freezeLower gives the folder that has a frozen copy of the lower layer. It shares what it can with an earlier one.
func (w *Workspace) freezeLower(ctx context.Context, earlier string) (string, error) {
	name, err := w.frozenName(ctx)
	if _, missing := w.state.Stat(name); err != nil || name == "" || missing == nil {
		return name, err
	}
	if !strings.HasPrefix(path.Base(earlier), frozenPrefix) {
		earlier = ""
	}
	if err := w.repeatLayer(ctx, lowerDir, earlier, copyOf); err != nil {
		return "", err
	}
	if err := w.flushBelow(nextLayer); err != nil {
		return "", err
	}
	return name, w.state.Rename(nextLayer, w.state, name)
}

// thawLower makes the lower layer equal to a snapshot's. Files that have not changed since stay shared with the project.
func (w *Workspace) thawLower(ctx context.Context, frozen string) error {
	// The lower layer of a sparse tree holds only masks, which each start makes anew.
	if w.traits.Sparse {
		return nil
	} else if now, err := w.frozenName(ctx); err != nil || now == frozen {
		return err
	}
	if err := w.repeatLayer(ctx, frozen, lowerDir, linkTo); err != nil {
		return err
	}
	if err := errors.Join(w.state.RemoveAll(lowerDir), w.state.Rename(nextLayer, w.state, lowerDir)); err != nil {
		return err
	}
	lower, err := w.state.Sub(lowerDir)
	if err == nil {
		w.lower.Close()
		w.lower = lower
	}
	return err
}

// freezeLinked gives the snapshots of earlier releases copies in place of their links.
func (w *Workspace) freezeLinked(ctx context.Context) error {
	entries, _ := w.state.Glance(snapshotsDir) // there may be none
	for _, e := range entries {
		done := snapshotsDir + "/" + copiedMark(e.Name)
		if _, err := w.state.Stat(done); err == nil || !strings.HasPrefix(e.Name, linkedPrefix) {
			continue
		}
		if w.replaceByCopies(ctx, snapshotsDir+"/"+e.Name) == nil {
			_ = w.state.WriteFile(done, nil) // as after any failure here, the snapshot is whole, and the next command tries again
		}
	}
	return nil
}

// replaceByCopies goes file by file, so that the layer is whole at every moment.
func (w *Workspace) replaceByCopies(ctx context.Context, layer string) error {
	if err := w.repeatLayer(ctx, layer, "", copyOf); err != nil {
		return err
	}
	l, err := scanAll(ctx, w.state, nextLayer)
	if err = errors.Join(err, w.flushBelow(nextLayer)); err != nil {
		return err
	}
	for name, it := range l.items {
		if !it.Mode.IsDir() {
			err = errors.Join(err, w.state.Rename(name, w.state, layer+name[len(nextLayer):]))
		}
	}
	return errors.Join(err, w.state.RemoveAll(nextLayer))
}

// copiedMark is the name beside a layer that says that freezeLinked has been through it.
func copiedMark(layer string) string { return ".copied" + layer }

func copyOf(from *safefs.Dir, name string, to *safefs.Dir, newName string) error {
	_, err := duplicate(from, name, to, newName)
	if errors.Is(err, fs.ErrPermission) { // the room cannot read it either
		return from.Link(name, to, newName)
	}
	return err
}

func linkTo(from *safefs.Dir, name string, to *safefs.Dir, newName string) error {
	if from.Link(name, to, newName) == nil {
		return nil
	}
	return copyOf(from, name, to, newName)
}

// repeatLayer makes nextLayer equal to a folder of the state, or empty if from is "". A file that the
// folder like, if any, has just the same is linked from there.
func (w *Workspace) repeatLayer(ctx context.Context, from, like string, otherwise func(*safefs.Dir, string, *safefs.Dir, string) error) error {
	if err := errors.Join(w.state.RemoveAll(nextLayer), w.state.Mkdir(nextLayer, 0o755)); err != nil || from == "" {
		return err
	}
	l, err := scanAll(ctx, w.state, from)
	if err != nil {
		return err
	}
	var files []string
	for _, name := range sortedKeys(l.items) {
		if mode := l.items[name].Mode; !mode.IsDir() {
			files = append(files, name)
		} else if err := w.state.Mkdir(nextLayer+name[len(from):], mode.Perm()|0o700); err != nil {
			return err
		}
	}
	err = withProgress(ctx, w, "saving", files, func(name string) error {
		rest := name[len(from):]
		if like != "" && w.identical(name, l.items[name].Info, like+rest) {
			return linkTo(w.state, like+rest, w.state, nextLayer+rest)
		}
		return otherwise(w.state, name, w.state, nextLayer+rest)
	})
	if err != nil {
		return errors.Join(err, w.state.RemoveAll(nextLayer))
	}
	return nil
}

// identical reports whether two files of the state have the same content, permissions and time.
func (w *Workspace) identical(name string, info safefs.Info, other string) bool {
	otherInfo, err := w.state.Stat(other)
	if err != nil || otherInfo.Mode != info.Mode || otherInfo.Size != info.Size || otherInfo.Mtime != info.Mtime {
		return false
	} else if otherInfo.Inode == info.Inode {
		return true
	}
	c, _, err := read(w.state, name)
	same, _, _ := holds(w.state, other, c, noInfo)
	return err == nil && same
}
