package objects

import (
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"io/fs"

	"github.com/agent-room/room/internal/workspace/store"
)

// RepairView replaces a view's torn files by the borrowed ones, in steps that can be repeated.
func RepairView(w *store.Workspace, view string, torn []string) error {
	if len(torn) == 0 {
		return nil
	}
	if err := OpenView(w, view).Distrust(); err != nil {
		return err
	}
	if err := forgetFilled(w, view); err != nil {
		return err
	}
	for _, name := range torn {
		if err := replaceTorn(w, view, name); err != nil {
			return err
		}
	}
	return nil
}

// replaceTorn replaces one file of a view by the borrowed one. If there is none it removes the file, and the next walk
// finds its objects elsewhere.
func replaceTorn(w *store.Workspace, view, name string) error {
	file := view + "/" + store.ObjectsDir + "/" + name
	whole := view + "/whole"
	if err := w.State.RemoveAll(whole); err != nil {
		return err
	}
	err := linkOrCopy(w.Path(store.ObjectsDir+"/"+name), w.Path(whole))
	if errors.Is(err, fs.ErrNotExist) {
		return w.State.Remove(file)
	}
	if err != nil {
		return err
	}
	return w.State.Rename(whole, w.State, file)
}

// RepackedBytes gives the size of the packs that were written for the views, and so are no links to the project's.
func RepackedBytes(w *store.Workspace) (bytes int64) {
	for _, view := range []string{ShownDir, NarrowDir} {
		packs, _ := w.State.Glance(view + "/" + store.ObjectsDir + "/pack") // it may have none
		for _, e := range packs {
			if _, err := w.State.Stat(store.ObjectsDir + "/pack/" + e.Name); err != nil {
				info, _ := w.State.Stat(view + "/" + store.ObjectsDir + "/pack/" + e.Name)
				bytes += info.Size
			}
		}
	}
	return bytes
}

// EmptyViews deletes the views' objects, until the room next needs them.
func EmptyViews(w *store.Workspace) error {
	for _, view := range []string{ShownDir, NarrowDir} {
		if _, err := w.State.Stat(view); err != nil {
			continue
		}
		if err := forgetFilled(w, view); err != nil {
			return err
		}
		if err := OpenView(w, view).Empty([]int{sha1.Size, sha256.Size}); err != nil {
			return err
		}
	}
	return nil
}

// forgetFilled makes the next ShowRecorded look at a view again.
func forgetFilled(w *store.Workspace, view string) (err error) {
	for _, r := range w.Repos() {
		err = errors.Join(err, w.State.RemoveAll(filledName(view, r)))
	}
	return err
}
