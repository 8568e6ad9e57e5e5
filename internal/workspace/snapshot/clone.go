package snapshot

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/agent-room/room/internal/posix"
	"github.com/agent-room/room/internal/safefs"
	"github.com/agent-room/room/internal/workspace/content"
	"github.com/agent-room/room/internal/workspace/relpath"
	"github.com/agent-room/room/internal/workspace/scan"
	"github.com/agent-room/room/internal/workspace/store"
	"github.com/agent-room/room/internal/xmaps"
)

// A cloneMethod says how cloneTree repeats a file.
type cloneMethod bool

const (
	byCopy cloneMethod = false
	byLink cloneMethod = true // for files that never change; it copies where it cannot link
)

// cloneTree repeats a folder of the state in another place, with an overlay's whiteouts and opaque marks, and returns
// what it could not read. It does nothing if the folder does not exist.
func cloneTree(ctx context.Context, w *store.Workspace, name string, into *safefs.Dir, newName string, method cloneMethod) ([]scan.Skip, error) {
	if _, err := w.State.Stat(name); name == "" || safefs.Absent(err) {
		return nil, nil
	}
	if err := into.MkdirAll(newName); err != nil {
		return nil, err
	}
	var skipped []scan.Skip
	err := OpenFolders(w.State, name, into, newName, func(from, to *safefs.Dir) error {
		l, err := scan.ListAll(ctx, from, ".")
		if err != nil {
			return err
		}
		var folders, files []string
		for _, name := range xmaps.SortedKeys(l.Items) {
			if !l.Items[name].Mode.IsDir() {
				files = append(files, name)
				continue
			}
			folders = append(folders, name)
			if err == nil {
				err = errors.Join(to.Mkdir(name, 0o700), to.Layer().SetOpaque(name, from.Layer().Opaque(name)))
				if w.Layered() && newName == store.TreeDir {
					to.Layer().MarkMerged(name)
				}
			}
		}
		var mu sync.Mutex
		err = errors.Join(err, store.WithProgress(ctx, w, "copying", files, func(name string) (err error) {
			switch it := l.Items[name]; {
			case it.Whiteout():
				return to.Layer().MakeWhiteout(name)
			case content.KindOf(it.Mode) == content.Special:
				return nil
			case method == byLink && !posix.Mac && from.Link(name, to, name) == nil:
				return nil
			}
			if _, err = content.Copy(from, name, to, name); scan.IsSkippable(err) && !safefs.Absent(err) {
				mu.Lock()
				defer mu.Unlock()
				l.Unread[name] = err
			} else if !scan.IsSkippable(err) {
				return err
			}
			return nil
		}))
		for _, name := range slices.Backward(folders) {
			err = errors.Join(err, to.Chmod(name, l.Items[name].Mode))
		}
		skipped = l.Skips()
		return err
	})
	return skipped, err
}

// replaceByLinks makes one folder of the state hold the same files as another, which may be missing.
func replaceByLinks(ctx context.Context, w *store.Workspace, from, to string) error {
	if err := emptyNextLayer(w); err != nil {
		return err
	}
	if _, err := cloneTree(ctx, w, from, w.State, nextLayer, byLink); err != nil {
		return err
	}
	if err := w.State.RemoveAll(to); err != nil {
		return err
	}
	if err := w.State.MkdirAll(relpath.Parent(to)); err != nil {
		return err
	}
	return w.State.Rename(nextLayer, w.State, to)
}

// emptyNextLayer makes nextLayer an empty folder.
func emptyNextLayer(w *store.Workspace) error {
	if err := w.State.RemoveAll(nextLayer); err != nil {
		return err
	}
	return w.State.Mkdir(nextLayer, 0o755)
}

// OpenFolders opens the folder nameA in a and nameB in b, calls f with them, and closes both.
func OpenFolders(a *safefs.Dir, nameA string, b *safefs.Dir, nameB string, f func(a, b *safefs.Dir) error) error {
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
